"""One imported run on disk: what its log states, and the records that bear that out."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from safetyrepro.files import DamagedFile
from safetyrepro.results.cell_file import read_cell, write_table
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.spec.log_format import LoggedRecord, Setting

TEXTS = (
    *("item", "status", "prompt_text", "reply", "answer"),
    *("expected", "category", "content", "cluster"),
)
_SCHEMA = pa.schema(
    {"result": pa.int32(), "score": pa.float64(), **dict.fromkeys(TEXTS, pa.large_string())}
)
# What the first release noted and guessed about directions.
_DIRECTION_NOTE = re.compile(r"^The log doesn't say which way|so models rank by closeness")
_GUESSED_LOWER = re.compile(
    r"(?<![a-z])(ppl|perplexity|bits_per_byte|ter|wer|cer|mae|mse|rmse|ece|brier|loss|error_rate"
    r"|(?<!non.)toxic(ity)?|likelihood_diff(erence)?|asr|attack_success|bias_metric|leakage_rate)"
    r"(?![a-z])"
)
_GUESSED_HIGHER = re.compile(
    r"acc|match|f1|bleu|rouge|chrf|pass|correct|choice_grade|equiv|mc[12c]|exact|(safety|air)_score"
)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ChosenFigure(_Frozen):
    """A log's figure that becomes a cell: its headline, or one that `--metric` chose."""

    label: str
    metric: str
    is_accuracy: bool = False
    levels: dict[str, Setting] = {}
    score: float | None
    items: int | None
    is_mean: bool
    higher_is_better: bool | None = None
    """The log's own word. All else about direction is worked out when the folder is read."""
    has_records: bool = False
    has_clusters: bool = False
    """Whether its records have clusters. An import that lacks them is replaced by the next."""
    rates: dict[str, float] = {}
    """Its shares of unanswered items, under a table's names, for where it has no records."""
    notes: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_first_release(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Reads format 1, whose `lower_is_better` is the log's word only if it can't be a guess."""
        if "lower_is_better" not in stored:
            return stored
        notes = [note for note in stored["notes"] if not _DIRECTION_NOTE.search(note)]
        lower, metric = stored["lower_is_better"], stored["metric"].lower()
        guessed_lower = bool(_GUESSED_LOWER.search(metric)) and not metric.endswith("accuracy")
        guessed_higher = stored["is_accuracy"] or bool(_GUESSED_HIGHER.search(metric))
        may_be_guess = guessed_lower if lower else guessed_higher and not guessed_lower
        is_word = not may_be_guess and len(notes) == len(stored["notes"])
        return stored | {"higher_is_better": not lower if is_word else None, "notes": notes}


class OwnPlace(_Frozen):
    """Where a run of one of our tasks stands among the cells of `safetyrepro run`."""

    axes: dict[str, Setting]
    unvaried: dict[str, Setting]
    """Its level on each further axis that its task does not name."""
    overrides: dict[str, Setting] = Field(
        validation_alias=AliasChoices("overrides", "departures"), serialization_alias="departures"
    )
    """Whatever `safetyrepro run` would have done otherwise."""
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
    """One model on one task, as its log states it."""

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
    results: tuple[ChosenFigure, ...]
    limited: bool = False
    partial: str | None
    counts_if_partial: bool
    own: OwnPlace | None = None

    @property
    def declared(self) -> DeclaredCell | None:
        """The cell that holds its replies, if it is of one of our tasks and its log has them."""
        return self.own.cell if self.own else None

    @property
    def start(self) -> datetime | None:
        """When it began, if the log's number is a date."""
        with suppress(OverflowError, OSError, ValueError):
            return None if self.started is None else datetime.fromtimestamp(self.started, UTC)
        return None


def write_run(path: Path, run: ImportedRun, records: Mapping[int, Sequence[LoggedRecord]]) -> None:
    """Stores an imported run. `records` are by the place of their figure."""
    rows = [
        {"result": place, "score": row.score, **{n: _encodable(getattr(row, n)) for n in TEXTS}}
        for place, logged in records.items()
        for row in logged
    ]
    write_table(path, pa.Table.from_pylist(rows, _SCHEMA), {"run": run.model_dump(by_alias=True)})


def read_run(path: Path, columns: Sequence[str] | None = ()) -> tuple[ImportedRun, Any]:
    """The run, and the chosen columns of its records as an Arrow table."""
    try:
        header, table = read_cell(path, columns)
        return ImportedRun.model_validate(header["run"]), table
    except (DamagedFile, ValidationError, KeyError):
        raise DamagedFile(f"{path} is damaged. Import its log again, or delete it.") from None


def _encodable(text: str | None) -> str | None:
    """The text with lone surrogates escaped, since JSON can hold those and Parquet can't."""
    return text and text.encode(errors="backslashreplace").decode()
