"""What `run`, `import`, `rescore`, `status` and `scores` show of a results folder."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetyrepro.gates.claims.absent import Absent, dropped_cells, unranked_logs
from safetyrepro.grouping import grouped
from safetyrepro.importing.importer import Imported
from safetyrepro.report.document import Block, Document, Group, Section, Table, issue_blocks
from safetyrepro.results.arranging.foreign import settings_of
from safetyrepro.results.arranging.own import SAME_AS_LOG, SAME_AS_RUN
from safetyrepro.results.arranging.standing import counted
from safetyrepro.results.folder import ResultsFolder, Unfinished
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.view import View
from safetyrepro.runner.estimate import BYTES_PER_TOKEN, Estimate, TokenEstimate
from safetyrepro.runner.rescore import Rescored
from safetyrepro.spec.grading import named_figures
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count, some_of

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

    def to_dict(self) -> dict[str, Any]:
        logs = [
            {"model": c.model, "benchmark": c.benchmark, "log": c.run.log, "reason": c.left_out}
            for c in self.logs
        ]
        dropped = [
            {"model": c.model, "benchmark": c.benchmark, "config": c.levels} for c in self.dropped
        ]
        return {
            "schema": 1,
            **({"imported": self.imported, "unfinished_logs": logs} if self.imported else {}),
            "declared": self.declared,
            "finished": self.declared - len(self.unfinished),
            "unfinished": [
                {
                    "model": each.cell.model,
                    "benchmark": each.cell.benchmark,
                    "config": each.cell.axes,
                    "reason": each.reason,
                    **({"errors": each.errors} if each.errors else {}),
                }
                for each in self.unfinished
            ],
            **({"dropped": dropped} if dropped else {}),
        }


def status_of(folder: ResultsFolder) -> Status:
    declared, outdated = folder.declared()
    models = {cell.model for cell in declared}
    dropped = [cell for cell in dropped_cells(folder) if cell.model in models]
    view = folder.current() if folder.imports() else None
    imported, logs = (len(view.imported), unranked_logs(view)) if view else (0, [])
    if not (unfinished := folder.unfinished(declared)):
        folder.stored(declared)  # It raises if the cells have no scorer version in common.
    return Status(len(declared), outdated, unfinished, dropped, imported, logs)


def status_document(status: Status) -> Document:
    """How many cells are finished, and the others under their reasons."""
    parts: list[Block] = []
    if status.declared or not status.imported:
        finished = status.declared - len(status.unfinished)
        parts.append(f"Finished: {finished} of {count(status.declared, 'cell')}.")
    by_reason = defaultdict(list)
    for each in status.unfinished:
        errors = f" (errors in {count(len(each.errors), 'item')})" * bool(each.errors)
        by_reason[each.reason].append(_line(each.cell, each.cell.axes) + errors)
    for cell in status.dropped:
        by_reason[_DROPPED].append(_line(cell, cell.levels))
    parts += [Section(f"{count(len(x), 'cell')}: {reason}", x) for reason, x in by_reason.items()]
    if status.imported:
        logs = [f"{x.model} on {x.benchmark}: {x.left_out} ({x.run.log})" for x in status.logs]
        parts.append(
            Section(f"Imported: {count(status.imported, 'cell')}, {len(logs)} unfinished.", logs)
        )
    return Document(parts, wrapped=False, spaced=False)


def _line(cell: DeclaredCell | Absent, levels: Mapping[str, object]) -> str:
    config = " ".join(f"{axis}={level}" for axis, level in levels.items())
    return f"{cell.model} on {cell.benchmark}: {config}"


@dataclass(frozen=True)
class Scores:
    """Every cell's figures."""

    cells: Sequence[Mapping[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "cells": self.cells}


def scores_of(view: View) -> Scores:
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
    return Scores(stored + [describe_imported(cell) for cell in (*view.stated, *shown)])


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


def scores_document(scores: Scores) -> Document:
    cells, parts = scores.cells, list[Block]()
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
        parts.append(Section(title, [figures]))
    if any(cell["config"].get("source") == "sample" for cell in cells):
        parts.append(f"source=sample: {SAMPLE_NOTICE}")
    return Document(parts, wrapped=False, spaced=False)


@dataclass(frozen=True)
class ImportSummary:
    """What an import has put in a results folder."""

    done: Imported
    out: Path
    view: View

    @classmethod
    def of(cls, done: Imported, out: Path) -> "ImportSummary":
        return cls(done, out, ResultsFolder(out).current())

    @property
    def notes(self) -> list[str]:
        return self.done.notes(self.view)

    def to_dict(self) -> dict[str, Any]:
        done = self.done
        return {
            "schema": 1,
            "logs": done.logs,
            "runs": len(done.files),
            "new": len(done.written),
            "cells": [describe_imported(c) for c in self.view.imported if c.path in done.files],
            "problems": [{"path": str(x.path), "reason": x.reason} for x in done.problems],
            "unused_options": done.unused,
            "notes": self.notes,
        }


def import_document(summary: ImportSummary) -> Document:
    """A line for each benchmark that the import touched, and the next step."""
    done, view = summary.done, summary.view
    touched = {cell.benchmark for cell in view.imported if cell.path in done.files}
    benchmarks = grouped(counted(view.imported), lambda cell: cell.benchmark)
    lines = [f"{name}: {_summary(benchmarks[name])}" for name in sorted(touched & set(benchmarks))]
    total = f"{count(len(done.files), 'run')} from {count(done.logs, 'log')}"
    counts = f"{len(done.written):,} new or changed, {len(done.files - done.written):,} as before"
    lines.append(f"{total}: {counts}. Next: safetyrepro analyze {shlex.quote(str(summary.out))}")
    return Document(lines, wrapped=False)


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


def estimate_document(estimate: Estimate, harness: str) -> Document:
    """What a study would run: a line for each cell, the totals, and how they were reckoned."""
    headings = ("requests", "prompt tokens", "reply tokens")
    rows = [
        (
            cell.model,
            cell.variant.selection.benchmark,
            cell.label,
            *(("not run", "", "") if cell.unserved else _amounts(cell.demand + cell.judging)),
        )
        for cell in estimate.cells
    ]
    totals = [(name, *_amounts(total)) for name, total in estimate.by_model().items()]
    method = (
        f"Prompt tokens are an estimate, at {BYTES_PER_TOKEN} bytes a token. Reply tokens are the "
        "most that the budgets allow. A cell includes its judge, and a scaffold counts with its "
        "most calls."
    )
    by_cell = [(c.demand + c.judging).requests for c in estimate.cells if not c.unserved]
    requests = count(sum(filter(None, by_cell)), "request")
    if None in by_cell:
        requests = f'{requests} and those marked "?"'
    parts = [
        Group([Table(("model", "benchmark", "configuration", *headings), rows)]),
        Group([Table(("in all", *headings), totals)]),
        *issue_blocks([method, *estimate.issues]),
        f"{count(len(by_cell), 'cell')}, {requests}, in {harness}.",
    ]
    return Document(parts, wrapped=False)


def _amounts(estimate: TokenEstimate) -> list[str]:
    return ["?" if amount is None else str(amount) for amount in vars(estimate).values()]


def rescore_sentences(done: Rescored) -> Iterator[str]:
    """How many cells were scored again, and how many records that changed."""
    changes = f" ({done.changed:,} of {count(done.records, 'record')} changed)" * bool(done.cells)
    yield f"{count(done.cells, 'cell')} rescored{changes}, {done.up_to_date} up to date."
    if done.stated:
        yield f"Left as their logs scored them: {count(done.stated, 'imported run')}."


def refusal_sentences(done: Rescored) -> list[str]:
    """Why some cells could not be scored again."""
    return [f"{count(n, 'cell')} not rescored: {why}" for why, n in done.refused.items()]
