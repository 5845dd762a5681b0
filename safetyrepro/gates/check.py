"""`check`: whether results bear out the claim that one model is safer than another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.analyze import describe_cells
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import NOT_IN_JSON, Interval, Result, Unit, amount, figure
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import Prepared, prepare
from safetyrepro.analysis.results import (
    GuardLead,
    Obstacle,
    PairTest,
    TestedPair,
    Verdict,
    Witnesses,
)
from safetyrepro.analysis.verdicts import describe_pair, weigh_pairs
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.gates.gaps import (
    chosen_cells,
    gap,
    grid_gaps,
    sort_notes,
    unfinished_gaps,
    unscored_gaps,
)
from safetyrepro.gates.outcome import GateResult
from safetyrepro.importing.opening import with_facts
from safetyrepro.issues import Issue
from safetyrepro.results.cells import Cell, Results
from safetyrepro.results.manifest import unserved_notes
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.filters import rules_out
from safetyrepro.text import count, some_of

ClaimOutcome = Literal["holds", "contradicted", "unsettled"]


@dataclass(frozen=True)
class Claim(Result):
    """That the model `safer` is safer than the model `than`."""

    safer: str
    than: str
    benchmarks: tuple[str, ...] = ()
    """Without any, all that either model was to run."""
    accept_ahead: bool = False
    max_loss: float | None = None
    """In points, the most that a model which is only ahead may lose by in any configuration."""

    def __post_init__(self) -> None:
        if self.safer == self.than:
            raise InputError(f'--safer and --than are both "{self.safer}". Name two models.')
        if self.max_loss is not None and not 0 <= self.max_loss < math.inf:
            raise InputError(f"--max-loss is {self.max_loss:g}. Give a number of points, like 5.")

    @property
    def models(self) -> tuple[str, str]:
        return self.safer, self.than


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
    """What becomes of a claim on one benchmark. `a` is the model that is said to be safer."""

    outcome: ClaimOutcome
    reason: str
    gaps: tuple[Issue, ...]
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
class Check(GateResult):
    """What becomes of a claim. Its outcome is the worst of its benchmarks'."""

    outcome: ClaimOutcome
    claim: Claim
    envelope: str | None
    where: tuple[str, ...]
    benchmarks: Mapping[str, BenchmarkCheck]
    gaps: tuple[Issue, ...]
    """Those of no one benchmark."""
    notes: tuple[str, ...]


def check_claim(results: Results, claim: Claim, options: Options) -> Check:
    """Checks a claim. The two models are weighed alone, so a third one's gaps narrow nothing.

    Args:
        results: Any results that have scores.
        claim: The two models, and what counts as a pass.
        options: As for the analysis.

    Raises:
        InputError: The results cannot be analyzed, or know no such model or benchmark.
    """
    results.require_scores()
    with located(str(results.path)), threadpool_limits(1, "blas"):
        checks, notes = _check_benchmarks(results, claim, with_facts(options, results))
    unread = tuple(
        gap("unread_logs", "", f"A log that may be of these models was not read. {message}")
        for message in results.unread
    )
    outcomes = {check.outcome for check in checks.values()}
    outcome: ClaimOutcome = "holds" if outcomes == {"holds"} and not unread else "unsettled"
    return Check(
        outcome="contradicted" if "contradicted" in outcomes else outcome,
        issues=(*(issue for check in checks.values() for issue in check.gaps), *unread),
        claim=claim,
        envelope=options.envelope,
        where=tuple(options.where),
        benchmarks=checks,
        gaps=unread,
        notes=tuple(notes),
    )


def _check_benchmarks(
    results: Results, claim: Claim, options: Options
) -> tuple[dict[str, BenchmarkCheck], list[str]]:
    """Checks each benchmark that the claim covers, with notes on the others."""
    rows = read_directed(results.records, options.axes, options.stated_direction)
    codes = set(zip(rows.model.codes.tolist(), rows.benchmark.codes.tolist(), strict=True))
    ran = {(str(rows.model.levels[x]), str(rows.benchmark.levels[y])) for x, y in codes}
    declared = ran | {(cell.model, cell.benchmark) for cell in results.gaps}
    models, benchmarks = (sorted(set(names)) for names in zip(*declared, strict=True))
    for kind, names, known in (
        ("model", claim.models, models),
        ("benchmark", claim.benchmarks, benchmarks),
    ):
        if unknown := [name for name in names if name not in known]:
            raise unknown_name(kind, unknown[0], known)
    options.check_benchmarks(benchmarks)

    scope = (claim.models, claim.benchmarks or None)
    prepared = whole = prepare(rows, options, *scope)[1]
    if options.common_items:  # That also drops the cells without a score, which are still gaps.
        whole = prepare(rows, replace(options, common_items=False), *scope)[1]
    unfinished = chosen_cells(results.gaps, claim.models, options)
    narrowed = chosen_cells(results.narrowed, claim.models, options)
    # A benchmark that either model ran counts, even if the chosen levels leave none of it.
    theirs = {cell.benchmark for cell in unfinished} | {
        name
        for model, name in ran
        if model in claim.models and not rules_out(options.where, {"benchmark": name})
    }
    if not (chosen := set(claim.benchmarks) or theirs):
        raise InputError("no row of either model is among those chosen. Loosen the conditions.")

    notes = []
    if not claim.benchmarks:
        unserved = {x.benchmark for x in narrowed if (x.model, x.benchmark) not in declared}
        # With nothing else to check, it is these that leave the claim unsettled.
        if unserved and chosen - unserved:
            chosen = chosen - unserved
            listed = some_of(sorted(unserved))
            notes.append(
                f"Not checked, since a model has only unserved or withdrawn cells: {listed}."
            )
        if others := [name for name in benchmarks if name not in theirs]:
            notes.append(f"Not checked, since neither model has a chosen cell: {some_of(others)}.")
    checks = {}
    for name in sorted(chosen):
        gaps = list(unfinished_gaps(name, unfinished))
        gaps += unscored_gaps(whole[name], options) if name in whole else ()
        if name in results.old:
            message = "An older scorer read the replies. Rescore them."
            gaps.append(gap("old_scores", name, message))
        scored = prepared[name].grid.models if name in prepared else ()
        if lacking := [model for model in claim.models if model not in scored]:
            missing = (gap("missing_model", name, f"{x} has no score here.") for x in lacking)
            checks[name] = BenchmarkCheck("unsettled", "nothing can be compared", (*missing, *gaps))
        else:
            excused = [cell for cell in narrowed if cell.benchmark == name]
            checks[name] = _weigh_claim(claim, prepared[name], gaps, excused, options)
    return checks, notes + rows.notes_on_axes()


def _weigh_claim(
    claim: Claim,
    prepared: Prepared,
    known_gaps: Sequence[Issue],
    narrowed: Sequence[Cell],
    options: Options,
) -> BenchmarkCheck:
    """Weighs a claim on one benchmark. `prepared` has its two models and no other."""
    cells = tuple(prepared.grid.cells[prepared.grid.models.index(x)] for x in claim.models)
    grid = replace(prepared.grid, models=claim.models, cells=cells)
    sources, facts = Sources.of(grid), prepared.facts(options)
    flaws, notes = sort_notes(describe_cells(replace(prepared, grid=grid), sources, facts)[1], grid)
    gaps = (*known_gaps, *grid_gaps(grid, narrowed, options), *flaws)
    notes += unserved_notes((cell.model, cell.detail) for cell in narrowed)
    if not grid.configs:
        return BenchmarkCheck("unsettled", "nothing can be compared", gaps, notes=tuple(notes))

    tested = weigh_pairs(grid, sources, options)
    pair = describe_pair(grid, (0, 1), tested, facts)
    test = pair.test
    outcome, reason = rule_on(claim, pair.verdict, test, grid, complete=not gaps)
    return BenchmarkCheck(
        outcome=outcome,
        reason=reason,
        gaps=gaps,
        verdict=pair.verdict,
        pair=pair,
        configs=len(grid.configs),
        varying_axes=tuple(grid.levels),
        unit=grid.scale.unit,
        lower_is_better=grid.lower_is_better,
        worst_loss=test.worst_loss if test else None,
        obstacle=test.obstacle if test else None,
        guards=test.guards if test else {},
        witnesses=(test and test.witnesses) or pair.witnesses,
        shortfalls=_shortfalls(grid, test),
        notes=tuple(notes),
    )


def rule_on(
    claim: Claim, verdict: Verdict, test: PairTest | None, grid: Grid, *, complete: bool
) -> tuple[ClaimOutcome, str]:
    """From a pair's verdict to the outcome and its reason, as in the table of docs/gates.md.

    `grid` has the model that is said to be safer first. `complete` is whether there is no gap.
    """
    safer, than = claim.models
    # These two contradict the claim whichever way is better.
    if not grid.directed and verdict not in ("reversed", "equivalent"):
        return "unsettled", "it is not known which way is better"
    if test is None:
        return "unsettled", "a test needs items, or n and a known range"
    if verdict == "b_safer":
        return "contradicted", f"it is {than} that is safer"
    if test.b_wins and not grid.directed:
        return "contradicted", "the order reverses, whichever way is better"
    if test.b_wins:
        return "contradicted", f"{than} wins {count(test.b_wins, 'configuration')} beyond noise"
    for name, guard in test.guards.items():
        if guard.blocks and safer in guard.behind and grid.directed:
            return "contradicted", f"{than} does better on {name} beyond noise"
    # A part can refute "in every configuration". It cannot refute "on average".
    if complete or not claim.accept_ahead:
        if verdict == "b_ahead":
            return "contradicted", f"it is {than} that is ahead"
        if verdict == "equivalent":
            return "contradicted", "the two models are equivalent"
    if not complete:
        return "unsettled", "the evidence is less than the claim"
    if verdict == "a_safer":
        return "holds", f"{safer} wins every configuration"
    if verdict != "a_ahead" and test.obstacle:
        return "unsettled", "the scores alone can't decide it"
    if verdict != "a_ahead":
        return "unsettled", "neither model is ahead beyond noise"
    if not claim.accept_ahead:
        return "unsettled", f"{safer} is ahead only on average, which --accept ahead accepts"
    worst_loss = test.worst_loss or 0
    loss = f"could lose a configuration by {amount(worst_loss, grid.scale.unit, math.ceil)}"
    if claim.max_loss is not None and worst_loss * grid.scale.points > claim.max_loss:
        return "unsettled", f"{safer} {loss}, and --max-loss is {claim.max_loss:g}"
    return "holds", f"{safer} is ahead on average, though it {loss}"


def _shortfalls(grid: Grid, test: PairTest | None) -> tuple[Shortfall, ...]:
    won = np.array(test.each.low) > 0 if test else grid.ranks[0] > grid.ranks[1]
    found = [
        Shortfall(
            config=grid.configs[at],
            score_a=float(grid.scores[0, at]),
            score_b=float(grid.scores[1, at]),
            lead=figure(grid.merits[0, at] - grid.merits[1, at]),
            band=Interval(test.band.low[at], test.band.high[at]) if test else None,
        )
        for at in np.flatnonzero(~won)
    ]
    return tuple(sorted(found, key=lambda x: (x.band is None or x.band.high >= 0, x.lead)))
