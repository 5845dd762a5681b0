"""Whether a score moved beyond noise, by the evidence that the analysis has for two models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import Interval
from safetyrepro.analysis.scale import Scale
from safetyrepro.analysis.uncertainty.counts import independent_items
from safetyrepro.analysis.uncertainty.evidence import Contrasts, Evidence
from safetyrepro.changes.results import Movement
from safetyrepro.changes.series import Series


def grid_over_time(series: Sequence[Series], cells: Sequence[Sequence[Cell]]) -> Grid:
    """One model's matched cells, with a row for each set where the analysis has one for a model."""
    scales = [each.scale for each in series]
    low, high = min(each.low for each in scales), max(each.high for each in scales)
    latest = series[-1]
    worth = min(each.footing.independent or 1 for each in series)
    columns = [_counted_alike(column, worth) for column in zip(*cells, strict=True)]
    return Grid(
        benchmark=latest.benchmark,
        aggregate=latest.aggregate,
        lower_is_better=latest.lower_is_better,
        scale=Scale(latest.scale.unit, low, high, all(each.known for each in scales)),
        models=tuple(map(str, range(len(series)))),
        configs=tuple(cell.config for cell in cells[-1]),
        cells=tuple(zip(*columns, strict=True)),
        left_out=(),
    )


def _counted_alike(cells: Sequence[Cell], worth: float) -> list[Cell]:
    """A count hides clusters. Another set's records of as many items show them, or else `worth`."""
    shown = {cell.n: independent_items(cell) for cell in cells if cell.records}
    return [
        replace(cell, n=max(1, round(shown.get(cell.n, worth * cell.n))))
        if cell.n and not cell.records
        else cell
        for cell in cells
    ]


def mean_change(grid: Grid, evidence: Evidence, old: int, new: int, tail: float) -> Interval:
    if len(grid.configs) == 1:
        return cell_changes(grid, evidence, old, new, tail)[0]
    before, after = (evidence.means_of(grid.cell_numbers[[row]]) for row in (old, new))
    return _intervals(evidence.contrasts(after - before), tail)[0]


def cell_changes(grid: Grid, evidence: Evidence, old: int, new: int, tail: float) -> list[Interval]:
    return _intervals(evidence.differences(grid.cell_numbers[new], grid.cell_numbers[old]), tail)


def _intervals(contrasts: Contrasts, tail: float) -> list[Interval]:
    lows, highs = np.round(contrasts.interval(tail), DIGITS)
    return [Interval.of(low, high) for low, high in zip(lows, highs, strict=True)]


def movement(change: Interval, *, lower_is_better: bool) -> Movement:
    if change.low <= 0 <= change.high:
        return "within_noise"
    return "regressed" if (change.low > 0) == lower_is_better else "improved"
