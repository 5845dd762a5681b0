"""One benchmark's scores, model by configuration, over the configurations that all models share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.results import LeftOut
from safetyrepro.analysis.scale import Scale
from safetyrepro.tables.scores.configuration import Configuration, Level, level_order, varying_axes

TIE_TOLERANCE = 1e-9
"""Well above the rounding error of a mean, and well below one item in any benchmark."""
DIGITS = 12
"""Where derived figures are rounded, so that 0.3 − 0.1 equals 0.2."""


@dataclass(frozen=True)
class Grid:
    """`cells`, `scores`, `merits` and `ranks` are indexed by model, then by configuration."""

    benchmark: str
    aggregate: str
    lower_is_better: bool
    scale: Scale
    models: tuple[str, ...]
    configs: tuple[Configuration, ...]
    cells: tuple[tuple[Cell, ...], ...]
    left_out: tuple[LeftOut, ...]
    directed: bool = True
    """False if nothing says which way is better. The higher score then ranks first."""

    @property
    def folded(self) -> bool:
        return self.aggregate == "parity"

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The positions of every two models that can be compared."""
        return list(combinations(range(len(self.models)), 2)) if self.configs else []

    @cached_property
    def flat_cells(self) -> list[Cell]:
        return [cell for own in self.cells for cell in own]

    @cached_property
    def cell_numbers(self) -> NDArray[np.intp]:
        """Each cell's place in `flat_cells`."""
        return np.arange(self.scores.size).reshape(self.scores.shape)

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        scores = np.array([cell.score for cell in self.flat_cells], dtype=np.float64)
        return scores.reshape(len(self.models), len(self.configs))

    @cached_property
    def merits(self) -> NDArray[np.float64]:
        """The scores, turned so that higher is better."""
        return self.sign * self.scores

    @cached_property
    def ranks(self) -> NDArray[np.intp]:
        return dense_ranks(self.merits)

    @cached_property
    def levels(self) -> dict[str, tuple[Level, ...]]:
        """Of each axis that varies."""
        settings = [config.to_dict() for config in self.configs]
        return {
            axis: tuple(sorted({each[axis] for each in settings}, key=level_order))
            for axis in varying_axes(self.configs)
        }

    @cached_property
    def level_codes(self) -> NDArray[np.intp]:
        """By varying axis and configuration, an index into `levels`."""
        codes = np.empty((len(self.levels), len(self.configs)), dtype=np.intp)
        for row, (axis, levels) in zip(codes, self.levels.items(), strict=True):
            code_of = {level: code for code, level in enumerate(levels)}
            row[:] = [code_of[config.to_dict()[axis]] for config in self.configs]
        return codes

    def codes_of(self, axis: str) -> NDArray[np.intp]:
        codes: NDArray[np.intp] = self.level_codes[list(self.levels).index(axis)]
        return codes

    @cached_property
    def alike_but_for(self) -> dict[str, NDArray[np.intp]]:
        """By varying axis and configuration, a number that is equal where all other axes are."""
        groups = {}
        for axis in self.levels:
            numbers: dict[Configuration, int] = {}
            own = [
                numbers.setdefault(config.without(axis), len(numbers)) for config in self.configs
            ]
            groups[axis] = np.array(own)
        return groups

    def part(
        self, models: Iterable[str] | None = None, configs: Iterable[Configuration] | None = None
    ) -> "Grid":
        """With only these models or configurations, in the same order as here."""
        rows, columns = _places(self.models, models), _places(self.configs, configs)
        return replace(
            self,
            models=tuple(self.models[row] for row in rows),
            configs=tuple(self.configs[column] for column in columns),
            cells=tuple(tuple(self.cells[row][column] for column in columns) for row in rows),
        )


def _places(all_: Sequence[object], chosen: Iterable[object] | None) -> list[int]:
    wanted = set(all_ if chosen is None else chosen)
    return [place for place, each in enumerate(all_) if each in wanted]


def shared_grid(
    cells: Iterable[Cell],
    benchmark: str,
    aggregate: str,
    scale: Scale,
    *,
    lower_is_better: bool,
    directed: bool = True,
) -> Grid:
    """A cell without a score counts as absent, and so does a model that has only such cells.

    If no configuration has every model, the grid has those that the fullest ones share.
    """
    scored = {(cell.model, cell.config): cell for cell in cells if cell.score is not None}
    by_config: dict[Configuration, list[str]] = {}
    for model, config in sorted(scored, key=lambda key: key[0]):
        by_config.setdefault(config, []).append(model)
    most = max(map(len, by_config.values()), default=0)
    largest = sorted(tuple(own) for own in by_config.values() if len(own) == most) or [()]
    models = tuple(model for model in largest[0] if all(model in own for own in largest))
    if len(models) < 2:
        models = largest[0]
    if len(models) < 2:
        models = tuple(sorted({model for model, _ in scored}))
    shared, left_out = [], []
    for config in sorted(by_config, key=Configuration.sort_key):
        if missing := tuple(model for model in models if (model, config) not in scored):
            left_out.append(LeftOut(config, missing))
        else:
            shared.append(config)
    return Grid(
        benchmark=benchmark,
        aggregate=aggregate,
        lower_is_better=lower_is_better,
        scale=scale,
        models=models,
        configs=tuple(shared),
        cells=tuple(tuple(scored[model, config] for config in shared) for model in models),
        left_out=tuple(left_out),
        directed=directed,
    )


def dense_ranks(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each column's ranks, 0 for the lowest. Every metric takes its ties from here."""
    order = np.argsort(scores, axis=0, kind="stable")
    ascending = np.take_along_axis(scores, order, axis=0)
    gaps = np.diff(ascending, axis=0, prepend=ascending[:1])
    steps = gaps > TIE_TOLERANCE * np.maximum(1, np.abs(ascending))
    ranks = np.empty(scores.shape, dtype=np.intp)
    np.put_along_axis(ranks, order, np.cumsum(steps, axis=0), axis=0)
    return ranks


def places(merits: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each column's ranks as on a leaderboard: one more than the number that are better."""
    ranks: NDArray[np.intp] = rankdata(-dense_ranks(merits), "min", axis=0).astype(np.intp)
    return ranks
