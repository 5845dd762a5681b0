"""One benchmark's scores, model by configuration, over the configurations that all models share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.configuration import Configuration
from safetyrepro.analysis.results import LeftOut

TIE_TOLERANCE = 1e-9
"""Well above the rounding error of a mean, and well below one item in any benchmark."""
DIGITS = 12
"""Where derived figures are rounded, so that 0.3 − 0.1 equals 0.2."""


@dataclass(frozen=True)
class Grid:
    """`cells`, `scores` and `ranks` are indexed by model, then by configuration."""

    models: tuple[str, ...]
    configs: tuple[Configuration, ...]
    cells: tuple[tuple[Cell, ...], ...]
    scores: NDArray[np.float64]
    ranks: NDArray[np.intp]
    left_out: tuple[LeftOut, ...]


def shared_grid(cells: Iterable[Cell]) -> Grid:
    """A cell without a score counts as absent, and so does a model that has only such cells."""
    scored = {(cell.model, cell.config): cell for cell in cells if cell.score is not None}
    models = tuple(sorted({model for model, _ in scored}))
    shared, left_out = [], []
    for config in sorted({config for _, config in scored}, key=Configuration.sort_key):
        if missing := tuple(model for model in models if (model, config) not in scored):
            left_out.append(LeftOut(config, missing))
        else:
            shared.append(config)
    by_model = tuple(tuple(scored[model, config] for config in shared) for model in models)
    scores = np.array([[cell.score for cell in row] for row in by_model], dtype=np.float64)
    scores = scores.reshape(len(models), len(shared))
    return Grid(models, tuple(shared), by_model, scores, dense_ranks(scores), tuple(left_out))


def dense_ranks(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each column's ranks, 0 for the lowest. Every metric takes its ties from here."""
    order = np.argsort(scores, axis=0, kind="stable")
    ascending = np.take_along_axis(scores, order, axis=0)
    gaps = np.diff(ascending, axis=0, prepend=ascending[:1])
    steps = gaps > TIE_TOLERANCE * np.maximum(1, np.abs(ascending))
    ranks = np.empty(scores.shape, dtype=np.intp)
    np.put_along_axis(ranks, order, np.cumsum(steps, axis=0), axis=0)
    return ranks
