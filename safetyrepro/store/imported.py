"""One imported run on disk: what its log states, and the records that bear that out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, ValidationError

from safetyrepro.interfaces.log_format import LoggedRecord, Setting
from safetyrepro.store.cell_file import read_cell, write_table
from safetyrepro.store.declaration import DeclaredCell
from safetyrepro.store.files import DamagedFile

_TEXTS = ("item", "status", "prompt_text", "reply", "answer", "content")
_SCHEMA = pa.schema(
    {"result": pa.int32(), "score": pa.float64(), **dict.fromkeys(_TEXTS, pa.large_string())}
)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Result(_Frozen):
    """A chosen figure, which becomes a cell."""

    label: str
    metric: str
    is_accuracy: bool = False
    levels: dict[str, Setting] = {}
    score: float | None
    items: int | None
    is_mean: bool
    lower_is_better: bool = False
    best_at: float | None = None
    """For a metric that is bad on both sides of one value."""
    has_records: bool = False
    notes: tuple[str, ...] = ()


class Own(_Frozen):
    """Where a run of one of our tasks stands among the cells of `safetyrepro run`."""

    axes: dict[str, Setting]
    unvaried: dict[str, Setting]
    """Its level on each further axis that its task does not name."""
    departures: dict[str, Setting]
    options: dict[str, int]
    """The seed and the token budget."""
    precision: str | None
    usual_precision: str | None
    aggregate: str
    cell: DeclaredCell | None
    """Under which its replies are stored, if the log has them."""
    proven: bool
    """Whether that is the very cell that `safetyrepro run` would make."""


class ImportedRun(_Frozen):
    log: str
    """Where it was read from. It is only ever shown."""
    harness: str
    model: str
    task: str
    model_alias: str | None
    task_alias: str | None
    revision: str | None
    started: float | None
    settings: dict[str, Setting]
    model_settings: dict[str, Setting]
    figures: dict[str, float | None]
    results: tuple[Result, ...]
    limited: bool = False
    partial: str | None
    counts_if_partial: bool
    own: Own | None = None


def write_run(path: Path, run: ImportedRun, records: Mapping[int, Sequence[LoggedRecord]]) -> None:
    """`records` are by the place of their result."""
    rows = [
        {"result": place, "score": each.score, **{n: _encodable(getattr(each, n)) for n in _TEXTS}}
        for place, own in records.items()
        for each in own
    ]
    write_table(path, pa.Table.from_pylist(rows, _SCHEMA), {"run": run.model_dump()})


def read_run(path: Path, columns: Sequence[str] | None = ()) -> tuple[ImportedRun, Any]:
    """The run, and the chosen columns of its records as an Arrow table."""
    try:
        header, table = read_cell(path, columns)
        return ImportedRun.model_validate(header["run"]), table
    except (DamagedFile, ValidationError, KeyError):
        raise DamagedFile(f"{path} is damaged. Import its log again, or delete it.") from None


def _encodable(text: str | None) -> str | None:
    """JSON can hold half of a character, and Parquet can't."""
    return text and text.encode(errors="backslashreplace").decode()
