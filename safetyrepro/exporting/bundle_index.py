"""What a bundle says beside its scores and card.

A log's or a harness's own words on a failure may name files or quote a reply, so none are kept.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from safetyrepro import bundle
from safetyrepro.analysis.wording import count
from safetyrepro.card.model import Card
from safetyrepro.card.privacy import public, public_values
from safetyrepro.card.unreported import PARTIAL_LOG
from safetyrepro.changes.dates import stated_date
from safetyrepro.claims import absent
from safetyrepro.comparison.results import Absent, Account, Comparison
from safetyrepro.comparison.stored import comparisons_of
from safetyrepro.opening import Results

_UNREAD = "`safetyrepro import` on the logs says which, and why."
_SKIPPED, _STOPPED = "skipped, because ", "it did not run"
_FAILED = "it failed, was stopped, or shares no item with the others"


def index_of(
    results: Results, notes: Sequence[str], card: Card, scores_sha256: str
) -> bundle.Index:
    comparisons, outdated = comparisons_of(results)
    caveats = (*_caveats(results), *notes, *outdated)
    return bundle.Index(
        scores_sha256=scores_sha256,
        card_digest=bundle.card_digest(card),
        date=stated_date(results),
        caveats=tuple(dict.fromkeys(_public_reason(each, results) for each in caveats)),
        unread=(_UNREAD,) * len(results.unread),
        absent=_lacking(absent.absent_cells(results), results),
        unserved=_lacking(absent.unserved_cells(results), results),
        comparisons=tuple(map(_without_text, comparisons)),
    )


def _caveats(results: Results) -> Iterator[str]:
    if results.unread:
        yield f"{count(len(results.unread), 'log')} could not be read in full. {_UNREAD}"
    yield from results.view.caveats if results.view else results.caveats


def _public_reason(text: str, results: Results) -> str:
    logs = results.view.imported if results.view else ()
    faults = {cell.run.partial for cell in logs if cell.run.partial}
    for fault in sorted(faults, key=len, reverse=True):
        text = text.replace(fault, PARTIAL_LOG)
    return public(text)


def _lacking(cells: Iterable[absent.Absent], results: Results) -> tuple[bundle.Lacking, ...]:
    return tuple(
        bundle.Lacking(
            model=public(cell.model),
            benchmark=public(cell.benchmark),
            config=public_values(cell.levels),
            reason=_public_reason(cell.reason, results),
        )
        for cell in cells
    )


def _without_text(found: Comparison | Absent) -> Comparison | Absent:
    """Diffs and disagreements stay as empty shells, since their number is a figure."""
    missing = _public_missing(found.missing)
    if isinstance(found, Absent):
        return replace(found, missing=missing)
    return replace(
        found,
        missing=missing,
        # A parser names its judge, which may be a folder.
        settings=tuple(replace(x, values=public_values(x.values)) for x in found.settings),
        accounts={name: _public_account(each) for name, each in found.accounts.items()},
        prompt_diffs=tuple(replace(each, item="", lines=()) for each in found.prompt_diffs),
        first_token_mismatch=None,
        disagreements=tuple(
            replace(each, item="", text="", answers={}) for each in found.disagreements
        ),
        stock_runs={name: replace(run, logs="") for name, run in found.stock_runs.items()},
    )


def _public_missing(reasons: Mapping[str, str]) -> dict[str, str]:
    return {
        harness: public(reason) if reason.startswith(_SKIPPED) else _FAILED
        for harness, reason in reasons.items()
    }


def _public_account(account: Account) -> Account:
    steps = (
        replace(step, why_not_isolated=_STOPPED)
        if (step.why_not_isolated or "").startswith(_STOPPED)
        else step
        for step in account.steps
    )
    return replace(account, steps=tuple(steps))
