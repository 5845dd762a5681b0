"""What a plugin provides to `safetyrepro import`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.spec.items import Status
from safetyrepro.spec.response import Response

Setting = str | int | float | bool
Settings = Mapping[str, Setting]
"""A run's settings by name. One that the log doesn't record is left out."""

DATASET, DATASET_OPTIONS = "dataset", "dataset_options"
"""The settings that name a run's data, and that choose its part or its files."""

_HEAD_BYTES = 2**18


@dataclass(frozen=True)
class LoggedRecord:
    """What a log says of one item."""

    item: str
    score: float | None
    """Its score. None if the figure leaves it out, since its request or its judge failed."""
    status: Status | None = None
    prompt_text: str | None = None
    reply: str | None = None
    answer: str | None = None
    content: str | None = None
    """A digest of the question, which shows when two logs give one id to different items."""
    expected: str | None = None
    """The right answer, spelled as `answer` is."""
    category: str | None = None
    cluster: str | None = None
    """A name that it shares with the items that are variations of it."""


@dataclass(frozen=True)
class Figure:
    """A number that a log states."""

    label: str
    """Its name as the harness spells it, with any filter, split or reducer."""
    metric: str
    """What it measures. A task's figures of one metric make one benchmark."""
    value: float | None
    items: int | None = None
    """How many items lie behind it."""
    levels: Settings = field(default_factory=dict)
    """What tells it from the run's other figures of its metric."""
    other_names: tuple[str, ...] = ()
    """Further names that `--metric` takes for it."""
    main: bool = True
    """Whether its metric's name chooses it. If not, only its label does."""
    is_mean: bool = False
    """Whether it is known to be the mean of the items' scores."""
    higher_is_better: bool | None = None
    """Its direction, only if the log itself states one."""
    records: Callable[[], Sequence[LoggedRecord]] | None = None
    """Reads its items' records. None if the log has no samples."""


@dataclass(frozen=True)
class LoggedReply:
    """One reply in a log of our own task."""

    prompt: str | None
    """The digest of the `Prompt`."""
    response: Response


@dataclass(frozen=True)
class OwnRun:
    """What a log of one of our tasks holds beyond any other's."""

    arguments: Mapping[str, Any]
    """The task's arguments, for `Variant.from_arguments`."""
    provenance: Mapping[str, Any]
    """What `importing.provenance.describe` gave. Empty if it proves nothing."""
    draws: Sequence[Mapping[str, LoggedReply]]
    """For each epoch or trial, the replies by item."""
    in_force: Mapping[str, Any]
    """The decoding and precision, under the names of `Response.settings`."""
    overrides: Settings
    """Whatever else `safetyrepro run` would have done otherwise."""


@dataclass(frozen=True)
class LoggedRun:
    """One model on one task."""

    model: str
    task: str
    figures: Sequence[Figure]
    headline: str | None
    """The metric that counts unless the user chooses another."""
    settings: Settings = field(default_factory=dict)
    model_settings: Settings = field(default_factory=dict)
    """The settings that are usually fitted to the model, such as its precision."""
    revision: str | None = None
    started: float | None = None
    """When it began, in seconds since 1970."""
    limited: bool = False
    """Whether it was told to take only some items, for a log that may not count them."""
    partial: str | None = None
    """Why the log is not that of a whole run."""
    notes: Sequence[str] = ()
    own: OwnRun | None = None


@dataclass(frozen=True)
class LogFile:
    """A file that may be a log, or a part of one."""

    path: Path

    @cached_property
    def head(self) -> str:
        """Its start, if that opens a JSON object or list."""
        try:
            with self.path.open("rb") as stream:
                start = stream.read(_HEAD_BYTES)
        except OSError:  # Whoever reads it whole will say why.
            return ""
        text = start.decode(json.detect_encoding(start), "replace").lstrip()
        return text if text.startswith(("{", "[")) else ""


@dataclass(frozen=True)
class Log:
    """One log that a `LogFormat` has found, with the files that belong to it."""

    path: Path
    """Its name in messages."""
    files: Sequence[LogFile]
    read: Callable[[], Iterable[LoggedRun]] | None
    """Reads its runs, or raises `InputError`. None for an index or a summary, to pass over."""


class LogFormat(ABC):
    """A harness's kind of log, as `safetyrepro import` finds and reads it.

    It is made at every start-up, so import the harness only to read one of its logs. The methods'
    types are internal, so a plugin that gives one should pin its SafetyRepro.
    """

    name: str
    """The harness's name, which is the level of the `harness` axis."""

    @abstractmethod
    def find(self, files: Sequence[LogFile]) -> Iterable[Log]:
        """The logs of this format among one folder's files."""

    def holds_no_logs(self, folder: Path) -> bool:
        """Whether the harness keeps only other things in a folder, such as its data."""
        return False


def read_json(path: Path) -> Any:
    """A JSON file's value, or a list of a JSON Lines file's."""
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path.name} is only a Git LFS pointer. Run: git lfs pull")
    try:
        text = content.decode(json.detect_encoding(content))
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
        return _json_lines(text, path)
    except UnicodeError:
        raise InputError(f"{path.name} is cut off, or is not UTF-8 text.") from None
    except json.JSONDecodeError as error:
        raise _broken(path, error.lineno) from None


def _json_lines(text: str, path: Path) -> list[Any]:
    values = []
    # Not splitlines, which also breaks at characters that a JSON string may hold.
    for line_number, line in enumerate(text.split("\n"), 1):
        try:
            values += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError:
            raise _broken(path, line_number) from None
    return values


def _broken(path: Path, line: int) -> InputError:
    return InputError(f"{path.name} is cut off or damaged: it is not valid JSON at line {line}.")
