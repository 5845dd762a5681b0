"""Every cell with a score, ranked or not, with the figures that the analysis gives it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from safetyrepro.analysis import Options
from safetyrepro.analysis.cells import Cell, rows_by_cell
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.grid import Grid, shared_grid
from safetyrepro.analysis.preparing import Prepared, prepare
from safetyrepro.analysis.results import CellSummary
from safetyrepro.analysis.summaries import summarize_cells
from safetyrepro.tables.columns import BEST_AT
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.rows import Rows, read_rows
from safetyrepro.tables.values import read_numbers


@dataclass(frozen=True, eq=False)
class ScoredCell:
    cell: Cell
    summary: CellSummary
    grid: Grid
    """Its benchmark's, which says how scores are made and which are better."""
    rows: NDArray[np.intp]
    """Those with a score, among `Scored.rows`."""
    best_at: float | None
    is_distance: bool
    """Its benchmark has scores on both sides of `best_at`, so each became its distance from it."""


@dataclass(frozen=True)
class Scored:
    rows: Rows
    cells: tuple[ScoredCell, ...]
    without_score: int


def scored_cells(table: pd.DataFrame, options: Options) -> Scored:
    stated = read_rows(table, options.axes)
    every_row = read_directed(table, options.axes, options.stated_direction)
    options.check_benchmarks([str(name) for name in every_row.benchmark.levels])
    rows, prepared = prepare(every_row, options)
    places = rows_by_cell(rows)
    best = read_numbers(rows.table, BEST_AT) if BEST_AT in rows.table.columns else None
    moved = np.isfinite(stated.score) & (stated.score != every_row.score)
    distances = {stated.benchmark.levels[code] for code in set(stated.benchmark.codes[moved])}
    cells = []
    with threadpool_limits(1, "blas"):
        for name, own in prepared.items():
            for cell, summary in _summaries(own):
                at = places[name, cell.model, cell.config]
                best_at = np.nan if best is None else best[rows.positions[at[0]]]
                cells.append(
                    ScoredCell(
                        cell,
                        summary,
                        own.grid,
                        at[~np.isnan(rows.score[at])],
                        best_at=None if np.isnan(best_at) else float(best_at),
                        is_distance=name in distances and not own.grid.folded,
                    )
                )
    return Scored(rows, tuple(cells), len(places) - len(cells))


def _summaries(benchmark: Prepared) -> Iterator[tuple[Cell, CellSummary]]:
    """A cell that is in no ranking, such as a stock task's, gets its interval by itself."""
    grid = benchmark.grid
    ranked = {(each.model, each.config): each for each in _summarized(grid)}
    for cell in benchmark.cells:
        if cell.score is None:
            continue
        summary = ranked.get((cell.model, cell.config))
        if summary is None or summary.interval is None:
            lower = grid.lower_is_better
            alone = shared_grid(
                [cell], grid.benchmark, grid.aggregate, grid.scale, lower_is_better=lower
            )
            (summary,) = _summarized(alone)
        yield cell, summary


def _summarized(grid: Grid) -> tuple[CellSummary, ...]:
    return summarize_cells(grid, Sources.of(grid), None) if grid.configs else ()
