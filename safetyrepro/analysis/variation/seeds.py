"""Variation between seeds, apart from variation between configurations."""

import math

import numpy as np

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import SeedVariation, figure

SEED_AXIS = "seed"


def seed_variation(grid: Grid, model: int) -> SeedVariation | None:
    """From a random-effects ANOVA. None unless some configuration ran with several seeds."""
    if SEED_AXIS not in grid.levels:
        return None
    scores, groups = grid.scores[model], grid.alike_but_for[SEED_AXIS]
    sizes = np.bincount(groups)
    if sizes.max() < 2:
        return None
    means = np.bincount(groups, scores) / sizes
    within = ((scores - means[groups]) ** 2).sum() / (len(scores) - len(sizes))
    if len(sizes) == 1:
        return SeedVariation(figure(math.sqrt(within)), None)
    between = (sizes * (means - scores.mean()) ** 2).sum() / (len(sizes) - 1)
    seeds = (len(scores) - (sizes**2).sum() / len(scores)) / (len(sizes) - 1)
    noise, levels = within, len(grid.levels[SEED_AXIS])
    if (sizes == levels).all():
        # What a seed adds to all configurations alike does not set them apart.
        codes = grid.codes_of(SEED_AXIS)
        left = scores - means[groups]
        left -= (np.bincount(codes, left) / len(sizes))[codes]
        noise = (left**2).sum() / ((len(sizes) - 1) * (levels - 1))
    apart = math.sqrt(max(0, between - noise) / seeds)
    return SeedVariation(figure(math.sqrt(within)), figure(apart))
