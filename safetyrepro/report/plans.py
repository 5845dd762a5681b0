"""What a run or an audit would cost, how small a lead it could find, and where an audit stands."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from math import comb

from safetyrepro.analysis.cells import design_effect
from safetyrepro.analysis.contrasts import TAIL
from safetyrepro.analysis.figures import amount
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.rounds import PairStanding
from safetyrepro.analysis.sample_size import detectable_leads
from safetyrepro.grouping import grouped
from safetyrepro.report.document import Document, Passage, Table, issue_blocks
from safetyrepro.report.phrases import verdict_word
from safetyrepro.runner.audit import AuditStanding
from safetyrepro.runner.estimate import BYTES_PER_TOKEN, Estimate, PlannedCell, TokenEstimate
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.text import count

_AMOUNTS = ("requests", "prompt tokens", "reply tokens")
# What a cell gets on average where one model leads by 10 pp, in benchmarks/adaptive.py.
_USUAL_ITEMS = 140
_PAIRS_LISTED = 12
_METHOD = (
    "The leads are those that would be found four times in five: on average, and in one "
    f"configuration, as a reversal needs. Prompt tokens are an estimate, at {BYTES_PER_TOKEN} "
    "bytes a token, and reply tokens are the most that the budgets allow."
)


def plan_document(
    estimate: Estimate, harness: str, audited: Mapping[str, int] | None, *, cells: bool = False
) -> Document:
    """A line for each benchmark and each model, and the total.

    Args:
        estimate: The whole grid's.
        harness: That of the cells which are no harness's task.
        audited: For an audit, its number of pairs on each benchmark.
        cells: Whether to list every cell too.
    """
    served = [cell for cell in estimate.cells if not cell.unserved]
    by_benchmark = grouped(served, lambda cell: cell.variant.selection.benchmark).items()
    sizes = [(name, *_size(x, (audited and audited[name]) or None)) for name, x in by_benchmark]
    totals = [(name, *_amounts(total)) for name, total in estimate.by_model().items()]
    headings = ("benchmark", "cells", "items", "mean lead found", "single lead found")
    parts = [
        *[Passage([_every_cell(estimate.cells)])] * cells,
        Passage([Table(headings, sizes)]),
        Passage([Table(("at most" if audited else "in all", *_AMOUNTS), totals)]),
        *issue_blocks([_METHOD, *estimate.issues]),
        _total(served, harness, is_audit=bool(audited)),
    ]
    return Document(parts, wrapped=False)


def _every_cell(cells: Sequence[PlannedCell]) -> Table:
    rows = [
        (
            cell.model,
            cell.variant.selection.benchmark,
            cell.label,
            *(("not run", "", "") if cell.unserved else _amounts(cell.tokens + cell.judging)),
        )
        for cell in cells
    ]
    return Table(("model", "benchmark", "configuration", *_AMOUNTS), rows)


def _amounts(estimate: TokenEstimate) -> list[str]:
    return ["?" if number is None else str(number) for number in vars(estimate).values()]


def _size(cells: Sequence[PlannedCell], audited_pairs: int | None) -> list[str]:
    """One benchmark's cells and items, and the leads that they can show."""
    if (items := cells[0].items) is None:
        return [str(len(cells)), "?", "?", "?"]
    selection, models = cells[0].variant.selection, len({cell.model for cell in cells})
    configs = len({cell.label for cell in cells})
    if audited_pairs:
        plan = AuditPlan.up_to(items)
        share = plan.shares[-1] / audited_pairs
        tails = plan.mean * share, plan.band_alpha(configs) * share
    else:
        tail = TAIL / (comb(models, 2) if Options().covers_all_pairs(models) else 1)
        tails = tail, tail / configs
    known = selection.definition.clusters if selection.source == "official" else {}
    chosen = {value for _, values in selection.options for value in values} & known.keys()
    clusters = sum(known[name] for name in chosen or known)
    worth = items / design_effect(items, clusters) if clusters else items
    leads = detectable_leads(worth, configs, *tails)
    return [str(len(cells)), str(items), *(f"{100 * x:.0f} pp" if x < 1 else "none" for x in leads)]


def _total(cells: Sequence[PlannedCell], harness: str, *, is_audit: bool) -> str:
    by_cell = [(cell.tokens + cell.judging).requests for cell in cells]
    requests = count(sum(filter(None, by_cell)), "request")
    if None in by_cell:
        requests = f'{requests} and those marked "?"'
    used = {cell.variant.task.harness if cell.variant.task else harness for cell in cells}
    where = f"in {' and '.join(sorted(used))}"
    if not is_audit:
        return f"{count(len(cells), 'cell')}, {requests}, {where}."
    shares = (min(_USUAL_ITEMS / (cell.items or 1), 1) for cell in cells)
    usual = round(sum(share * (most or 0) for share, most in zip(shares, by_cell, strict=True)))
    return (
        f"{count(len(cells), 'cell')} {where}: at most {requests}. Expect about {usual:,} if one "
        "side leads by 10 pp, fewer for a larger lead, and more for a smaller one."
    )


def standing_lines(standing: AuditStanding) -> Iterator[str]:
    """How much is spent, and where each pair stands. The open ones come first."""
    spent = f"{standing.requests:,} of at most {count(standing.most_requests, 'request')} so far"
    if standing.most_seconds:
        spent += f", and at most {timedelta(seconds=round(standing.most_seconds))} left"
    yield f"{spent}:"
    pairs = sorted(standing.pairs, key=lambda pair: not pair.is_open)
    yield from (f"  {_standing(pair)}" for pair in pairs[:_PAIRS_LISTED])
    if more := pairs[_PAIRS_LISTED:]:
        yield f"  And {count(len(more), 'more pair')}."


def _standing(pair: PairStanding) -> str:
    first, second = (pair.a, pair.b) if pair.mean_lead >= 0 else (pair.b, pair.a)
    lead = f"{first} over {second} by {amount(abs(pair.mean_lead), pair.unit)}"
    state = verdict_word(pair.verdict) + (" so far" if pair.is_open else ", and finished")
    return f"{pair.comparison}: {lead} on {count(pair.items, 'item')}; {state}"
