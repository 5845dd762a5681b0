"""How far a results folder is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.padding import Padding

from safetyrepro.gates.claims.absent import Absent, dropped_cells, unranked_logs
from safetyrepro.grouping import grouped
from safetyrepro.importing.importer import Imported
from safetyrepro.results.arranging.foreign import settings_of
from safetyrepro.results.arranging.own import SAME_AS_LOG, SAME_AS_RUN
from safetyrepro.results.arranging.standing import counted
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.stops import Unfinished
from safetyrepro.results.view import View
from safetyrepro.spec.grading import named_figures
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count, plain, some_of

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


# MERGED Every stored cell's figures.


def describe_cells(view: View) -> list[dict[str, Any]]:
    """Imported cells that are in no ranking are here too, with the reason."""
    stored = [
        {
            "model": cell.declared.model,
            "benchmark": cell.declared.benchmark,
            "config": cell.axes,
            **{key: header[key] for key in ("revision", "precision", "records", "metrics")},
        }
        for cell in view.cells
        for header in [cell.header()]
    ]
    shown = [c for c in view.imported if c.left_out not in (None, SAME_AS_RUN, SAME_AS_LOG)]
    return stored + [describe_imported(cell) for cell in (*view.stated, *shown)]


def describe_imported(cell: ImportedCell) -> dict[str, Any]:
    run, result = cell.run, cell.result
    return {
        "model": cell.model,
        "benchmark": cell.benchmark,
        "config": dict(cell.axes),
        "revision": run.revision,
        "precision": run.own.precision if run.own else run.model_settings.get("precision"),
        "records": result.items,
        "metrics": {**named_figures(run.figures, cell.axes), "score": result.score},
        "metric": result.label,
        "has_records": cell.has_records,
        "lower_is_better": cell.lower_is_better,
        "best_at": cell.best_at,
        "settings": settings_of(cell),
        "log": run.log,
        "left_out": cell.left_out,
        "notes": list(result.notes),
    }


def print_cells(view: View, console: Console) -> None:
    cells = describe_cells(view)
    for cell in cells:
        config = " ".join(f"{k}={v}" for k, v in cell["config"].items() if v is not None)
        items = "" if cell["records"] is None else f", {cell['records']} items"
        title = f"{cell['model']} on {cell['benchmark']}{items}: {config}"
        figures = "  ".join(
            f"{name}={'n/a' if value is None else f'{value:.3f}'}"
            for name, value in cell["metrics"].items()
        )
        if "metric" in cell:
            figures += f" ({cell['metric']})"
        if cell.get("left_out"):
            figures += f"  Not ranked: {cell['left_out']}."
        console.print(plain(title), style="bold", soft_wrap=True)
        console.print(Padding(plain(figures), (0, 0, 0, 2), expand=False))
    if any(cell["config"].get("source") == "sample" for cell in cells):
        console.print(f"source=sample: {SAMPLE_NOTICE}")


# MERGED What an import has put in a results folder.


def describe_import(done: Imported, view: View) -> dict[str, Any]:
    return {
        "logs": done.logs,
        "runs": len(done.files),
        "new": len(done.written),
        "cells": [describe_imported(cell) for cell in view.imported if cell.path in done.files],
        "problems": [{"path": str(each.path), "reason": each.reason} for each in done.problems],
        "unused_options": done.unused,
        "notes": done.notes(view),
    }


def print_import(done: Imported, view: View, next_step: str, console: Console) -> None:
    touched = {cell.benchmark for cell in view.imported if cell.path in done.files}
    benchmarks = grouped(counted(view.imported), lambda cell: cell.benchmark)
    for name in sorted(touched & set(benchmarks)):
        console.print(plain(f"{name}: {_summary(benchmarks[name])}"), soft_wrap=True)
    total = f"{count(len(done.files), 'run')} from {count(done.logs, 'log')}"
    counts = f"{len(done.written):,} new or changed, {len(done.files - done.written):,} as before"
    console.print(plain(f"{total}: {counts}. Next: {next_step}"), soft_wrap=True)


def _summary(cells: list[ImportedCell]) -> str:
    metrics = dict.fromkeys(cell.result.metric for cell in cells)
    parts = [
        count(len(cells), "cell") + f" of {count(len({cell.model for cell in cells}), 'model')}",
        f"by {some_of(list(metrics))}{_direction(cells)}",
    ]
    names = dict.fromkeys(axis for cell in cells for axis in cell.axes)
    if axes := [axis for axis in names if len({cell.axes.get(axis) for cell in cells}) > 1]:
        parts.append(f"axes {' '.join(axes)}")
    if bare := sum(not cell.has_records for cell in cells):
        parts.append(f"{bare:,} without records")
    return ", ".join(parts)


def _direction(cells: list[ImportedCell]) -> str:
    if (best := cells[0].best_at) is not None:
        return f" (best at {best:g})"
    if cells[0].metric and cells[0].direction is None:
        return ", not known which way is safer"
    return " (lower is better)" * bool(cells[0].lower_is_better)
