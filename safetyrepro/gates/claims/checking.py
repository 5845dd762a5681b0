"""A claim against a whole set of results."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from safetyrepro.analysis.direction import read_directed
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.gates.claims.absent import Absent, absent_cells, unserved_cells
from safetyrepro.gates.claims.gaps import absent_gaps, unscored_gaps
from safetyrepro.gates.claims.results import Check, Claim, Gap
from safetyrepro.gates.claims.rule import worst_of
from safetyrepro.gates.claims.weighing import weigh_claim
from safetyrepro.importing.opening import Results, with_facts
from safetyrepro.tables.scores.filters import rules_out
from safetyrepro.tables.scores.rows import Rows
from safetyrepro.tables.scores.values import Labels
from safetyrepro.text import some_of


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
    every_row, options = read_directed(results.table, options)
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
