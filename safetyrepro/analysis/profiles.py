"""Each cell and each model, with its interval."""

import numpy as np

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import CellSummary, Interval, ModelSummary
from safetyrepro.analysis.suspects import cell_warnings
from safetyrepro.analysis.uncertainty.evidence import TAIL, Indices
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.analysis.variation.effects import scoring_gap
from safetyrepro.analysis.variation.seeds import seed_variation
from safetyrepro.spec.items import mean


def summarize_cells(grid: Grid, sources: Sources, chance: float | None) -> tuple[CellSummary, ...]:
    intervals = mean_intervals(grid, sources, grid.cell_numbers.reshape(-1, 1))
    return tuple(
        CellSummary(
            model=cell.model,
            config=cell.config,
            score=float(score),
            n=cell.n,
            interval=interval,
            warnings=cell_warnings(grid, cell, interval, chance),
        )
        for cell, score, interval in zip(grid.flat_cells, grid.scores.flat, intervals, strict=True)
    )


def summarize_models(grid: Grid, sources: Sources) -> dict[str, ModelSummary]:
    intervals, summaries = mean_intervals(grid, sources, grid.cell_numbers), {}
    for at, (model, cells) in enumerate(zip(grid.models, grid.cells, strict=True)):
        scores = grid.scores[at].tolist()
        unscored = sum(cell.records.unanswered_without_score for cell in cells if cell.records)
        unanswered = sum(cell.unanswered for cell in cells) + unscored
        records = sum(cell.with_known_status for cell in cells) + unscored
        summaries[model] = ModelSummary(
            mean=mean(scores) if scores else None,
            min=min(scores, default=None),
            max=max(scores, default=None),
            interval=intervals[at],
            unanswered=unanswered / records if records else None,
            scoring_gap=scoring_gap(grid, sources, at),
            seeds=seed_variation(grid, at),
        )
    return summaries


def mean_intervals(grid: Grid, sources: Sources, cells: Indices) -> list[Interval | None]:
    """For the mean of each row of `cells`, which are of one model, from its best evidence."""
    found: list[Interval | None] = [None] * len(cells)
    for evidence in reversed(sources.kinds):
        rows = np.flatnonzero(evidence.covers[cells[:, 0] // len(grid.configs)])
        bounds = evidence.contrasts(evidence.means_of(cells[rows])).interval(TAIL)
        for row, low, high in zip(rows, *bounds, strict=True):
            found[row] = Interval.of(low, high)
    return found
