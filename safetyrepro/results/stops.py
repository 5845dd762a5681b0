"""Which declared cells are not finished, and why."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from safetyrepro.files import FORMAT_VERSION, files_in, write_errors, writing
from safetyrepro.results.manifest import DeclaredCell

NEVER_STARTED = "no run has started it. If the study has shards, one is missing"
DELETED = "it was finished, and its file has gone. Running its study again makes it anew"
HAS_ERRORS = "some of its requests failed, and running the study again repeats them"


@dataclass(frozen=True)
class Unfinished:
    cell: DeclaredCell
    reason: str
    errors: Mapping[str, str] = field(default_factory=dict)
    """By item, why its last request got no reply."""


class _Stops(BaseModel):
    format_version: int
    cells: dict[str, list[str]]
    """The cells' keys, by reason."""


class _Errors(BaseModel):
    format_version: int
    items: dict[str, str]


def write_stops(path: Path, reasons: Mapping[str, str]) -> None:
    """A run that has finished everything leaves no file."""
    if not reasons:
        with write_errors(path):
            path.unlink(missing_ok=True)
        return
    cells: dict[str, list[str]] = {}
    for key, reason in reasons.items():
        cells.setdefault(reason, []).append(key)
    with writing(path) as partial:
        stops = _Stops(format_version=FORMAT_VERSION, cells=cells)
        partial.write_text(stops.model_dump_json(indent=1), encoding="utf-8")


def write_errors_of_items(path: Path, errors: Mapping[str, str]) -> None:
    if errors:
        with writing(path) as partial:
            # Not pydantic's JSON, which refuses half of a surrogate pair in a server's words.
            values = {"format_version": FORMAT_VERSION, "items": errors}
            partial.write_text(json.dumps(values, indent=1), encoding="ascii")
    elif path.exists():
        with write_errors(path):
            path.unlink(missing_ok=True)


def read_errors_of_items(path: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return _Errors.model_validate(json.loads(path.read_bytes())).items
    return {}


def read_stops(folder: Path) -> dict[str, str]:
    """By a cell's key, the reason that the latest run to attempt it gave."""
    reasons: dict[str, str] = {}
    for path in files_in(folder, "*.json"):
        # A run may remove its file at any moment, and no result depends on one.
        with suppress(OSError, ValueError):
            for reason, keys in _Stops.model_validate_json(path.read_bytes()).cells.items():
                reasons |= dict.fromkeys(keys, reason)
    return reasons
