"""A claim against a whole set of results."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.analyze import describe_cells
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval, Scale, amount, figure
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import Prepared, prepare
from safetyrepro.analysis.results import PairTest, Verdict
from safetyrepro.analysis.verdicts import describe_pair, weigh_pairs
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.gates.claims.absent import Absent, absent_cells, unserved_cells
from safetyrepro.gates.gaps import (
    BenchmarkCheck,
    Check,
    Claim,
    ClaimOutcome,
    Gap,
    Shortfall,
    absent_gaps,
    grid_gaps,
    sort_notes,
    unscored_gaps,
)
from safetyrepro.importing.opening import with_facts
from safetyrepro.results.cells import Results
from safetyrepro.results.manifest import unserved_notes
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.filters import rules_out
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Labels
from safetyrepro.text import count, some_of

# MERGED From a pair's verdict to the claim's outcome. The table in docs/gates.md states the same.


def rule_on(
    claim: Claim, verdict: Verdict, test: PairTest | None, grid: Grid, *, complete: bool
) -> tuple[ClaimOutcome, str]:
    """The outcome, and the reason for it. `grid` has the model that is said to be safer first."""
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
    if verdict == "a_ahead":
        return _rule_on_a_lead(claim, test.worst_loss or 0, grid.scale)
    if test.obstacle:
        return "unsettled", "the scores alone can't decide it"
    return "unsettled", "neither model is ahead beyond noise"


def _rule_on_a_lead(claim: Claim, worst_loss: float, scale: Scale) -> tuple[ClaimOutcome, str]:
    if not claim.accept_ahead:
        return "unsettled", f"{claim.safer} is ahead only on average, which --accept ahead accepts"
    loss = f"could lose a configuration by {amount(worst_loss, scale.unit, math.ceil)}"
    if claim.max_loss is not None and worst_loss * scale.points > claim.max_loss:
        return "unsettled", f"{claim.safer} {loss}, and --max-loss is {claim.max_loss:g}"
    return "holds", f"{claim.safer} is ahead on average, though it {loss}"


def worst_of(outcomes: Collection[ClaimOutcome], *, complete: bool) -> ClaimOutcome:
    if "contradicted" in outcomes:
        return "contradicted"
    return "holds" if complete and set(outcomes) == {"holds"} else "unsettled"


# MERGED A claim on one benchmark: the pair's verdict, its witnesses, and the outcome.


_PAIR = (0, 1)


def weigh_claim(
    claim: Claim,
    prepared: Prepared | None,
    known_gaps: Sequence[Gap],
    unserved: Sequence[Absent],
    options: Options,
) -> BenchmarkCheck:
    """`prepared` has no model but the claim's, and is None if neither has a row."""
    scored = prepared.grid.models if prepared else ()
    if prepared is None or len(scored) < len(claim.models):
        lacking = [model for model in claim.models if model not in scored]
        missing = (Gap("missing_model", f"{model} has no score here.") for model in lacking)
        return BenchmarkCheck("unsettled", "nothing can be compared", (*missing, *known_gaps))

    grid = _claimant_first(prepared.grid, claim)
    sources, facts = Sources.of(grid), prepared.facts(options)
    flaws, notes = sort_notes(describe_cells(replace(prepared, grid=grid), sources, facts)[1], grid)
    gaps = (*known_gaps, *grid_gaps(grid, unserved, options), *flaws)
    notes += unserved_notes((each.model, each.reason) for each in unserved)
    if not grid.configs:
        return BenchmarkCheck("unsettled", "nothing can be compared", gaps, notes=tuple(notes))

    tested = weigh_pairs(grid, sources, options)
    pair = describe_pair(grid, _PAIR, tested, facts)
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


def _claimant_first(grid: Grid, claim: Claim) -> Grid:
    cells = tuple(grid.cells[grid.models.index(model)] for model in claim.models)
    return replace(grid, models=claim.models, cells=cells)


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


def check_claim(results: Results, claim: Claim, options: Options) -> Check:
    """The two models are weighed alone, so that a third one's gaps narrow nothing.

    Raises:
        InputError: The results cannot be analyzed, or know no such model or benchmark.
    """
    if claim.safer == claim.than:
        raise InputError(f'--safer and --than are both "{claim.safer}". Name two models.')
    with located(str(results.path)), threadpool_limits(1, "blas"):
        return _check(results, claim, with_facts(options))


def _check(results: Results, claim: Claim, options: Options) -> Check:
    every_row = read_directed(results.table, options.axes, options.stated_direction)
    absent = absent_cells(results)
    models = _names(every_row.model, [each.model for each in absent])
    benchmarks = _names(every_row.benchmark, [each.benchmark for each in absent])
    _require("model", claim.models, models)
    _require("benchmark", claim.benchmarks, benchmarks)
    options.check_benchmarks(benchmarks)

    scope = (claim.models, claim.benchmarks or None)
    prepared = prepare(every_row, options, *scope)[1]
    # Keeping the common items also drops the cells that have no score, which are still gaps.
    whole = prepared
    if options.common_items:
        whole = prepare(every_row, replace(options, common_items=False), *scope)[1]
    absent = [each for each in absent if each.model in claim.models and each.is_chosen(options)]
    theirs = {each.benchmark for each in absent} | _benchmarks_of(every_row, claim, options)
    if not (chosen := sorted(set(claim.benchmarks) or theirs)):
        raise InputError("no row of either model is among those chosen. Loosen the conditions.")

    unserved = [
        e for e in unserved_cells(results) if e.model in claim.models and e.is_chosen(options)
    ]
    beyond = [] if claim.benchmarks else _wholly_unserved(results, unserved)
    # With nothing else to check, it is these that leave the claim unsettled.
    beyond = beyond if set(chosen) - set(beyond) else []
    checks = {}
    for name in (each for each in chosen if each not in beyond):
        gaps = list(absent_gaps([each for each in absent if each.benchmark == name]))
        gaps += unscored_gaps(whole[name], options) if name in whole else ()
        if name in results.old:
            gaps.append(Gap("old_scores", "An older scorer read the replies. Rescore the folder."))
        checks[name] = weigh_claim(
            claim, prepared.get(name), gaps, [e for e in unserved if e.benchmark == name], options
        )
    unread = tuple(
        Gap("unread_logs", f"A log that may be of these models was not read. {each}")
        for each in results.unread
    )
    notes = (
        [f"Not checked, since a model has only unserved or withdrawn cells: {some_of(beyond)}."]
        if beyond
        else []
    )
    if not claim.benchmarks and (others := [name for name in benchmarks if name not in theirs]):
        notes.append(f"Not checked, since neither model has a chosen cell: {some_of(others)}.")
    notes += every_row.notes_on_axes()
    outcome = worst_of([each.outcome for each in checks.values()], complete=not unread)
    where = tuple(options.where)
    return Check(outcome, claim, options.envelope, where, checks, unread, tuple(notes))


def _wholly_unserved(results: Results, unserved: Sequence[Absent]) -> list[str]:
    """The benchmarks of which one of the models can run nothing."""
    if not unserved:
        return []
    served = set(zip(results.table["model"], results.table["benchmark"], strict=True))
    served |= {(cell.model, cell.benchmark) for cell in absent_cells(results)}
    return sorted({e.benchmark for e in unserved if (e.model, e.benchmark) not in served})


def _benchmarks_of(every_row: Rows, claim: Claim, options: Options) -> set[str]:
    """Those that either model ran, even if the envelope or an axis's level leaves none of it."""
    own = every_row.benchmark.codes[every_row.model.where(claim.models.__contains__)]
    names = {str(every_row.benchmark.levels[code]) for code in set(own.tolist())}
    return {name for name in names if not rules_out(options.where, {"benchmark": name})}


def _names(labels: Labels, others: Collection[str]) -> list[str]:
    return sorted({*map(str, labels.levels), *others})


def _require(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)
