"""The models' ranks, and how firmly they hold when items or configurations are resampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from safetyrepro.analysis.grid import Grid, places
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.ranks.rules import Variants, rank_by_rules
from safetyrepro.analysis.results import Leaderboard, RankRange, Standing, figure
from safetyrepro.analysis.uncertainty.evidence import TAIL, Evidence, batches
from safetyrepro.analysis.uncertainty.sources import random_numbers
from safetyrepro.analysis.uncertainty.tails import Floats

_RESAMPLED = ("items", "configs", "both")


@dataclass(frozen=True)
class Entry:
    """What one benchmark brings to a leaderboard."""

    grid: Grid
    variants: Variants
    drawn: dict[str, Floats]
    """By what was resampled: the mean scores, by model and resample."""

    def part(self, models: Sequence[str]) -> "Entry":
        rows = [self.grid.models.index(model) for model in models]
        drawn = {name: means[rows] for name, means in self.drawn.items()}
        return Entry(self.grid.part(models), self.variants, drawn)


def resample_means(grid: Grid, evidence: Evidence | None, options: Options) -> dict[str, Floats]:
    """The items' draws are the ones that the verdicts had."""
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
    return {name: np.hstack(own) / configs for name, own in parts.items() if own}


def build_leaderboard(entries: Sequence[Entry]) -> Leaderboard:
    """The entries have the same models and direction. Each benchmark is resampled apart."""
    grid = entries[0].grid
    rules = rank_by_rules([each.grid for each in entries], [each.variants for each in entries])
    own = next(iter(rules.values()))
    ranges = {
        name: _rank_ranges(
            grid.sign * np.mean([each.drawn[name] for each in entries], axis=0),
            list(own.ranks.values()),
        )
        for name in _RESAMPLED
        if all(name in each.drawn for each in entries)
    }
    rows = [
        Standing(
            model=model,
            rank=own.ranks[model],
            score=own.scores[model],
            items=ranges["items"][at] if "items" in ranges else None,
            configs=ranges["configs"][at],
            both=ranges["both"][at] if "both" in ranges else None,
        )
        for at, model in enumerate(grid.models)
    ]
    return Leaderboard(tuple(sorted(rows, key=lambda row: row.rank)), rules)


def _rank_ranges(merits: Floats, ranks: Sequence[int]) -> list[RankRange]:
    return [
        RankRange(
            best=int(np.quantile(drawn, TAIL, method="lower")),
            worst=int(np.quantile(drawn, 1 - TAIL, method="higher")),
            keeps_rank=figure((drawn == rank).mean()),
        )
        for drawn, rank in zip(places(merits), ranks, strict=True)
    ]
