"""Whether a score moved beyond noise, by the evidence that the analysis has for two models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import Basis, Interval, figure
from safetyrepro.analysis.scale import Scale
from safetyrepro.analysis.uncertainty.counts import UNKNOWN_CLUSTER_SIZE, independent_items
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.analysis.uncertainty.tails import Floats
from safetyrepro.gates.changes.results import Change, Movement
from safetyrepro.gates.changes.series import Series, direction_of_all
from safetyrepro.spec.aggregates import mean
from safetyrepro.tables.scores.configuration import Configuration

# As shares of the scores' range: a drop that never passes unexplained, and one that doesn't even
# in the worst of many cells.
SEEN_DROP, _LARGE_DROP = 0.05, 0.25

Place = Configuration | None
"""A cell, or None for the mean of all."""


@dataclass(frozen=True)
class View:
    """Old cells and new, in a grid's two rows."""

    grid: Grid
    slack: Floats | None = None
    """By configuration, how much lower and how much higher the change could be without noise."""

    @property
    def moved(self) -> int:
        return int(np.count_nonzero(np.round(np.diff(self.grid.scores, axis=0), DIGITS)))


@dataclass(frozen=True)
class Strictness:
    tail: float
    """What the mean's interval leaves on each side."""
    cell_tail: float | None = None
    """The same for a cell's. None leaves the cells untested."""
    moved: int = 1
    """How many scores of cells moved at all, in everything that is compared."""


@dataclass(frozen=True)
class Tested:
    basis: Basis
    changes: dict[Place, Change]
    """A drop that neither passes nor is beyond noise is `unsettled`."""
    if_independent: frozenset[Place] = frozenset()
    """The drops that would be beyond noise if the items were known to be independent."""


def grid_over_time(series: Sequence[Series], cells: Sequence[Sequence[Cell]]) -> Grid:
    """One model's matched cells, with a row for each set where the analysis has one for a model."""
    scales = [each.scale for each in series]
    low, high = min(each.low for each in scales), max(each.high for each in scales)
    latest, lower = series[-1], direction_of_all(series)
    return Grid(
        benchmark=latest.benchmark,
        aggregate=latest.aggregate,
        lower_is_better=bool(lower),
        directed=lower is not None,
        scale=Scale(latest.scale.unit, low, high, all(each.known for each in scales)),
        models=tuple(map(str, range(len(series)))),
        configs=tuple(cell.config for cell in cells[-1]),
        cells=tuple(map(tuple, cells)),
        left_out=(),
    )


def with_columns(grid: Grid, columns: Sequence[Sequence[Cell]]) -> Grid:
    """With other cells, which are given configuration by configuration."""
    rows = tuple(tuple(own[row] for own in columns) for row in range(len(grid.models)))
    return replace(grid, configs=tuple(own[0].config for own in columns), cells=rows)


def with_clusters(grid: Grid, size: float = UNKNOWN_CLUSTER_SIZE) -> Grid:
    """A count hides clusters. Another set of as many items may show them, or else `size` counts."""
    columns = []
    for cells in zip(*grid.cells, strict=True):
        shown = {x.n: independent_items(x) for x in cells if x.records or x.independent_items}
        columns.append(
            [
                replace(x, independent_items=x.independent_items or shown.get(x.n, x.n / size))
                if x.n and not x.records
                else x
                for x in cells
            ]
        )
    return with_columns(grid, columns)


def tested(view: View, strictness: Strictness) -> Tested:
    """The mean and each cell. A view without configurations has no changes."""
    grid = view.grid
    if not grid.configs:
        return Tested("counts", {})
    basis, changes = _changes(with_clusters(grid), view.slack, strictness)
    if all(cell.records or cell.independent_items for cell in grid.flat_cells):
        return Tested(basis, changes)
    hopeful = _changes(with_clusters(grid, 1), view.slack, strictness)[1]
    doubtful = [x for x in changes if hopeful[x].verdict == "regressed" != changes[x].verdict]
    changes |= {place: replace(changes[place], verdict="unsettled") for place in doubtful}
    return Tested(basis, changes, frozenset(doubtful))


def _changes(
    grid: Grid, slack: Floats | None, strictness: Strictness
) -> tuple[Basis, dict[Place, Change]]:
    evidence = Sources.of(grid).covering()
    assert evidence is not None
    slack = np.zeros((2, len(grid.configs))) if slack is None else slack
    span = 1 if grid.scale.unit == "share" else grid.scale.high - grid.scale.low
    old, new = grid.cell_numbers
    cells = evidence.differences(new, old)
    means = cells
    if len(grid.configs) > 1:
        means = evidence.contrasts(evidence.means_of(new[None]) - evidence.means_of(old[None]))

    def change(was: float, now: float, low: float, high: float, passing: float) -> Change:
        widest = grid.scale.high - grid.scale.low
        bounds = Interval.of(*np.clip([low, high], -widest, widest).round(DIGITS))
        verdict = _movement(bounds, grid)
        if (
            verdict == "within_noise"
            and grid.directed
            and figure(grid.sign * (was - now)) > figure(passing)
        ):
            verdict = "unsettled"
        return Change(figure(was), figure(now), figure(now - was), bounds, verdict)

    (low,), (high,) = means.interval(strictness.tail)
    was, now = map(mean, grid.scores.tolist())
    whole = change(was, now, low - slack[0].mean(), high + slack[1].mean(), SEEN_DROP * span)
    found: dict[Place, Change] = {None: whole}
    if strictness.cell_tail is not None:
        lows, highs = cells.interval(strictness.cell_tail)
        # The largest of a hundred or more standard normal values passes this in under 4% of draws.
        by_chance = cells.standard_error * math.sqrt(2.5 * math.log(max(strictness.moved, 1)))
        passing = np.clip(by_chance, SEEN_DROP * span, _LARGE_DROP * span)
        each = map(change, *grid.scores, lows - slack[0], highs + slack[1], passing)
        found.update(zip(grid.configs, each, strict=True))
    return evidence.basis, found


def _movement(change: Interval, grid: Grid) -> Movement:
    if change.low <= 0 <= change.high:
        return "within_noise"
    if not grid.directed:
        return "rose" if change.low > 0 else "fell"
    return "regressed" if (change.low > 0) == grid.lower_is_better else "improved"
