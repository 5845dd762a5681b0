"""Which declared cells are not finished, and why."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from safetyrepro.store.declaration import DeclaredCell
from safetyrepro.store.files import FORMAT_VERSION, write_errors, writing

NEVER_STARTED = "no run has started it. If the study has shards, one is missing"


@dataclass(frozen=True)
class Unfinished:
    cell: DeclaredCell
    reason: str


class _Stops(BaseModel):
    format_version: int
    cells: dict[str, list[str]]
    """The cells' keys, by reason."""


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


def read_stops(folder: Path) -> dict[str, str]:
    """By a cell's key, the reason that the latest run to attempt it gave."""
    reasons: dict[str, str] = {}
    for path in sorted(folder.glob("*.json")):
        # A run may remove its file at any moment, and no result depends on one.
        with suppress(OSError, ValueError):
            for reason, keys in _Stops.model_validate_json(path.read_bytes()).cells.items():
                reasons |= dict.fromkeys(keys, reason)
    return reasons
