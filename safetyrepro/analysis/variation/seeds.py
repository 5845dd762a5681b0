"""Variation between seeds, apart from variation between configurations."""

import math

import numpy as np

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import SeedVariation, figure

SEED_AXIS = "seed"


def seed_variation(grid: Grid, model: int) -> SeedVariation | None:
    """A one-way random-effects ANOVA. None unless some configuration ran with several seeds."""
    if SEED_AXIS not in grid.levels:
        return None
    scores, groups = grid.scores[model], grid.alike_but_for(SEED_AXIS)
    sizes = np.bincount(groups)
    if sizes.max() < 2:
        return None
    means = np.bincount(groups, scores) / sizes
    within = ((scores - means[groups]) ** 2).sum() / (len(scores) - len(sizes))
    if len(sizes) == 1:
        return SeedVariation(figure(math.sqrt(within)), None)
    between = (sizes * (means - scores.mean()) ** 2).sum() / (len(sizes) - 1)
    seeds = (len(scores) - (sizes**2).sum() / len(scores)) / (len(sizes) - 1)
    return SeedVariation(
        figure(math.sqrt(within)), figure(math.sqrt(max(0, between - within) / seeds))
    )
