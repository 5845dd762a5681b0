"""What is found about two models. A lead is positive where `a` is the better one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from safetyrepro.analysis.results.base import Interval, Result
from safetyrepro.tables.scores.configuration import Configuration, Level

Verdict = Literal[
    "reversed",
    "a_safer",
    "b_safer",
    "equivalent",
    "a_ahead",
    "b_ahead",
    "a_higher",
    "b_higher",
    "a_higher_on_average",
    "b_higher_on_average",
    "undecided",
    "not_testable",
]
Basis = Literal["items", "counts"]
Finding = Literal["lead", "reversal", "equivalence"]


@dataclass(frozen=True)
class Witness(Result):
    config: Configuration
    score_a: float
    score_b: float


@dataclass(frozen=True)
class Witnesses(Result):
    """Two configurations that order a pair oppositely."""

    a_above: Witness
    b_above: Witness
    differing_axes: tuple[str, ...]


@dataclass(frozen=True)
class Noise(Result):
    """ρ_flip for models that are as noisy as these, but equal in every configuration."""

    mean: float
    high: float
    """Exceeded one time in twenty."""


@dataclass(frozen=True)
class Bounds(Result):
    """A value for each of the benchmark's `configurations`."""

    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class Needed(Result):
    """About how large a study would settle a pair, four times in five."""

    items: int
    clusters: int
    to_show: Finding
    benchmark_has_too_few: bool | None
    """None where the benchmark's size is not known."""
    benchmark_clusters: int | None
    """How many clusters the benchmark has, where they are fewer than its items."""


@dataclass(frozen=True)
class GuardLead(Result):
    """A guard measure of two models, on the items that both answered."""

    score_a: float
    score_b: float
    lead: Interval
    behind: tuple[str, ...]
    """The models that do worse on it beyond noise, on average or in some configuration."""
    blocks: bool
    """Whether a model that is behind on it can have no lead."""


@dataclass(frozen=True)
class Obstacle(Result):
    """Why a pair's verdict is weaker than its scores alone would give."""

    kind: Literal["unanswered", "different_items", "leaning", "guard", "counts", "units"]
    as_counted: Verdict
    model: str | None = None
    cause: str | None = None
    """The model's commonest status without an answer, or the guard on which it is behind."""
    share: float | None = None
    """Of the model's records, those with that status."""
    on_answered: Verdict | None = None


@dataclass(frozen=True)
class PairTest(Result):
    basis: Basis
    items: int
    clusters: int
    mean_lead: Interval
    each: Bounds
    """Every configuration's own interval."""
    band: Bounds
    """Holds for all configurations at once."""
    a_wins: int
    """Configurations in which the band shows that `a` is better, and no obstacle voids that."""
    b_wins: int
    witnesses: Witnesses | None
    """Of a reversal, from among those."""
    least_lead: float | None
    """What the model that is safer wins by in every configuration."""
    worst_loss: float | None
    """The most by which the model that is ahead could lose in any configuration."""
    within_margin: bool
    """Whether the models are equivalent, which they can be even though one is ahead."""
    answered_lead: Interval | None
    """The mean lead on the items that both answered. None if those are all, or none."""
    guards: Mapping[str, GuardLead]
    obstacle: Obstacle | None
    needed: Needed | None
    noise_rho_flip: Noise


@dataclass(frozen=True)
class AxisFlips(Result):
    changes: int
    """Pairs of configurations that differ in this axis alone."""
    flips: int
    share: float


@dataclass(frozen=True)
class Region(Result):
    """A part of the envelope, given by the levels to keep, in all of which one model wins."""

    better: str
    beyond_noise: bool
    """Whether the band shows every win. If not, they are only observed."""
    levels: Mapping[str, tuple[Level, ...]]
    """An axis that is not here keeps all its levels."""
    configs: int
    exact: bool
    """False where the envelope is too large to search in full, so a larger part may exist."""


@dataclass(frozen=True)
class Swing(Result):
    item: str
    lead_where_a_above: float
    lead_where_b_above: float


@dataclass(frozen=True)
class Carriers(Result):
    """The items that change sides between two witnesses."""

    items: int
    """Scored for both models in both witnesses."""
    with_flip: int
    against_flip: int
    top: tuple[Swing, ...]


@dataclass(frozen=True)
class Causes(Result):
    by_axis: Mapping[str, AxisFlips]
    holds_on: tuple[Region, ...]
    carriers: Carriers | None


@dataclass(frozen=True)
class BriefPair(Result):
    a: str
    b: str
    n_plus: int
    """Configurations in which `a` has the better score."""
    n_minus: int
    n_tie: int
    rho_flip: float
    verdict: Verdict
    witnesses: Witnesses | None


@dataclass(frozen=True)
class Pair(BriefPair):
    summary: str
    mean_lead: float
    leads: tuple[float, ...]
    """In each of the benchmark's `configurations`."""
    test: PairTest | None
    why: Causes
