"""How firmly the models hold their places. Rank 1 is the best, and tied models share a rank."""

from collections.abc import Mapping
from dataclasses import dataclass

from safetyrepro.analysis.results.base import Interval, Result


@dataclass(frozen=True)
class RankRange(Result):
    best: int
    worst: int
    """95% of the resamples lie between the two."""
    keeps_rank: float


@dataclass(frozen=True)
class Standing(Result):
    """A model's place, and where it falls when items, configurations or both are resampled."""

    model: str
    rank: int
    score: float
    items: RankRange | None
    configs: RankRange
    both: RankRange | None


@dataclass(frozen=True)
class Move(Result):
    model: str
    rank: int
    to: int


@dataclass(frozen=True)
class RuleRanking(Result):
    cells: int
    """Behind each model's score."""
    scores: Mapping[str, float]
    ranks: Mapping[str, int]
    moved: tuple[Move, ...]


@dataclass(frozen=True)
class Leaderboard(Result):
    rows: tuple[Standing, ...]
    rules: Mapping[str, RuleRanking]
    """The first is the one that ranks `rows`."""


@dataclass(frozen=True)
class SeedVariation(Result):
    """Standard deviations of a model's cell scores."""

    between_seeds: float
    between_configs: float | None
    """With the seeds' part taken out. None where only the seed varies."""


@dataclass(frozen=True)
class Generalizability(Result):
    g: float | None
    """None where no score varies between models."""
    interval: Interval | None
    """From resampling the models; None with fewer than three."""
    f_interval: Interval | None
    """From the F distribution. With few models it comes nearer to 95%."""
    components: Mapping[str, float]
    """Variances as estimated. G takes a negative one as zero."""
    configs: int
    benchmarks: int
