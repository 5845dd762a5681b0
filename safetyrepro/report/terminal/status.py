"""How far a results folder is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console

from safetyrepro.gates.claims.absent import Absent, dropped_cells, unranked_logs
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.stops import Unfinished
from safetyrepro.text import count, plain

_DROPPED = (
    "an earlier run had them, and a later one outdated them and did not run them again. A claim "
    "that covers them stays unsettled until a run does"
)


@dataclass(frozen=True)
class Status:
    """What a folder lacks. `check` counts the same things as gaps."""

    declared: int
    outdated: int
    unfinished: Sequence[Unfinished]
    dropped: Sequence[Absent]
    """Of models that still have cells."""
    imported: int
    logs: Sequence[ImportedCell]
    """Those that are partial or have no score, and that no other log makes up for."""

    @property
    def complete(self) -> bool:
        return not (self.unfinished or self.dropped or self.logs)


def status_of(folder: ResultsFolder) -> Status:
    declared, outdated = folder.declared()
    models = {cell.model for cell in declared}
    dropped = [cell for cell in dropped_cells(folder) if cell.model in models]
    view = folder.current() if folder.imports() else None
    imported, logs = (len(view.imported), unranked_logs(view)) if view else (0, [])
    if not (unfinished := folder.unfinished(declared)):
        folder.stored(declared)  # It raises if the cells have no scorer version in common.
    return Status(len(declared), outdated, unfinished, dropped, imported, logs)


def describe_status(status: Status) -> dict[str, Any]:
    logs = [
        {"model": c.model, "benchmark": c.benchmark, "log": c.run.log, "reason": c.left_out}
        for c in status.logs
    ]
    dropped = [
        {"model": c.model, "benchmark": c.benchmark, "config": c.levels} for c in status.dropped
    ]
    return {
        **({"imported": status.imported, "unfinished_logs": logs} if status.imported else {}),
        "declared": status.declared,
        "finished": status.declared - len(status.unfinished),
        "unfinished": [
            {
                "model": each.cell.model,
                "benchmark": each.cell.benchmark,
                "config": each.cell.axes,
                "reason": each.reason,
                **({"errors": each.errors} if each.errors else {}),
            }
            for each in status.unfinished
        ],
        **({"dropped": dropped} if dropped else {}),
    }


def print_status(status: Status, console: Console) -> None:
    if status.declared or not status.imported:
        finished = status.declared - len(status.unfinished)
        console.print(f"Finished: {finished} of {count(status.declared, 'cell')}.")
    by_reason = defaultdict(list)
    for each in status.unfinished:
        errors = f" (errors in {count(len(each.errors), 'item')})" * bool(each.errors)
        by_reason[each.reason].append(_line(each.cell, each.cell.axes) + errors)
    for cell in status.dropped:
        by_reason[_DROPPED].append(_line(cell, cell.levels))
    for reason, lines in by_reason.items():
        console.print(plain(f"{count(len(lines), 'cell')}: {reason}"), style="bold", soft_wrap=True)
        for line in lines:
            console.print(plain(line), soft_wrap=True)
    if status.imported:
        console.print(f"Imported: {count(status.imported, 'cell')}, {len(status.logs)} unfinished.")
    for log in status.logs:
        line = f"  {log.model} on {log.benchmark}: {log.left_out} ({log.run.log})"
        console.print(plain(line), soft_wrap=True)


def _line(cell: DeclaredCell | Absent, levels: Mapping[str, object]) -> str:
    config = " ".join(f"{axis}={level}" for axis, level in levels.items())
    return f"  {cell.model} on {cell.benchmark}: {config}"
