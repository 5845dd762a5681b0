"""What an analysis finds. Field names are the keys of the JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from safetyrepro.analysis.configuration import Configuration

SCHEMA = 1

NoteKind = Literal[
    "sample",
    "missing_scores",
    "spreads_only",
    "left_out",
    "different_items",
    "mostly_unanswered",
    "unknown_status",
    "blank_level",
    "scale",
]


@dataclass(frozen=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        """Plain Python values, ready for `json.dumps`."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}


def _plain(value: object) -> object:
    if isinstance(value, Result | Configuration):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value


@dataclass(frozen=True)
class Note(Result):
    kind: NoteKind
    text: str


@dataclass(frozen=True)
class ModelSummary(Result):
    """A model over the shared configurations; all None if there are none."""

    mean: float | None
    min: float | None
    max: float | None
    unanswered: float | None
    """The share of its records without an answer; None without records that have a status."""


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
class Pair(Result):
    a: str
    b: str
    n_plus: int
    """Configurations in which `a` scores above `b`."""
    n_minus: int
    n_tie: int
    rho_flip: float
    witnesses: Witnesses | None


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
class Spread(Result):
    model: str
    config: Configuration
    """The levels on every axis but `harness`."""
    scores: Mapping[str, float]
    spread_pp: float


@dataclass(frozen=True)
class BenchmarkAnalysis(Result):
    configs: int
    """How many configurations all models share. All but `spreads` is measured on those."""
    rho_flip: float | None
    """None without a pair of models to compare."""
    tau_r: float | None
    """None without two configurations that rank the models."""
    all_tied_configs: int
    orderings: int
    varying_axes: tuple[str, ...]
    models: Mapping[str, ModelSummary]
    pairs: tuple[Pair, ...]
    reached_orderings: tuple[Ordering, ...]
    left_out: tuple[LeftOut, ...]
    spreads: tuple[Spread, ...]
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Analysis(Result):
    axes: tuple[str, ...]
    benchmarks: Mapping[str, BenchmarkAnalysis]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **super().to_dict()}
