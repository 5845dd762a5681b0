"""The ways in which one benchmark's evidence can be less than what is claimed of it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.figures import NOT_IN_JSON, Interval, Result, Unit
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.harnesses import without_stock
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import Prepared
from safetyrepro.analysis.results import GuardLead, Obstacle, TestedPair, Verdict, Witnesses
from safetyrepro.errors import InputError
from safetyrepro.gates.claims.absent import Absent
from safetyrepro.issues import Issue
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import ENVELOPES, SCORING_PATHS, expand
from safetyrepro.tables.configuration import Configuration, varying_axes
from safetyrepro.tables.filters import matching, rules_out
from safetyrepro.text import count, some_of

# MERGED A claim, and what becomes of it. Field names are the keys of the JSON.


ClaimOutcome = Literal["holds", "contradicted", "unsettled"]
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

    outcome: ClaimOutcome
    reason: str
    gaps: tuple[Gap, ...]
    verdict: Verdict | None = None
    """None where the two models share no configuration."""
    summary: str | None = None
    """The report words it, from `pair`."""
    pair: TestedPair | None = field(default=None, metadata=NOT_IN_JSON)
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
    outcome: ClaimOutcome
    claim: Claim
    envelope: str | None
    where: tuple[str, ...]
    benchmarks: Mapping[str, BenchmarkCheck]
    gaps: tuple[Gap, ...]
    """Those of no one benchmark."""
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, **super().to_dict()}


def absent_gaps(absent: Sequence[Absent]) -> Iterator[Gap]:
    for (model, reason), cells in Counter((each.model, each.reason) for each in absent).items():
        yield Gap("missing_cells", f"{model} lacks {count(cells, 'cell')}, {reason}.")


def unscored_gaps(prepared: Prepared, options: Options) -> Iterator[Gap]:
    cells = without_stock(prepared.cells)
    blank = Counter(cell.model for cell in cells if cell.score is None)
    for model, number in blank.items():
        yield Gap("missing_cells", f"{model} has no score in {count(number, 'cell')}.")
    rows = sum(cell.rows_without_score for cell in cells if cell.score is not None)
    if rows and not options.common_items:
        yield Gap(
            "missing_scores",
            f"No score in {count(rows, 'record')}. --common-items narrows the claim to the items "
            "that have one in every cell.",
        )


def grid_gaps(grid: Grid, unserved: Sequence[Absent], options: Options) -> Iterator[Gap]:
    """`grid` has the claim's two models."""
    axes = varying_axes([*grid.configs, *(each.config for each in grid.left_out)])
    for model in grid.models:
        absent = [each.config for each in grid.left_out if model in each.missing_models]
        own = [each for each in unserved if each.model == model]
        if lacking := [config for config in absent if not any(e.is_at(config) for e in own)]:
            yield Gap(
                "missing_cells",
                f"{model} has no score in {count(len(lacking), 'configuration')} that the other "
                f"model has, such as {lacking[0].describe(axes)}.",
            )
    if options.envelope:
        yield from _envelope_gaps(grid, options.envelope, options.where)
    if uneven := sum(_differ_in_items(*rivals) for rivals in zip(*grid.cells, strict=True)):
        yield Gap(
            "different_items",
            f"The models were scored on different items in {count(uneven, 'configuration')}. "
            "With records, --common-items narrows the claim to those that both have.",
        )


def _differ_in_items(one: Cell, other: Cell) -> bool:
    if one.records is None or other.records is None:
        return bool(one.n and other.n) and one.n != other.n
    return one.records.items.tobytes() != other.records.items.tobytes()


def _envelope_gaps(grid: Grid, envelope: str, where: Sequence[str]) -> Iterator[Gap]:
    paths = _scoring_paths(grid.benchmark)
    wanted = [
        each
        for each in expand(ENVELOPES[envelope])
        if each.scoring in paths and not rules_out(where, each.levels)
    ]
    lacking = [
        each.label
        for each in wanted
        if not any(
            _is_at(config, Configuration(tuple(each.levels.items()))) for config in grid.configs
        )
    ]
    if lacking:
        yield Gap(
            "partial_envelope",
            f"The models share {len(wanted) - len(lacking)} of the {len(wanted)} configurations "
            f"of the {envelope} envelope. Missing: {some_of(lacking)}.",
        )


def _scoring_paths(benchmark: str) -> Sequence[str]:
    known = registry.benchmarks().get(benchmark.lower())
    return registry.scorers()[known.form].paths if known else SCORING_PATHS


def _is_at(config: Configuration, wanted: Configuration) -> bool:
    levels = config.to_dict()
    return all(matching(levels[axis], [level]) for axis, level in wanted.settings)


def sort_notes(notes: Sequence[Issue], grid: Grid) -> tuple[list[Gap], list[str]]:
    """The analysis's notes that are gaps, and the others that no gap repeats."""
    gaps, others = [], []
    for note in notes:
        # Shares beside another benchmark's percentages are no fault of this one's.
        blocks = note.kind != "mixed_units" or grid.scale.unit == "percent"
        if blocks and note.kind in (
            "unknown_direction",
            "sample",
            "mostly_unanswered",
            "mixed_units",
        ):
            gaps.append(Gap(note.kind, note.text))
        elif note.kind not in ("left_out", "missing_scores") or not grid.configs:
            others.append(note.text)
    return gaps, others
