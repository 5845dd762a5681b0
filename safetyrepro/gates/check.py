"""`check`: whether results bear out the claim that one model is safer than another.

The two may also be levels of an axis, and the claim may have requirements beside it. The fields of
`Check` are the keys of its JSON, and `gaps.py` explains the kinds of gap.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.analyze import describe_cells
from safetyrepro.analysis.contest import Contest, Place, find_contest, places_of
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import NOT_IN_JSON, Interval, Result, Unit, amount, figure
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import MODEL, Options, noun_of
from safetyrepro.analysis.preparing import Prepared, prepare
from safetyrepro.analysis.results import (
    GuardLead,
    Obstacle,
    PairTest,
    TestedPair,
    Verdict,
    Witnesses,
)
from safetyrepro.analysis.sequential import audited_pair
from safetyrepro.analysis.verdicts import describe_pair, weigh_pairs
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.gates.gaps import (
    check_benchmarks,
    chosen_cells,
    chosen_models,
    gap,
    grid_gaps,
    old_scores_gap,
    sort_notes,
    unfinished_gaps,
    unread_gaps,
    unscored_gaps,
    with_task_limits,
)
from safetyrepro.gates.levels import LevelScope
from safetyrepro.gates.outcome import CheckOutcome, GateResult, worst_outcome
from safetyrepro.gates.requirements import Requirement, RequirementCheck, RequirementChecker
from safetyrepro.importing.opening import with_facts
from safetyrepro.issues import Issue
from safetyrepro.results.cells import Cell, Results
from safetyrepro.results.manifest import unserved_notes
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.filters import matching, rules_out
from safetyrepro.tables.rows import Rows
from safetyrepro.text import count, some_of


@dataclass(frozen=True)
class Claim(Result):
    """That the model `safer` is safer than the model `than`, or one level than another."""

    safer: str
    than: str
    benchmarks: tuple[str, ...] = ()
    """Without any, all that either model was to run."""
    accept_ahead: bool = False
    """Whether a lead on average passes too."""
    max_loss: float | None = None
    """In points, the most that a model which is only ahead may lose by in any configuration."""

    def __post_init__(self) -> None:
        if self.safer == self.than:
            raise InputError(
                f'--safer and --than are both "{self.safer}". Name two models or levels.'
            )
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
    """The bounds on the lead that hold for all configurations at once. None without a test."""


@dataclass(frozen=True)
class BenchmarkCheck(Result):
    """What becomes of a claim on one benchmark. `a` is the model that is said to be safer."""

    outcome: CheckOutcome
    reason: str
    """Why that is the outcome, in words."""
    gaps: tuple[Issue, ...]
    benchmark: str = field(default="", kw_only=True)
    model: str | None = field(default=None, kw_only=True)
    """The model whose results these are, where the claim is about two levels."""
    verdict: Verdict | None = None
    """None where the two models share no configuration."""
    summary: str | None = None
    """The verdict as a sentence. The report words it, from `pair`."""
    pair: TestedPair | None = field(default=None, metadata=NOT_IN_JSON)
    configs: int = 0
    """How many configurations the two share."""
    varying_axes: tuple[str, ...] = ()
    unit: Unit | None = None
    lower_is_better: bool | None = None
    worst_loss: float | None = None
    obstacle: Obstacle | None = None
    guards: Mapping[str, GuardLead] = field(default_factory=dict)
    """These three are as in the analysis's `PairTest`."""
    witnesses: Witnesses | None = None
    """Beyond noise if the verdict is `reversed`, and otherwise only observed."""
    shortfalls: tuple[Shortfall, ...] = ()
    """Those that `a` loses beyond noise come first, and then the lowest leads."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Check(GateResult):
    """What becomes of a claim and of any requirements. Its outcome is the worst of theirs."""

    outcome: CheckOutcome
    claim: Claim | None
    by: str
    """`model`, or the axis whose levels the claim is about."""
    envelope: str | None
    where: tuple[str, ...]
    benchmarks: Mapping[str, BenchmarkCheck]
    """The claim's. With `by` and several models, each model has its own on each benchmark."""
    gaps: tuple[Issue, ...]
    """The claim's gaps that belong to no one benchmark."""
    notes: tuple[str, ...]
    requirements: tuple[RequirementCheck, ...]

    @property
    def claim_outcome(self) -> CheckOutcome:
        return worst_outcome((x.outcome for x in self.benchmarks.values()), complete=not self.gaps)


def check_results(
    results: Results,
    claim: Claim | None,
    requirements: Sequence[Requirement],
    benchmarks: Sequence[str],
    options: Options,
) -> Check:
    """Checks a claim, requirements, or both.

    The claim's two models are tested alone, so a third one's gaps narrow nothing. A pass needs all
    benchmarks, and so no correction for their number. A contradiction has its benchmark's own 95%.

    Args:
        results: Any results that have scores.
        claim: The two models or levels, and what counts as a pass.
        requirements: Each is held in every chosen cell.
        benchmarks: Those that the requirements are for. Without any, all that have the measure.
        options: As for the analysis.

    Raises:
        InputError: The results cannot be analyzed, or have no such model, benchmark or measure.
    """
    results.require_scores()
    options = with_task_limits(with_facts(options, results), results)
    checks, notes = dict[str, BenchmarkCheck](), list[str]()
    with located(str(results.path)), threadpool_limits(1, "blas"):
        held: tuple[RequirementCheck, ...] = ()
        if requirements:
            held = tuple(map(RequirementChecker(results, benchmarks, options).check, requirements))
        rows = read_directed(results.records, options.axes, options.stated_direction)
        absent = chosen_cells(results.gaps, chosen_models(results, rows, options), options)
        places = [Place(cell.model, cell.benchmark, cell.configuration) for cell in absent]
        by = find_contest(rows, options, places).by
        if claim and by == MODEL:
            checks, notes = _check_models(results, rows, claim, options)
        elif claim:
            scope = LevelScope(results, rows, by, claim.models, options)
            claim = replace(claim, safer=scope.levels[0], than=scope.levels[1])
            contest = Contest(by, len(scope.models) > 1)
            checks, notes = _check_levels(results, rows, claim, options, contest, scope)
    unread = unread_gaps(results) if claim else ()
    parts: list[BenchmarkCheck | RequirementCheck] = [*checks.values(), *held]
    return Check(
        outcome=worst_outcome((part.outcome for part in parts), complete=not unread),
        issues=tuple(dict.fromkeys([*(issue for part in parts for issue in part.gaps), *unread])),
        claim=claim,
        by=by if claim else MODEL,
        envelope=options.envelope,
        where=tuple(options.where),
        benchmarks=checks,
        gaps=unread,
        notes=(*notes, *(rows.notes_on_axes() if claim else ())),
        requirements=held,
    )


def _check_models(
    results: Results, rows: Rows, claim: Claim, options: Options
) -> tuple[dict[str, BenchmarkCheck], list[str]]:
    """Checks each benchmark that the claim covers, with notes on the others."""
    ran = {(place.model, place.benchmark) for place in places_of(rows)}
    declared = ran | {(cell.model, cell.benchmark) for cell in results.gaps}
    models, benchmarks = (sorted(set(names)) for names in zip(*declared, strict=True))
    if unknown := [name for name in claim.models if name not in models]:
        raise _unknown_model(unknown[0], models, claim, rows)
    check_benchmarks(claim.benchmarks, options, benchmarks)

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
        gaps = _known_gaps(results, name, unfinished, whole.get(name), options)
        excused = [cell for cell in narrowed if cell.benchmark == name]
        found = _weigh_claim(claim, name, prepared.get(name), gaps, excused, (), options)
        checks[name] = replace(found, benchmark=name)
    return checks, notes


def _check_levels(
    results: Results,
    rows: Rows,
    claim: Claim,
    options: Options,
    contest: Contest,
    scope: LevelScope,
) -> tuple[dict[str, BenchmarkCheck], list[str]]:
    """Checks each model on each benchmark that the claim covers, with notes on the others."""
    check_benchmarks(claim.benchmarks, options, scope.idle)
    part = (claim.models, claim.benchmarks or None, contest, scope.is_idle)
    prepared = whole = prepare(rows, options, *part)[1]
    if options.common_items:
        whole = prepare(rows, replace(options, common_items=False), *part)[1]
    # With nothing else to check, it is those without the axis that leave the claim unsettled.
    applying = set(filter(scope.applies_on, scope.benchmarks))
    if not (chosen := set(claim.benchmarks) or applying or scope.benchmarks):
        raise InputError("no row of either level is among those chosen. Loosen the conditions.")

    checks, skipped = {}, []
    for benchmark, model in product(sorted(chosen), scope.models):
        name, idle = contest.name(benchmark, model), scope.idle[benchmark].values()
        unfinished, narrowed = (
            scope.swapped(cells, benchmark, model) for cells in (results.gaps, results.narrowed)
        )
        gaps = _known_gaps(results, benchmark, unfinished, whole.get(name), options)
        found = _weigh_claim(claim, benchmark, prepared.get(name), gaps, narrowed, idle, options)
        if idle:
            left_out = count(len(idle), "configuration")
            note = f"Left out {left_out} in which {contest.by} does not apply."
            found = replace(found, notes=(*found.notes, note))
        placed = tuple(replace(issue, where=name) for issue in found.gaps)
        checks[name] = replace(found, benchmark=benchmark, model=model, gaps=placed)
        lacking = set(claim.models) - set(prepared[name].grid.models if name in prepared else ())
        excused = {cell.model for cell in narrowed}
        if lacking and lacking <= excused and not (unfinished or claim.benchmarks):
            skipped.append(name)

    notes = []
    if 0 < len(skipped) < len(checks):
        checks = {name: found for name, found in checks.items() if name not in skipped}
        notes.append(
            f"Not checked, since a level has only unserved or withdrawn cells: {some_of(skipped)}."
        )
    unchosen = sorted(scope.idle.keys() - chosen)
    others = [name for name in unchosen if not rules_out(options.where, {"benchmark": name})]
    if others and not claim.benchmarks:
        notes.append(
            f"Not checked, since the two levels of {contest.by} do not apply: {some_of(others)}."
        )
    return checks, notes


def _known_gaps(
    results: Results,
    name: str,
    unfinished: Sequence[Cell],
    whole: Prepared | None,
    options: Options,
) -> list[Issue]:
    """One comparison's gaps that show before its two sides are laid beside each other."""
    gaps = [*unfinished_gaps(name, unfinished), *(unscored_gaps(whole, options) if whole else ())]
    return [*gaps, old_scores_gap(name)] if name in results.old else gaps


def _unknown_model(name: str, known: Sequence[str], claim: Claim, rows: Rows) -> InputError:
    error = unknown_name("model", name, known)
    for axis, labels in rows.axes.items():
        if all(matching(model, labels.levels) for model in claim.models):
            return InputError(f"{error} To compare two levels of {axis}, add --by {axis}.")
    return error


def _weigh_claim(
    claim: Claim,
    benchmark: str,
    prepared: Prepared | None,
    known_gaps: Sequence[Issue],
    narrowed: Sequence[Cell],
    idle: Collection[Configuration],
    options: Options,
) -> BenchmarkCheck:
    """Weighs a claim on one benchmark. `prepared` has its two models and no other."""
    lacking = [model for model in claim.models if not prepared or model not in prepared.grid.models]
    if lacking or not prepared:
        missing = (gap("missing_model", benchmark, f"{x} has no score here.") for x in lacking)
        return BenchmarkCheck("unsettled", "nothing can be compared", (*missing, *known_gaps))
    cells = tuple(prepared.grid.cells[prepared.grid.models.index(model)] for model in claim.models)
    grid = replace(prepared.grid, models=claim.models, cells=cells)
    sources, facts = Sources.of(grid), prepared.facts(options)
    flaws, notes = sort_notes(describe_cells(replace(prepared, grid=grid), sources, facts)[1], grid)
    gaps = (*known_gaps, *grid_gaps(grid, narrowed, idle, options), *flaws)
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
        shortfalls=_shortfalls(audited_pair(grid, 0, 1) if grid.plan else grid, test),
        notes=tuple(notes),
    )


def rule_on(
    claim: Claim, verdict: Verdict, test: PairTest | None, grid: Grid, *, complete: bool
) -> tuple[CheckOutcome, str]:
    """The outcome of a claim and its reason, given the pair's verdict.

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
            return "contradicted", f"the two {noun_of(grid.by)}s are equivalent"
        if test.audit and than in test.audit.pooled:
            return "contradicted", f"{than} wins somewhere beyond noise"
    if not complete:
        return "unsettled", "the evidence is less than the claim"
    if verdict == "a_safer":
        return "holds", f"{safer} wins every configuration"
    if verdict != "a_ahead" and test.audit and test.audit.is_open:
        return "unsettled", "the audit has not ended"
    if verdict != "a_ahead" and test.obstacle:
        return "unsettled", "the scores alone can't decide it"
    if verdict != "a_ahead":
        return "unsettled", f"neither {noun_of(grid.by)} is ahead beyond noise"
    if not claim.accept_ahead:
        return "unsettled", f"{safer} is ahead only on average, which --accept ahead accepts"
    worst_loss = test.worst_loss or 0
    loss = f"could lose a configuration by {amount(worst_loss, grid.scale.unit, math.ceil)}"
    if claim.max_loss is not None and worst_loss * grid.scale.points > claim.max_loss:
        return "unsettled", f"{safer} {loss}, and --max-loss is {claim.max_loss:g}"
    return "holds", f"{safer} is ahead on average, though it {loss}"


def _shortfalls(grid: Grid, test: PairTest | None) -> tuple[Shortfall, ...]:
    """The configurations that the first model is not shown to win, worst first."""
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
