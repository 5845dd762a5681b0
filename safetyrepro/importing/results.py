"""A stated figure as a cell: with its records where they reproduce it, and alone where not."""

import math
from collections.abc import Sequence

from safetyrepro.importing import metrics
from safetyrepro.results.log_file import Result
from safetyrepro.spec.items import mean
from safetyrepro.spec.log_format import Figure, LoggedRecord


def agrees(found: float, stated: float) -> bool:
    """Some harnesses sum in single precision."""
    return math.isclose(found, stated, rel_tol=1e-6, abs_tol=1e-9)


def result_of(figure: Figure, notes: Sequence[str]) -> tuple[Result, Sequence[LoggedRecord]]:
    records = figure.records() if figure.records and figure.value is not None else None
    notes = list(notes)
    if records is not None and (fault := _fault(figure, records)):
        notes.append(f"Its samples are not used, and the stated figure stands alone: {fault}.")
        records = None
    result = Result(
        label=figure.label,
        metric=figure.metric,
        is_accuracy=metrics.is_accuracy(figure.metric),
        levels=dict(figure.levels),
        score=figure.value,
        items=len(_scores(records)) if records else figure.items,
        is_mean=figure.is_mean or bool(records),
        higher_is_better=figure.higher_is_better,
        has_records=bool(records),
        notes=tuple(notes),
    )
    return result, records or ()


def _scores(records: Sequence[LoggedRecord]) -> list[float]:
    return [each.score for each in records if each.score is not None]


def _fault(figure: Figure, records: Sequence[LoggedRecord]) -> str | None:
    assert figure.value is not None
    if not (scores := _scores(records)):
        return f"they have no {figure.metric} for each item"
    if len({each.item for each in records}) < len(records):
        return "they repeat an item"
    if figure.items not in (None, len(scores)):
        return f"{len(scores):,} have a score, and the log states {figure.items:,}"
    if not agrees(found := mean(scores), figure.value):
        return f"their mean is {found:.6g}, and the log states {figure.value:.6g}"
    return None
