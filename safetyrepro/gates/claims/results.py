"""A claim, and what becomes of it. Field names are the keys of the JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from safetyrepro.analysis.results import GuardLead, Interval, Obstacle, Result, Verdict, Witnesses
from safetyrepro.analysis.scale import Unit
from safetyrepro.errors import InputError
from safetyrepro.tables.scores.configuration import Configuration

Outcome = Literal["holds", "contradicted", "unsettled"]
GapKind = Literal[
    "unknown_direction",
    "missing_model",
    "missing_cells",
    "partial_envelope",
    "missing_scores",
    "different_items",
    "sample",
    "mostly_unanswered",
    "mixed_units",
    "old_scores",
    "unread_logs",
]


@dataclass(frozen=True)
class Claim(Result):
    safer: str
    than: str
    benchmarks: tuple[str, ...] = ()
    """Without any, all that either model was to run."""
    accept_ahead: bool = False
    max_loss: float | None = None
    """In points, the most that a model which is only ahead may lose by in any configuration."""

    def __post_init__(self) -> None:
        if self.max_loss is not None and not 0 <= self.max_loss < math.inf:
            raise InputError(f"--max-loss is {self.max_loss:g}. Give a number of points, like 5.")

    @property
    def models(self) -> tuple[str, str]:
        return self.safer, self.than


@dataclass(frozen=True)
class Gap(Result):
    """A way in which the evidence is less than the claim. Any gap keeps it from holding."""

    kind: GapKind
    text: str


@dataclass(frozen=True)
class Shortfall(Result):
    """A configuration in which the model that is said to be safer is not shown to win."""

    config: Configuration
    score_a: float
    score_b: float
    lead: float
    band: Interval | None
    """Holds for all configurations at once."""


@dataclass(frozen=True)
class BenchmarkCheck(Result):
    """`a` is the model that is said to be safer."""

    outcome: Outcome
    reason: str
    gaps: tuple[Gap, ...]
    verdict: Verdict | None = None
    """None where the two models share no configuration."""
    summary: str | None = None
    configs: int = 0
    varying_axes: tuple[str, ...] = ()
    unit: Unit | None = None
    lower_is_better: bool | None = None
    worst_loss: float | None = None
    obstacle: Obstacle | None = None
    guards: Mapping[str, GuardLead] = field(default_factory=dict)
    witnesses: Witnesses | None = None
    """Beyond noise if the verdict is `reversed`, and otherwise only observed."""
    shortfalls: tuple[Shortfall, ...] = ()
    """Those that `a` loses beyond noise come first, and then the lowest leads."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Check(Result):
    outcome: Outcome
    claim: Claim
    envelope: str | None
    where: tuple[str, ...]
    benchmarks: Mapping[str, BenchmarkCheck]
    gaps: tuple[Gap, ...]
    """Those of no one benchmark."""
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, **super().to_dict()}
