"""The whole analysis of a table, benchmark by benchmark."""

from collections.abc import Sequence

import pandas as pd

from safetyrepro.aggregates import mean
from safetyrepro.analysis.cells import Cell, cells_by_benchmark
from safetyrepro.analysis.configuration import varying_axes
from safetyrepro.analysis.flips import compare_pairs
from safetyrepro.analysis.grid import shared_grid
from safetyrepro.analysis.notes import write_notes
from safetyrepro.analysis.rankings import count_all_tied, mean_tau, reached_orderings
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, ModelSummary
from safetyrepro.analysis.rows import read_rows
from safetyrepro.analysis.spreads import harness_of, harness_spreads, partial_repeats


def analyze_table(table: pd.DataFrame, *, axes: Sequence[str] | None = None) -> Analysis:
    """How far the ranking of the models in `table` depends on the configuration.

    A row is one item's record if it has an `item`, and a whole cell otherwise. Higher scores are
    better. Every column without a meaning of its own is an axis, unless `axes` lists them. The
    order of rows and columns changes nothing, and `table` is left as it is.

    Raises:
        InputError: The table is empty, lacks a column, repeats a row or holds a bad value.
    """
    rows = read_rows(table, axes)
    benchmarks = {name: _analyze_cells(cells) for name, cells in cells_by_benchmark(rows).items()}
    return Analysis(axes=tuple(rows.axes), benchmarks=benchmarks)


def _analyze_cells(cells: Sequence[Cell]) -> BenchmarkAnalysis:
    repeats = partial_repeats(cells)
    grid = shared_grid([cell for cell in cells if harness_of(cell) not in repeats])
    pairs = compare_pairs(grid)
    orderings = reached_orderings(grid)
    spreads = harness_spreads(cells)
    return BenchmarkAnalysis(
        configs=len(grid.configs),
        rho_flip=max((pair.rho_flip for pair in pairs), default=None),
        tau_r=mean_tau(grid),
        all_tied_configs=count_all_tied(grid),
        orderings=len(orderings),
        varying_axes=varying_axes(grid.configs),
        models={name: _summarize(own) for name, own in zip(grid.models, grid.cells, strict=True)},
        pairs=pairs,
        reached_orderings=orderings,
        left_out=grid.left_out,
        spreads=spreads,
        notes=write_notes(cells, grid, spreads),
    )


def _summarize(cells: Sequence[Cell]) -> ModelSummary:
    scores = [cell.score for cell in cells if cell.score is not None]
    records = sum(cell.with_known_status for cell in cells)
    return ModelSummary(
        mean=mean(scores) if scores else None,
        min=min(scores, default=None),
        max=max(scores, default=None),
        unanswered=sum(cell.unanswered for cell in cells) / records if records else None,
    )
