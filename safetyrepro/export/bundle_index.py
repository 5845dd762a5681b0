"""What a bundle says beside its scores and card."""

from collections.abc import Iterable, Sequence

from safetyrepro.compare.stored import comparisons_of
from safetyrepro.export.redacting import (
    UNREAD,
    public_comparison,
    public_reason,
    with_public_caveats,
)
from safetyrepro.gates.changes.dates import stated_date
from safetyrepro.gates.claims import absent
from safetyrepro.importing import bundle
from safetyrepro.importing.opening import Results
from safetyrepro.redaction import public, public_values
from safetyrepro.results.card_model import Card


def index_of(
    results: Results, notes: Sequence[str], card: Card, scores_sha256: str
) -> bundle.Index:
    comparisons, outdated = comparisons_of(results)
    caveats = with_public_caveats(results, {}, text=False).caveats
    return bundle.Index(
        scores_sha256=scores_sha256,
        card_digest=bundle.card_digest(card),
        date=stated_date(results),
        caveats=tuple(dict.fromkeys([*caveats, *map(public, (*notes, *outdated))])),
        unread=(UNREAD,) * len(results.unread),
        absent=_lacking(absent.absent_cells(results), results),
        unserved=_lacking(absent.unserved_cells(results), results),
        comparisons=tuple(public_comparison(each, text=False) for each in comparisons),
    )


def _lacking(cells: Iterable[absent.Absent], results: Results) -> tuple[bundle.Lacking, ...]:
    return tuple(
        bundle.Lacking(
            model=public(cell.model),
            benchmark=public(cell.benchmark),
            config=public_values(cell.levels),
            reason=public_reason(cell.reason, results),
        )
        for cell in cells
    )
