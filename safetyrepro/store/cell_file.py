"""One cell on disk: a Parquet file with a row for each record."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from safetyrepro.items import Status
from safetyrepro.response import Response
from safetyrepro.store.files import FORMAT_VERSION, DamagedFile, check_version, writing

_HEADER = b"safetyrepro"
_SCHEMA = pa.schema(
    {
        "item": pa.string(),
        "cluster": pa.string(),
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
    score: float


def write_cell(path: Path, records: Sequence[Record], header: Mapping[str, Any]) -> None:
    table = pa.Table.from_pylist([_row(record) for record in records], _SCHEMA)
    metadata = {_HEADER: json.dumps({"format_version": FORMAT_VERSION, **header})}
    with writing(path) as partial:
        pq.write_table(
            table.replace_schema_metadata(metadata),
            partial,
            compression="zstd",
            write_page_checksum=True,
        )


def read_cell(path: Path, columns: Sequence[str] | None = None) -> tuple[dict[str, Any], Any]:
    """The file's header, and the chosen columns as an Arrow table."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            header = json.loads((file.schema_arrow.metadata or {})[_HEADER])
            check_version(path, header["format_version"])
            return header, file.read(columns)
    except (OSError, pa.ArrowException, KeyError, UnicodeError, json.JSONDecodeError):
        raise DamagedFile(f"{path} is damaged. Run the study again to redo this cell.") from None


def read_responses(path: Path) -> dict[str, Response]:
    """By reply key."""
    return {
        row["reply_key"]: Response.from_dict(
            row
            | {
                "text": row["reply"],
                "too_long": row["status"] == "too_long",
                "settings": json.loads(row["settings"]),
            }
        )
        for row in read_cell(path)[1].to_pylist()
    }


def _row(record: Record) -> dict[str, Any]:
    response = record.response
    return {
        "item": record.item,
        "cluster": record.cluster,
        "reply_key": record.reply_key,
        "prompt_text": response.prompt_text,
        "reply": response.text,
        "candidates": record.candidates,
        "logprobs": response.logprobs,
        "cut_off": response.cut_off,
        "token_ids": response.token_ids,
        "settings": json.dumps(response.settings, sort_keys=True),
        "answer": record.answer,
        "status": record.status,
        "score": record.score,
    }
