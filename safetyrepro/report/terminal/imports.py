"""What an import has put in a results folder."""

from typing import Any

from rich.console import Console

from safetyrepro.grouping import grouped
from safetyrepro.importing.importer import Imported
from safetyrepro.report.terminal.cells import describe_imported
from safetyrepro.results.arranging.standing import counted
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.view import View
from safetyrepro.text import count, plain, some_of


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
