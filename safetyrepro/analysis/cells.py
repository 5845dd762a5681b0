"""From rows to cells: one model on one benchmark under one configuration."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safetyrepro.aggregates import AGGREGATES
from safetyrepro.analysis.columns import RESERVED
from safetyrepro.analysis.configuration import Configuration
from safetyrepro.analysis.rows import Rows
from safetyrepro.analysis.values import Labels
from safetyrepro.errors import InputError

ANSWERED = "ok"
UNANSWERED = ("unparsed", "empty", "cut_off", "too_long")


@dataclass(frozen=True)
class Cell:
    model: str
    config: Configuration
    score: float | None
    """None if none of its rows has a score."""
    items: tuple[str, ...] | None
    """The items that have a score, sorted; None where the table gives the cell as one row."""
    n: int | None
    rows_without_score: int
    statuses: Mapping[str, int]
    """How many of its scored records have each status."""
    from_sample: bool

    @property
    def unanswered(self) -> int:
        return sum(self.statuses.get(status, 0) for status in UNANSWERED)

    @property
    def with_known_status(self) -> int:
        return self.unanswered + self.statuses.get(ANSWERED, 0)


def cells_by_benchmark(rows: Rows) -> dict[str, list[Cell]]:
    """Benchmarks sorted by name, and their cells by model and configuration."""
    cell_keys = [rows.benchmark, rows.model, *rows.axes.values()]
    order = np.lexsort([labels.codes for labels in reversed([*cell_keys, rows.item])])
    same_cell = np.logical_and.reduce([np.diff(key.codes[order]) == 0 for key in cell_keys])
    _refuse_repeats(rows, order, same_cell)

    item_names = np.array(rows.item.levels, dtype=object)
    cells: dict[str, list[Cell]] = {}
    for positions in np.split(order, np.flatnonzero(~same_cell) + 1):
        benchmark = str(rows.benchmark.at(positions[0]))
        cell = _make_cell(rows, positions, rows.aggregates[benchmark], item_names)
        cells.setdefault(benchmark, []).append(cell)
    return cells


def _make_cell(
    rows: Rows, positions: NDArray[np.intp], aggregate: str, item_names: NDArray[np.object_]
) -> Cell:
    first = positions[0]
    scored = positions[~np.isnan(rows.score[positions])]
    scores = rows.score[scored].tolist()
    if rows.item.at(first) is None:
        items, statuses = None, {}
        score = scores[0] if scores else None
        n = None if np.isnan(rows.n[first]) else int(rows.n[first])
    else:
        items, statuses = tuple(item_names[rows.item.codes[scored]]), _tally(rows.status, scored)
        score = AGGREGATES[aggregate](scores) if scores else None
        n = len(scores)
    return Cell(
        model=str(rows.model.at(first)),
        config=_configuration(rows, first),
        score=score,
        items=items,
        n=n,
        rows_without_score=len(positions) - len(scored),
        statuses=statuses,
        from_sample="sample" in _tally(rows.source, positions),
    )


def _configuration(rows: Rows, position: int) -> Configuration:
    return Configuration(tuple((axis, labels.at(position)) for axis, labels in rows.axes.items()))


def _tally(labels: Labels, positions: NDArray[np.intp]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for code, count in Counter(labels.codes[positions].tolist()).items():
        if labels.levels[code] is not None:
            counts[str(labels.levels[code]).lower()] += count
    return dict(counts)


def _refuse_repeats(rows: Rows, order: NDArray[np.intp], same_cell: NDArray[np.bool_]) -> None:
    items = rows.item.codes[order]
    # A row without an item is a whole cell, so it clashes with any other row there. It sorts last.
    whole_cell = np.array([level is None for level in rows.item.levels])[items[1:]]
    clashes = np.flatnonzero(same_cell & ((np.diff(items) == 0) | whole_cell))
    if not clashes.size:
        return
    earliest = clashes[np.argmin(order[clashes + 1])]
    first, second = int(order[earliest]), int(order[earliest + 1])

    details = [f'model "{rows.model.at(first)}"']
    if "benchmark" in rows.table.columns:
        details.append(f'benchmark "{rows.benchmark.at(first)}"')
    if rows.axes:
        details.append(_configuration(rows, first).describe())
    cell, item = ", ".join(details), rows.item.at(first)
    if item is not None and rows.item.at(second) is None:
        raise InputError(
            f"{rows.name(second)}: item is blank, but {rows.name(first)} of the same cell ({cell}) "
            "has one. Name the item, or remove the row if it sums the others up."
        )
    repeated = f"the cell of {rows.name(first)} ({cell})"
    if item is not None:
        repeated = f'the record of {rows.name(first)} (item "{item}", {cell})'
    cure = _cure_for_repeat(rows, first, second)
    raise InputError(f"{rows.name(second)}: repeats {repeated}. {cure}")


def _cure_for_repeat(rows: Rows, first: int, second: int) -> str:
    differing = [
        name
        for name, column in rows.table.items()
        if name not in (*RESERVED, *rows.axes)
        and str(column.iloc[first]) != str(column.iloc[second])
    ]
    if differing:
        return f"They differ in {', '.join(map(str, differing))}: add that to the axes."
    column = "item or seed" if rows.item.at(first) is None else "seed"
    return f"Remove one, or add a column that tells them apart, such as {column}."
