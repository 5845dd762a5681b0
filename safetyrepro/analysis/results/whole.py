"""A benchmark's findings, and a table's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from safetyrepro.analysis.results.base import Interval, Note, NoteKind, Result
from safetyrepro.analysis.results.pairs import BriefPair, Noise, Pair
from safetyrepro.analysis.results.stability import Generalizability, Leaderboard, SeedVariation
from safetyrepro.analysis.results.variation import Effect, ScoringGap, Spread, Variance
from safetyrepro.analysis.scale import Unit
from safetyrepro.tables.scores.configuration import Configuration, Level

SCHEMA = 1

Measure = Literal["score", "parity", "distance"]
"""As stated; closeness of a rate to one half; or distance from the table's `best_at`."""


@dataclass(frozen=True)
class ModelSummary(Result):
    """A model over the shared configurations; all None if there are none."""

    mean: float | None
    min: float | None
    max: float | None
    interval: Interval | None
    """Of the mean."""
    unanswered: float | None
    """The share of its records without an answer; None without records that have a status."""
    scoring_gap: ScoringGap | None
    seeds: SeedVariation | None


@dataclass(frozen=True)
class CellSummary(Result):
    model: str
    config: Configuration
    score: float
    n: int | None
    interval: Interval | None
    warnings: tuple[NoteKind, ...]


@dataclass(frozen=True)
class Ordering(Result):
    models: tuple[str, ...]
    """Best first."""
    configs: int
    """How many configurations give it."""
    config: Configuration
    """The first of them."""


@dataclass(frozen=True)
class LeftOut(Result):
    config: Configuration
    missing_models: tuple[str, ...]


@dataclass(frozen=True)
class Part(Result):
    """The ranking metrics for some of the configurations, or some of the models."""

    configs: int
    rho_flip: float | None
    tau_r: float | None
    orderings: int
    reached_orderings: tuple[Ordering, ...]
    pairs: tuple[BriefPair, ...]
    variance: Variance | None


@dataclass(frozen=True)
class Group(Part):
    by: Literal["family", "size"]
    name: str
    models: tuple[str, ...]
    """Smallest first, where sizes are known."""
    larger_is_better: int | None
    """For a family: the configurations in which every larger model beats every smaller one."""


@dataclass(frozen=True)
class HarnessFlips(Result):
    """The models' ranking under one setting of all axes but `harness`."""

    config: Configuration
    stock: bool
    """Each harness ran its own task."""
    harnesses: tuple[str, ...]
    models: tuple[str, ...]
    rho_flip: float
    flipped: tuple[BriefPair, ...]
    """The pairs that two harnesses order oppositely."""


@dataclass(frozen=True)
class BenchmarkAnalysis(Result):
    configs: int
    """How many configurations all models share. Only the harnesses' figures go beyond those."""
    rho_flip: float | None
    """None without a pair of models to compare."""
    noise_rho_flip: Noise | None
    """None unless every pair is testable."""
    tau_r: float | None
    """None without two configurations that rank the models."""
    all_tied_configs: int
    orderings: int
    unit: Unit
    measure: Measure
    lower_is_better: bool
    direction_known: bool
    """If not, the higher score ranks first, and no model is called safer."""
    all_pairs: bool
    """Whether the 95% covers all pairs of models at once."""
    margin: float | None
    """Of equivalence, in the scores' own unit."""
    varying_axes: tuple[str, ...]
    models: Mapping[str, ModelSummary]
    pairs: tuple[Pair, ...]
    reached_orderings: tuple[Ordering, ...]
    envelopes: Mapping[str, Part]
    groups: tuple[Group, ...]
    leaderboard: Leaderboard | None
    variance: Variance | None
    generalizability: Generalizability | None
    effects: tuple[Effect, ...]
    configurations: tuple[Configuration, ...]
    cells: tuple[CellSummary, ...]
    left_out: tuple[LeftOut, ...]
    spreads: tuple[Spread, ...]
    harness_flips: tuple[HarnessFlips, ...]
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Overall(Result):
    """Across benchmarks, for the models that all of them have."""

    benchmarks: tuple[str, ...]
    observations: int | None
    eta_squared: Mapping[str, float] | None
    """The share of the variance between observations that each factor explains alone."""
    leaderboard: Leaderboard | None
    variance: Variance | None
    generalizability: Generalizability | None
    effects: tuple[Effect, ...]


@dataclass(frozen=True)
class Method(Result):
    """The choices that the figures depend on."""

    coverage: str
    """The family of comparisons that the 95% covers."""
    all_pairs: bool
    resamples: int
    seed: int
    envelope: str | None
    where: tuple[str, ...]
    repeats: str | None
    common_items: bool
    references: Mapping[str, Level]


@dataclass(frozen=True)
class Analysis(Result):
    axes: tuple[str, ...]
    method: Method
    benchmarks: Mapping[str, BenchmarkAnalysis]
    overall: Overall | None
    notes: tuple[Note, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **super().to_dict()}
