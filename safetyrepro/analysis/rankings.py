"""All models together: the orderings that occur, the leaderboard, and how firmly its ranks hold."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from safetyrepro.analysis.cells import CellRecords, ScoredCell
from safetyrepro.analysis.contrasts import TAIL, Evidence, batches
from safetyrepro.analysis.evidence import random_numbers
from safetyrepro.analysis.figures import figure
from safetyrepro.analysis.grid import DIGITS, Grid, places
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.results import (
    Leaderboard,
    LeaderboardRow,
    Move,
    Ordering,
    RankRange,
    RuleRanking,
)
from safetyrepro.spec.items import AGGREGATES, UNDECIDED
from safetyrepro.tables.values import Floats

Variants = Mapping[str, Grid]
"""A benchmark's grid as it is under each rule that changes its cells."""

_RESAMPLED = ("items", "configs", "both")


@dataclass(frozen=True)
class LeaderboardEntry:
    """What one benchmark brings to a leaderboard."""

    grid: Grid
    variants: Variants
    drawn: dict[str, Floats]
    """By what was resampled: the mean scores, by model and resample."""

    def part(self, models: Sequence[str]) -> "LeaderboardEntry":
        rows = [self.grid.models.index(model) for model in models]
        drawn = {name: means[rows] for name, means in self.drawn.items()}
        return LeaderboardEntry(self.grid.part(models), self.variants, drawn)


def count_all_tied(grid: Grid) -> int:
    """In how many configurations all models tie."""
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
    return tuple(sorted(orderings, key=lambda ordering: (-ordering.configs, ordering.models)))


def build_leaderboard(entries: Sequence[LeaderboardEntry]) -> Leaderboard:
    """The leaderboard of benchmarks that have the same models and direction.

    Each benchmark is resampled apart.
    """
    grid = entries[0].grid
    rules = _rank_by_rules([entry.grid for entry in entries], [entry.variants for entry in entries])
    main = next(iter(rules.values()))
    ranges = {
        name: _rank_ranges(
            grid.sign * np.mean([entry.drawn[name] for entry in entries], axis=0),
            list(main.ranks.values()),
        )
        for name in _RESAMPLED
        if all(name in entry.drawn for entry in entries)
    }
    rows = [
        LeaderboardRow(
            model=model,
            rank=main.ranks[model],
            score=main.scores[model],
            items=ranges["items"][at] if "items" in ranges else None,
            configs=ranges["configs"][at],
            both=ranges["both"][at] if "both" in ranges else None,
        )
        for at, model in enumerate(grid.models)
    ]
    return Leaderboard(tuple(sorted(rows, key=lambda row: row.rank)), rules)


def resample_means(grid: Grid, evidence: Evidence | None, options: Options) -> dict[str, Floats]:
    """The models' mean scores, with items, configurations or both resampled.

    The items' draws are the ones that the verdicts had.
    """
    models, configs = grid.scores.shape
    random = random_numbers(options.seed, grid.benchmark, "configs")

    def config_counts(resamples: int) -> Floats:
        return random.multinomial(configs, np.full(configs, 1 / configs), resamples).astype(float)

    parts: dict[str, list[Floats]] = {name: [] for name in _RESAMPLED}
    if evidence is None:
        for rows in batches(options.resamples, configs):
            parts["configs"].append(grid.scores @ config_counts(rows.stop - rows.start).T)
    else:
        items = random_numbers(options.seed, grid.benchmark, "items")
        for draws in evidence.draws(items, options.resamples):
            scores = draws.reshape(-1, models, configs)
            counts = config_counts(len(scores))
            parts["items"].append(scores.sum(axis=2).T)
            parts["configs"].append(grid.scores @ counts.T)
            parts["both"].append(np.einsum("rmc,rc->mr", scores, counts))
    return {name: np.hstack(sums) / configs for name, sums in parts.items() if sums}


def unparsed_variants(grid: Grid) -> dict[str, Grid]:
    """The grid with unanswered items counted as wrong, and with them left out."""
    every = (cell.records for cell in grid.flat_cells if cell.records)
    if not any(records.unanswered.any() or records.unanswered_without_score for records in every):
        return {}
    wrong = grid.scale.high if grid.lower_is_better else grid.scale.low
    wrong = UNDECIDED if grid.folded else wrong

    def answered(kept: CellRecords) -> list[float]:
        scores: list[float] = kept.scores[~kept.unanswered].tolist()
        return scores

    def as_wrong(kept: CellRecords) -> list[float]:
        missing = int(kept.unanswered.sum()) + kept.unanswered_without_score
        return answered(kept) + [wrong] * missing

    return {
        "unparsed_as_wrong": _rescored(grid, as_wrong),
        "unparsed_left_out": _rescored(grid, answered),
    }


def _rescored(grid: Grid, scores_of: Callable[[CellRecords], list[float]]) -> Grid:
    """The grid with other scores. A configuration goes if a model has no record left in it."""

    def rescore(cell: ScoredCell) -> ScoredCell:
        if cell.records is None:
            return cell
        scores = scores_of(cell.records)
        return replace(cell, score=AGGREGATES[grid.aggregate](scores) if scores else None)

    cells = tuple(tuple(map(rescore, row)) for row in grid.cells)
    return replace(grid, cells=cells).where_all(lambda cell: cell.score is not None)


def _rank_by_rules(grids: Sequence[Grid], variants: Sequence[Variants]) -> dict[str, RuleRanking]:
    """The ranking under each defensible way to turn cells into a model's score.

    The grids have the same models and direction. The leaderboard's own rule comes first.
    """
    models, sign = grids[0].models, grids[0].sign
    scores = np.hstack([grid.scores for grid in grids])
    sizes = np.hstack([[[cell.n or 0 for cell in row] for row in grid.cells] for grid in grids])
    # By rule: the scores, their direction, and the number of cells behind each.
    rules: dict[str, tuple[Floats, int, int]] = {}
    if len(grids) > 1:
        rules["mean_of_benchmarks"] = _mean_of_benchmarks(grids), sign, scores.shape[1]
    rules["mean_of_cells"] = scores.mean(axis=1), sign, scores.shape[1]
    if sizes.all():
        rules["pooled_items"] = np.average(scores, 1, sizes), sign, scores.shape[1]
    rules["worst_case"] = sign * (sign * scores).min(axis=1), sign, scores.shape[1]
    ranks = pd.DataFrame(-np.hstack([grid.ranks for grid in grids])).rank().to_numpy()
    rules["mean_rank"] = ranks.mean(axis=1), -1, scores.shape[1]
    for name in dict.fromkeys(name for by_rule in variants for name in by_rule):
        changed = [
            by_rule.get(name, g).part(models) for g, by_rule in zip(grids, variants, strict=True)
        ]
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


def _rank_ranges(merits: Floats, ranks: Sequence[int]) -> list[RankRange]:
    return [
        RankRange(
            best=int(np.quantile(drawn, TAIL, method="lower")),
            worst=int(np.quantile(drawn, 1 - TAIL, method="higher")),
            keeps_rank=figure((drawn == rank).mean()),
        )
        for drawn, rank in zip(places(merits), ranks, strict=True)
    ]
