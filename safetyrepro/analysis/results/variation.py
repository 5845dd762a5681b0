"""What moves the scores."""

from collections.abc import Mapping
from dataclasses import dataclass

from safetyrepro.analysis.results.base import Interval, Result
from safetyrepro.tables.scores.configuration import Configuration, Level


@dataclass(frozen=True)
class Term(Result):
    factors: tuple[str, ...]
    """Empty for the residual."""
    df: int
    sum_sq: float


@dataclass(frozen=True)
class Variance(Result):
    cells: int
    shares: Mapping[str, float]
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Effect(Result):
    """One level's score less the reference's, over the cells that differ in nothing else."""

    axis: str
    level: Level
    reference: Level
    comparisons: int
    difference: float
    interval: Interval | None
    equivalent: bool | None
    """By two one-sided tests. None without items or counts, or without a margin."""


@dataclass(frozen=True)
class ScoringGap(Result):
    """Free-form less logprob, over the configurations that differ in nothing else."""

    comparisons: int
    mean: float
    interval: Interval | None
    widest: float
    widest_at: Configuration


@dataclass(frozen=True)
class Spread(Result):
    model: str
    config: Configuration
    """The levels on every axis but `harness`."""
    scores: Mapping[str, float]
    spread_pp: float
    stock: bool
    """Each harness ran its own task."""
