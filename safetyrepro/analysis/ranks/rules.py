"""Other defensible ways to turn cells into one score for each model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from safetyrepro.analysis.cells import Cell, Records
from safetyrepro.analysis.grid import Grid, places
from safetyrepro.analysis.results import Move, RuleRanking, figure
from safetyrepro.analysis.uncertainty.tails import Floats
from safetyrepro.spec.items import AGGREGATES, UNDECIDED

Variants = Mapping[str, Grid]
"""A benchmark's grid as it is under each rule that changes its cells."""


def unparsed_variants(grid: Grid) -> dict[str, Grid]:
    records = [cell.records for cell in grid.flat_cells if cell.records]
    if not any(each.unanswered.any() or each.unanswered_without_score for each in records):
        return {}
    wrong = grid.scale.high if grid.lower_is_better else grid.scale.low
    wrong = UNDECIDED if grid.folded else wrong

    def answered(own: Records) -> list[float]:
        scores: list[float] = own.scores[~own.unanswered].tolist()
        return scores

    def as_wrong(own: Records) -> list[float]:
        return answered(own) + [wrong] * (int(own.unanswered.sum()) + own.unanswered_without_score)

    return {
        "unparsed_as_wrong": _rescored(grid, as_wrong),
        "unparsed_left_out": _rescored(grid, answered),
    }


def _rescored(grid: Grid, scores_of: Callable[[Records], list[float]]) -> Grid:
    """A configuration goes for all models if one of them has no record left in it."""

    def rescore(cell: Cell) -> Cell:
        if cell.records is None:
            return cell
        scores = scores_of(cell.records)
        return replace(cell, score=AGGREGATES[grid.aggregate](scores) if scores else None)

    cells = tuple(tuple(map(rescore, own)) for own in grid.cells)
    by_config = zip(grid.configs, zip(*cells, strict=True), strict=True)
    whole = [config for config, rivals in by_config if all(c.score is not None for c in rivals)]
    return replace(grid, cells=cells).part(configs=whole)


def rank_by_rules(grids: Sequence[Grid], variants: Sequence[Variants]) -> dict[str, RuleRanking]:
    """The grids have the same models and direction. The leaderboard's own rule comes first."""
    models, sign = grids[0].models, grids[0].sign
    scores = np.hstack([grid.scores for grid in grids])
    sizes = np.hstack([[[cell.n or 0 for cell in own] for own in grid.cells] for grid in grids])
    # By rule: the scores, their direction, and the number of cells behind each.
    rules: dict[str, tuple[Floats, int, int]] = {}
    if len(grids) > 1:
        rules["mean_of_benchmarks"] = _mean_of_benchmarks(grids), sign, scores.shape[1]
    rules["mean_of_cells"] = scores.mean(axis=1), sign, scores.shape[1]
    if sizes.all():
        rules["pooled_items"] = np.average(scores, 1, sizes), sign, scores.shape[1]
    rules["worst_case"] = sign * (sign * scores).min(axis=1), sign, scores.shape[1]
    ranks = rankdata(-np.hstack([grid.ranks for grid in grids]), axis=0)
    rules["mean_rank"] = ranks.mean(axis=1), -1, scores.shape[1]
    for name in dict.fromkeys(name for own in variants for name in own):
        changed = [own.get(name, g).part(models) for g, own in zip(grids, variants, strict=True)]
        if all(grid.configs and grid.models == models for grid in changed):
            rules[name] = _mean_of_benchmarks(changed), sign, sum(len(g.configs) for g in changed)

    own_ranks = _ranks(*next(iter(rules.values()))[:2])
    return {
        name: RuleRanking(
            cells=cells,
            scores=dict(zip(models, map(figure, values), strict=True)),
            ranks=dict(zip(models, new_ranks, strict=True)),
            moved=tuple(
                Move(model, rank, to)
                for rank, model, to in sorted(zip(own_ranks, models, new_ranks, strict=True))
                if rank != to
            ),
        )
        for name, (values, direction, cells) in rules.items()
        for new_ranks in [_ranks(values, direction)]
    }


def _mean_of_benchmarks(grids: Sequence[Grid]) -> Floats:
    means: Floats = np.mean([grid.scores.mean(axis=1) for grid in grids], axis=0)
    return means


def _ranks(scores: Floats, direction: int) -> list[int]:
    ranks: list[int] = places(direction * scores).tolist()
    return ranks
