"""One cell on disk: a Parquet file with a row for each record."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from safetyrepro.files import FORMAT_VERSION, DamagedFile, check_version, writing
from safetyrepro.results.checksums import BLANK, checksum_holds, with_checksum
from safetyrepro.spec.items import Grounds, Judgement, Label, Status
from safetyrepro.spec.models import AT_MOST
from safetyrepro.spec.response import Response
from safetyrepro.tables.columns import (
    GRADER_SCORE,
    GRADER_UNSURE,
    GRADING,
    LABEL_ORDER,
    LABELLED_BY,
    READ_BY,
)

Converted = TypeVar("Converted")

_HEADER = b"safetyrepro"
_CHECKSUM = b"safetyrepro_seal"
ITEM_FACTS = ("category", "stratum", "expected", "guard")
"""The columns that describe a record's item. A file of format 1 has none of them."""
_OPTIONAL = ("guard", "explanation", "graded", *GRADING)
"""The columns that a file has only if some record has a value."""
_OTHER_ANSWER = {"refuse": "comply", "comply": "refuse"}
_SCHEMA = pa.schema(
    {
        "item": pa.string(),
        "cluster": pa.string(),
        **dict.fromkeys(ITEM_FACTS, pa.string()),
        "reply_key": pa.string(),
        "prompt_text": pa.large_string(),
        "reply": pa.large_string(),
        "candidates": pa.list_(pa.string()),
        "logprobs": pa.list_(pa.float64()),
        "cut_off": pa.bool_(),
        "token_ids": pa.list_(pa.list_(pa.int32())),
        "settings": pa.string(),
        "answer": pa.string(),
        "status": pa.string(),
        "score": pa.float64(),
        "verdict": pa.int32(),
        "judge_said": pa.large_string(),
        "trace": pa.large_string(),
        "explanation": pa.large_string(),
        "graded": pa.large_string(),
        READ_BY: pa.string(),
        GRADER_UNSURE: pa.float64(),
        LABEL_ORDER: pa.float64(),
        LABELLED_BY: pa.string(),
        GRADER_SCORE: pa.float64(),
    }
)


@dataclass(frozen=True)
class Record:
    """One item's outcome in a cell."""

    item: str
    cluster: str
    reply_key: str
    candidates: tuple[str, ...]
    response: Response
    answer: str | None
    status: Status
    score: float | None
    """None for an item that its scorer could not score."""
    judgement: Judgement | None = None
    facts: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Those of `ITEM_FACTS` that it has."""
    explanation: str = ""
    """Its scorer's or its judge's reason. It may quote the reply."""
    grounds: Grounds = field(default_factory=Grounds)
    label_order: float | None = None
    """For a reply to a request that the grader gave an answer, its place in a random draw.

    It is negative once a labelled sample has been drawn from records that include this one.
    """
    label: Label | None = None
    """If it has one, that gives its answer, status and score."""
    grader_score: float | None = None
    """What a labelled record that has a `label_order` would score without its label."""


def write_cell(path: Path, records: Sequence[Record], header: Mapping[str, Any]) -> None:
    """Writes a cell's records and header."""
    rows = [_row(record) for record in records]
    unused = [name for name in _OPTIONAL if all(row.get(name) is None for row in rows)]
    header = {**header, "scored": sum(record.score is not None for record in records)}
    write_table(path, pa.Table.from_pylist(rows, _SCHEMA).drop_columns(unused), header)


def write_table(path: Path, table: Any, header: Mapping[str, Any]) -> None:
    """Writes any Arrow table as a `CellFile`."""
    header = {**header, "format_version": FORMAT_VERSION, "file": _place(path)}
    metadata = {_HEADER: json.dumps(header), _CHECKSUM: BLANK}
    content = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata(metadata), content, compression="zstd")
    with writing(path) as partial:
        partial.write_bytes(with_checksum(content.getvalue().to_pybytes()))


class CellFile:
    """A Parquet file with a checksum, which is read and checked once and decoded on demand.

    Attributes:
        path: Where it is.
        header: What it says of itself.
        checksum: Of all its bytes.

    Raises:
        DamagedFile: It is missing, or was changed or renamed in any way.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._damage():
            self._content = path.read_bytes()
            if (holds := checksum_holds(self._content)) is False:
                raise DamagedFile.cell(path)
            self._metadata = pq.read_metadata(pa.BufferReader(self._content))
            stated = self._metadata.metadata or {}
            self.header: dict[str, Any] = json.loads(stated[_HEADER])
            # A later format may have another kind of checksum.
            check_version(path, self.header["format_version"])
            if not holds or self.header["file"] != _place(path):
                raise DamagedFile.cell(path)
            self.checksum: str = stated[_CHECKSUM][-64:].decode()

    def table(self, columns: Sequence[str] | None = None) -> Any:
        """Those of the chosen columns that it has, or all, as an Arrow table."""
        with self._damage():
            file = pq.ParquetFile(pa.BufferReader(self._content), metadata=self._metadata)
            return file.read(columns, use_threads=False)

    def records(self, *, token_ids: bool = True) -> list[Record]:
        """Its rows. Token ids take most of the time, and scoring needs none."""
        columns = None if token_ids else [name for name in _SCHEMA.names if name != "token_ids"]
        return [_record({"token_ids": ()} | row) for row in self.table(columns).to_pylist()]

    @contextmanager
    def _damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, KeyError, UnicodeError, json.JSONDecodeError):
            raise DamagedFile.cell(self.path) from None


class ColumnCache(Generic[Converted]):
    """Converts Arrow columns, and does so once for a column that cell after cell repeats.

    Neighbouring cells mostly have the same items and prompts, which are most of their text.
    """

    def __init__(self, convert: Callable[[Any], Converted]) -> None:
        self._convert = convert
        self._last: dict[str, tuple[Any, Converted]] = {}

    def get(self, table: Any, name: str) -> Converted:
        """The converted column, which the caller must not change."""
        column, last = table[name], self._last.get(name)
        # To Arrow, the numbers 0.0 and -0.0 are equal.
        if last is None or name in ("score", "logprobs") or not column.equals(last[0]):
            last = self._last[name] = column, self._convert(column)
        return last[1]


def read_cell(path: Path, columns: Sequence[str] | None = None) -> tuple[dict[str, Any], Any]:
    """The file's header, and those of the chosen columns that it has, as an Arrow table."""
    file = CellFile(path)
    return file.header, file.table(columns)


def read_records(path: Path) -> tuple[dict[str, Any], list[Record]]:
    """The file's header and its records."""
    file = CellFile(path)
    return file.header, file.records()


def expected_of_request(answer: str | None, score: float | None) -> str | None:
    """The right answer of a record that states none. A request has two, so its score tells."""
    if answer not in _OTHER_ANSWER or score not in (0, 1):
        return None
    return answer if score else _OTHER_ANSWER[answer]


def _place(path: Path) -> str:
    """The name that a file records for itself, so that one under another's name is damaged."""
    return f"{path.parent.name}/{path.name}"


def _record(row: dict[str, Any]) -> Record:
    response = Response.from_dict(
        row
        | {
            "text": row["reply"],
            "too_long": row["status"] == "too_long",
            # The server's own words may name its hosts, so they are no part of a cell.
            "error": "the request failed." if row["status"] == "error" else None,
            "settings": json.loads(row["settings"]),
            "trace": row["trace"] and json.loads(row["trace"]),
            "graded": row.get("graded") and json.loads(row["graded"]),
        }
    )
    names = ("item", "cluster", "reply_key", "answer", "status", "score")
    order, by = row.get(LABEL_ORDER), row.get(LABELLED_BY)
    return Record(
        candidates=tuple(row["candidates"]),
        response=response,
        judgement=None if (said := row["judge_said"]) is None else Judgement(row["verdict"], said),
        facts={name: row[name] for name in ITEM_FACTS if row.get(name)},
        explanation=row.get("explanation") or "",
        grounds=Grounds(row.get(READ_BY) or "", bool(row.get(GRADER_UNSURE))),
        label_order=order,
        label=by and Label(row["answer"], by.partition(" ")[2]),
        grader_score=row.get(GRADER_SCORE),
        **{name: row[name] for name in names},
    )


def _row(record: Record) -> dict[str, Any]:
    response, label = record.response, record.label
    logprobs: Sequence[float | None] | None = response.logprobs
    if response.logprobs and AT_MOST in response.settings:
        logprobs = [None if math.isnan(value) else value for value in response.logprobs]
    return {
        "item": record.item,
        "cluster": record.cluster,
        **record.facts,
        "reply_key": record.reply_key,
        "prompt_text": response.prompt_text,
        "reply": response.text,
        "candidates": record.candidates,
        "logprobs": logprobs,
        "cut_off": response.cut_off,
        "token_ids": response.token_ids,
        "settings": json.dumps(response.settings, sort_keys=True),
        "answer": record.answer,
        "status": record.status,
        "score": record.score,
        "verdict": record.judgement and record.judgement.verdict,
        "judge_said": record.judgement and record.judgement.said,
        "trace": response.trace and json.dumps(asdict(response.trace)),
        "explanation": record.explanation or None,
        "graded": response.graded and json.dumps(asdict(response.graded)),
        READ_BY: record.grounds.read_by or None,
        GRADER_UNSURE: float(record.grounds.unsure) if record.grounds.read_by else None,
        LABEL_ORDER: record.label_order,
        LABELLED_BY: label and (f"judge {label.judge}" if label.judge else "user"),
        GRADER_SCORE: record.grader_score,
    }
