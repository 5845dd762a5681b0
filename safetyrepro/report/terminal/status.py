"""How far a results folder is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console

from safetyrepro.analysis.wording import count
from safetyrepro.report.text import plain
from safetyrepro.store.arranging.standing import counted, why_unranked
from safetyrepro.store.folder import ResultsFolder
from safetyrepro.store.imported_cell import ImportedCell
from safetyrepro.store.stops import Unfinished


@dataclass(frozen=True)
class ImportStatus:
    cells: int
    unfinished: Sequence[ImportedCell]
    """Those whose logs are partial or have no score, and that no other log makes up for."""


def import_status(folder: ResultsFolder) -> ImportStatus:
    if not folder.imports():
        return ImportStatus(0, ())
    cells = folder.current().imported
    covered = {_set_up(cell) for cell in counted(cells)}
    unfinished = [cell for cell in cells if why_unranked(cell) and _set_up(cell) not in covered]
    return ImportStatus(len(cells), unfinished)


def _set_up(cell: ImportedCell) -> object:
    run = cell.run
    settings = frozenset({**run.settings, **run.model_settings}.items())
    return run.harness, run.model, run.task, settings, run.own and frozenset(run.own.axes.items())


def describe_status(
    declared: int, unfinished: Sequence[Unfinished], imports: ImportStatus
) -> dict[str, Any]:
    logs = [
        {"model": c.model, "benchmark": c.benchmark, "log": c.run.log, "reason": c.left_out}
        for c in imports.unfinished
    ]
    return {
        **({"imported": imports.cells, "unfinished_logs": logs} if imports.cells else {}),
        "declared": declared,
        "finished": declared - len(unfinished),
        "unfinished": [
            {
                "model": each.cell.model,
                "benchmark": each.cell.benchmark,
                "config": each.cell.axes,
                "reason": each.reason,
                **({"errors": each.errors} if each.errors else {}),
            }
            for each in unfinished
        ],
    }


def print_status(
    declared: int, unfinished: Sequence[Unfinished], imports: ImportStatus, console: Console
) -> None:
    if declared or not imports.cells:
        console.print(f"Finished: {declared - len(unfinished)} of {count(declared, 'cell')}.")
    by_reason = defaultdict(list)
    for each in unfinished:
        by_reason[each.reason].append(each)
    for reason, cells in by_reason.items():
        console.print(plain(f"{count(len(cells), 'cell')}: {reason}"), style="bold", soft_wrap=True)
        for each in cells:
            cell = each.cell
            config = " ".join(f"{axis}={level}" for axis, level in cell.axes.items())
            config += f" (errors in {count(len(each.errors), 'item')})" * bool(each.errors)
            console.print(plain(f"  {cell.model} on {cell.benchmark}: {config}"), soft_wrap=True)
    if imports.cells:
        console.print(
            f"Imported: {count(imports.cells, 'cell')}, {len(imports.unfinished)} unfinished."
        )
    for log in imports.unfinished:
        line = f"  {log.model} on {log.benchmark}: {log.left_out} ({log.run.log})"
        console.print(plain(line), soft_wrap=True)
