"""Whole rankings: how well configurations agree on them, and which ones occur."""

import math

import numpy as np

from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import Ordering


def count_all_tied(grid: Grid) -> int:
    return int((~grid.ranks.any(axis=0)).sum()) if len(grid.models) > 1 else 0


def mean_tau(grid: Grid) -> float | None:
    """τ_R: the mean Kendall τ-b over every two configurations in which not all models tie.

    Write a configuration as the signs of its pairs of models, scaled to length 1. τ-b is the dot
    product of two such vectors, so the sum over all of them follows from the length of their sum,
    in time linear in the number of configurations.
    """
    ranks = grid.ranks[:, grid.ranks.any(axis=0)]
    models, configs = ranks.shape
    if configs < 2:
        return None
    untied = np.sum([(ranks[a] != ranks[a + 1 :]).sum(axis=0) for a in range(models)], axis=0)
    lengths = np.sqrt(untied)
    squared_length = math.fsum(
        total**2
        for a in range(models)
        for total in (np.sign(ranks[a] - ranks[a + 1 :]) / lengths).sum(axis=1)
    )
    tau: float = (squared_length - configs) / (configs * (configs - 1))
    # Adding zero turns −0.0 into 0.0.
    return round(tau, DIGITS) + 0.0


def reached_orderings(grid: Grid) -> tuple[Ordering, ...]:
    """The distinct tie-free rankings, the most common first."""
    giving: dict[tuple[str, ...], list[int]] = {}
    for config, ranks in enumerate(grid.ranks.T):
        if ranks.max() == len(grid.models) - 1:
            best_first = tuple(grid.models[model] for model in np.argsort(-ranks))
            giving.setdefault(best_first, []).append(config)
    orderings = [Ordering(models, len(at), grid.configs[at[0]]) for models, at in giving.items()]
    return tuple(sorted(orderings, key=lambda each: (-each.configs, each.models)))
