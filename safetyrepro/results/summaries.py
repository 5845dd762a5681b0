"""What a card says of a cell's records, and the small file under `summaries/` that keeps it.

A summary is named after the checksum of its cell's file, so it is never out of date.
"""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from safetyrepro.files import DamagedFile
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public, public_values
from safetyrepro.results.card_model import AnsweredPart, Served, Value
from safetyrepro.results.cell_file import CellFile, ColumnCache, expected_of_request
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.spec.facts import Facts
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.spec.models import (
    AT_MOST,
    BLOCKED,
    DECLINED,
    FINGERPRINT,
    PROVIDER,
    REPLIED,
    REPORTED,
    THOUGHT,
    USAGE,
)
from safetyrepro.tables.columns import ANSWERED, LABELLED_BY, READ_BY, REQUEST_GUARDS

ANSWER_COLUMNS = ("score", "status", "cluster", "guard", "expected", "answer")

Answer = tuple[float, Hashable, str]
"""An answered record's score, its cluster, and its guard, which may be empty."""


_SERVER_SETTINGS = (
    REPORTED,
    REPLIED,
    BLOCKED,
    DECLINED,
    PROVIDER,
    FINGERPRINT,
    USAGE,
    THOUGHT,
    AT_MOST,
)
_VERSION = 1
"""Raise it whenever the same records would get another summary."""
_AS_JSON = ColumnCache(lambda column: json.dumps(column.to_pylist()).encode())
_AS_LIST: ColumnCache[list[Any]] = ColumnCache(lambda column: column.to_pylist())


class RecordsSummary(Facts):
    """All that a card says of a stored cell and that takes its records to work out."""

    score: float | None
    """None if no item has a score."""
    n: int
    independent_items: float | None
    answered: AnsweredPart
    unanswered: dict[str, int]
    guards: dict[str, AnsweredPart]
    settings: dict[str, Value | list[Value]]
    blocked: int
    read_by: dict[str, int] = Field(default_factory=dict)
    labels: dict[str, int] = Field(default_factory=dict)
    records_sha256: str
    served: Served | None
    """What a server said of its model in these replies."""


def summarize(file: CellFile) -> RecordsSummary:
    """Works a cell's summary out from its records."""
    header, table = file.header, file.table()
    used = {name: header.get(name) for name in ("backend", "adapter_version")}
    if all("log" in origin for origin in header["origins"]):
        # An import notes today's adapter, and a backend that it can't tell as unknown.
        used = {"backend": None if header["backend"] == "unknown" else header["backend"]}
    texts = Counter(_AS_LIST.get(table, "settings"))
    replies = list(map(json.loads, texts))
    asked = ({k: v for k, v in reply.items() if k not in _SERVER_SETTINGS} for reply in replies)
    columns = answer_columns(table)
    logprob = header["variant"]["scoring"] == "logprob"
    scored = [at for at, score in enumerate(columns["score"]) if score is not None]
    scores, clusters = ([columns[name][at] for at in scored] for name in ("score", "cluster"))
    return RecordsSummary(
        score=AGGREGATES[header["aggregate"]](scores) if scores else None,
        n=len(scores),
        independent_items=independent_items(clusters) if scores else None,
        **answer_facts(columns, header["aggregate"], logprob=logprob),
        settings=settings_in_force([used, *asked]),
        blocked=sum(n for one, n in zip(replies, texts.values(), strict=True) if BLOCKED in one),
        read_by=_tally(table, READ_BY),
        labels=_tally(table, LABELLED_BY),
        records_sha256=records_sha256(table),
        served=_served(header["served"], replies, texts.values()) if "served" in header else None,
    )


def stored_summary(folder: Path, file: CellFile) -> RecordsSummary | None:
    """The summary that a results folder keeps of one of its cells, if it has one that is whole."""
    with suppress(DamagedFile):
        return read_checked_json(_path(folder, file), RecordsSummary.model_validate, "")
    return None


def store_summary(folder: Path, file: CellFile, summary: RecordsSummary) -> None:
    write_checked_json(_path(folder, file), summary.model_dump(), durable=False)


def _tally(table: Any, name: str) -> dict[str, int]:
    values = table[name].drop_null().to_pylist() if name in table.column_names else ()
    return dict(sorted(Counter(map(public, values)).items()))


def _path(folder: Path, file: CellFile) -> Path:
    return folder / "summaries" / f"{file.checksum[:32]}.v{_VERSION}.json"


def _served(
    declared: Mapping[str, Any], replies: Sequence[Mapping[str, Any]], times: Iterable[int]
) -> Served:
    """What a server said, from each distinct reply's settings and how many replies have them."""

    def said(name: str) -> list[str]:
        return sorted({public(facts[name]) for facts in (declared, *replies) if facts.get(name)})

    usage: Counter[str] = Counter()
    for reply, number in zip(replies, times, strict=True):
        usage.update({kind: number * tokens for kind, tokens in reply.get(USAGE, {}).items()})
    dates = said(REPLIED)
    return Served(
        reported=said(REPORTED),
        first_reply=min(dates, default=None),
        last_reply=max(dates, default=None),
        providers=said(PROVIDER),
        fingerprints=said(FINGERPRINT),
        usage=dict(sorted(usage.items())),
    )


def served_in_all(cells: Sequence[Served]) -> Served:
    """A served model as a card has it, from what each of its cells has."""
    dates = [date for cell in cells for date in (cell.first_reply, cell.last_reply) if date]
    # Cells that differ only in their judge have the same replies.
    distinct = {cell.model_dump_json(): cell for cell in cells}.values()
    return Served(
        first_reply=min(dates, default=None),
        last_reply=max(dates, default=None),
        usage=dict(sorted(sum((Counter(cell.usage) for cell in distinct), Counter()).items())),
        **{
            name: sorted({value for cell in cells for value in getattr(cell, name)})
            for name in ("reported", "providers", "fingerprints")
        },
    )


def answer_columns(table: Any) -> dict[str, list[Any]]:
    """Those columns of an Arrow table of records that `answer_facts` reads."""
    return {
        name: _AS_LIST.get(table, name) for name in ANSWER_COLUMNS if name in table.column_names
    }


def records_sha256(table: Any) -> str:
    """A hash of an Arrow table's values, the same for equal records whenever they were stored."""
    found = hashlib.sha256()
    for name in sorted(table.column_names):
        found.update(name.encode())
        if name != "token_ids":
            found.update(_AS_JSON.get(table, name))
            continue
        # They are most of a cell, and as Python's numbers they would take most of the time.
        column = table[name].combine_chunks()
        while pa.types.is_list(column.type):
            found.update(_little_endian(pc.list_value_length(column)))
            column = column.flatten()
        found.update(_little_endian(column))
    return found.hexdigest()


def independent_items(clusters: Sequence[Hashable]) -> float:
    """The effective number of items, (Σ size)² / Σ size² over their clusters."""
    sizes = Counter(clusters).values()
    return round(sum(sizes) ** 2 / sum(size**2 for size in sizes), 6)


def answer_facts(
    columns: Mapping[str, Sequence[Any]], aggregate: str, *, logprob: bool
) -> dict[str, Any]:
    """A cell's `answered`, `unanswered` and `guards`, from those `ANSWER_COLUMNS` that it has."""
    blank = [None] * len(columns["score"])
    answered, unanswered = [], Counter[str]()
    rows = zip(*(columns.get(name, blank) for name in ANSWER_COLUMNS), strict=True)
    for at, (score, status, cluster, guard, expected, answer) in enumerate(rows):
        if status and status.lower() != ANSWERED:
            unanswered[public(status.lower())] += 1
        elif score is not None:
            if expected is None:
                expected = expected_of_request(answer, score)
            answered.append((score, cluster or at, guard or REQUEST_GUARDS.get(expected, "")))
    whole, guards = answered_parts(answered, aggregate, logprob=logprob)
    return {"answered": whole, "unanswered": dict(sorted(unanswered.items())), "guards": guards}


def answered_parts(
    records: Sequence[Answer], aggregate: str, *, logprob: bool
) -> tuple[AnsweredPart, dict[str, AnsweredPart]]:
    """The score of all these answered records, and that of each guard's."""

    def part(answers: Sequence[Answer]) -> AnsweredPart:
        if not answers:
            return AnsweredPart(score=None, n=0)
        scores, clusters, _ = zip(*answers, strict=True)
        score = AGGREGATES[aggregate](scores)
        return AnsweredPart(
            score=score, n=len(answers), independent_items=independent_items(clusters)
        )

    guarded = sorted(grouped(records, lambda record: record[2]).items())
    return part(records), {guard_name(x, logprob=logprob): part(some) for x, some in guarded if x}


def guard_name(name: str, *, logprob: bool) -> str:
    """A guard's name on a scoring path. Log-probabilities show a leaning, and no rate."""
    leans = logprob and name in REQUEST_GUARDS.values()
    return name.removesuffix("rate") + "leaning" if leans else name


def values_sha256(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=list).encode()).hexdigest()


def finite_metrics(metrics: Mapping[str, float | None]) -> dict[str, float | None]:
    """The figures, with None in place of what JSON can't hold."""
    return {k: v if v is not None and math.isfinite(v) else None for k, v in metrics.items()}


def same_figure(one: float | None, other: float | None, margin: float = 0) -> bool:
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, abs_tol=margin)


def settings_in_force(of_records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The records' settings. One on which they differ has a list of its values."""
    seen: dict[str, list[object]] = defaultdict(list)
    for settings in of_records:
        for name, value in settings.items():
            simple = isinstance(value, int | str) or (
                isinstance(value, float) and math.isfinite(value)
            )
            plain = value if simple else json.dumps(value)
            if value is not None and plain not in seen[name]:
                seen[name].append(plain)
    return public_values({name: v[0] if len(v) == 1 else v for name, v in sorted(seen.items())})


def _little_endian(numbers: Any) -> bytes:
    return bytes(numbers.fill_null(-1).to_numpy().astype("<i4").tobytes())
