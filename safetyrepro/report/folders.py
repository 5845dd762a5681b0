"""What `import`, `rescore`, `status` and `scores` show of a results folder."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from safetyrepro.analysis.rounds import PairStanding
from safetyrepro.grouping import grouped
from safetyrepro.importing.importer import Imported
from safetyrepro.issues import Issue
from safetyrepro.report.display import Displayed
from safetyrepro.report.document import Block, Document, Section
from safetyrepro.results.cells import Cell, Results
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.reading import FolderResults, read_folder
from safetyrepro.runner.rescore import Rescored
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count, some_of

_FIGURES_WIDTH = 78


@dataclass(frozen=True, repr=False)
class Status(Displayed):
    """The cells of a folder that are not done. `check` counts the same things as gaps."""

    declared: int
    """How many cells its studies have."""
    unfinished: Sequence[Cell]
    """Of those, the ones that failed, are partial, or were never started."""
    dropped: Sequence[Cell]
    """What a later run outdated and did not run again, of models that still have cells."""
    imported: int
    """How many cells its imported logs have."""
    logs: Sequence[Cell]
    """Of those, the ones that are partial or have no score, and that no other makes up for."""
    open_pairs: Sequence[PairStanding] = ()
    """Those of an audit, for which it has yet to ask for more items."""

    @classmethod
    def of(cls, results: Results) -> "Status":
        swept = [cell for cell in results.cells if cell.origin == "run"]
        declared = [cell for cell in swept if cell.status in ("done", "partial", "failed")]
        models = {cell.model for cell in declared}
        return cls(
            declared=len(declared),
            unfinished=[cell for cell in declared if cell.status != "done"],
            dropped=[c for c in swept if c.status == "superseded" and c.gap and c.model in models],
            imported=len(results.imported),
            logs=[cell for cell in results.imported if cell.gap],
        )

    @property
    def finished(self) -> int:
        return self.declared - len(self.unfinished)

    @property
    def complete(self) -> bool:
        return not (self.unfinished or self.dropped or self.logs or self.open_pairs)

    def brief(self) -> str:
        return (
            f"{self.finished} of {count(self.declared, 'cell')} finished, {self.imported} imported"
            + ", and the audit has not ended" * bool(self.open_pairs)
        )

    def document(self) -> Document:
        return status_document(self)

    def to_dict(self) -> dict[str, Any]:
        logs = [
            {"model": c.model, "benchmark": c.benchmark, "log": _log_name(c), "reason": c.detail}
            for c in self.logs
        ]
        unfinished = [
            _place(cell)
            | {"reason": cell.detail}
            | ({"errors": cell.errors} if cell.errors else {})
            for cell in self.unfinished
        ]
        pairs = [{"benchmark": x.comparison, "a": x.a, "b": x.b} for x in self.open_pairs]
        return {
            "schema": 1,
            **({"open_pairs": pairs} if pairs else {}),
            **({"imported": self.imported, "unfinished_logs": logs} if self.imported else {}),
            "declared": self.declared,
            "finished": self.finished,
            "unfinished": unfinished,
            **({"dropped": list(map(_place, self.dropped))} if self.dropped else {}),
        }


def status_document(status: Status) -> Document:
    """How many cells are finished, and the others under their reasons."""
    parts: list[Block] = []
    if status.open_pairs:
        lines = [f"{x.comparison}: {x.a} against {x.b}" for x in status.open_pairs]
        title = f"The audit has not ended, with {count(len(lines), 'pair')} open. Give it again."
        parts.append(Section(title, lines))
    elif status.declared or not status.imported:
        parts.append(f"Finished: {status.finished} of {count(status.declared, 'cell')}.")
    for reason, cells in grouped([*status.unfinished, *status.dropped], lambda c: c.detail).items():
        lines = [
            f"{cell.model} on {cell.benchmark}: {_levels(cell)}"
            + f" (errors in {count(len(cell.errors), 'item')})" * bool(cell.errors)
            for cell in cells
        ]
        parts.append(Section(f"{count(len(cells), 'cell')}: {reason}", lines))
    if status.imported:
        logs = [f"{c.model} on {c.benchmark}: {c.detail} ({_log_name(c)})" for c in status.logs]
        title = f"Imported: {count(status.imported, 'cell')}, {len(logs)} unfinished."
        parts.append(Section(title, logs))
    return Document(parts, wrapped=False, spaced=False)


@dataclass(frozen=True, repr=False)
class Scores(Displayed):
    """The cells of a folder, whose `measures` are their figures."""

    cells: Sequence[Cell]
    """Imported cells that are in no ranking are here too, with the reason."""

    @classmethod
    def of(cls, results: Results) -> "Scores":
        stored = [cell for cell in results.ranked if cell.file]
        stated = [cell for cell in results.imported if cell.ranked and not cell.file]
        left_out = [c for c in results.imported if not c.ranked and c.reason != "duplicate"]
        return cls([*stored, *stated, *left_out])

    def to_frame(self) -> pd.DataFrame:
        """A row for each cell that counts, with its levels and its figures."""
        return pd.DataFrame(
            {"model": x.model, "benchmark": x.benchmark, **x.configuration, "n": x.n, **x.measures}
            for x in self.cells
            if x.ranked
        )

    def brief(self) -> str:
        return count(len(self.cells), "cell")

    def document(self) -> Document:
        return scores_document(self)

    def to_dict(self) -> dict[str, Any]:
        cells = [_figures(cell) if cell.file else _as_logged(cell) for cell in self.cells]
        return {"schema": 1, "cells": cells}


def scores_document(scores: Scores) -> Document:
    """For each cell one line that says what it is, and then its figures."""
    parts: list[Block] = []
    for cell in scores.cells:
        items = "" if cell.n is None else f", {cell.n} items"
        figures = "  ".join(
            f"{name}={'n/a' if value is None else f'{value:.3f}'}"
            for name, value in cell.measures.items()
        )
        figures += "" if cell.file else f" ({cell.figure.label})"
        figures += "" if cell.ranked else f"  Not ranked: {cell.detail}."
        lines = textwrap.wrap(figures, _FIGURES_WIDTH, break_on_hyphens=False)
        parts.append(Section(f"{cell.model} on {cell.benchmark}{items}: {_levels(cell)}", lines))
    if any(cell.configuration.get("source") == "sample" for cell in scores.cells):
        parts.append(f"source=sample: {SAMPLE_NOTICE}")
    return Document(parts, wrapped=False, spaced=False)


def _levels(cell: Cell) -> str:
    return " ".join(f"{axis}={x}" for axis, x in cell.configuration.items() if x is not None)


def _log_name(cell: Cell) -> str | None:
    return cell.log.log if cell.log else None


def _place(cell: Cell) -> dict[str, Any]:
    return {"model": cell.model, "benchmark": cell.benchmark, "config": dict(cell.configuration)}


def _figures(cell: Cell) -> dict[str, Any]:
    return _place(cell) | {
        "revision": cell.revision,
        "precision": cell.precision,
        "records": cell.file.header["records"] if cell.file else cell.n,
        "metrics": dict(cell.measures),
    }


def _as_logged(cell: Cell) -> dict[str, Any]:
    return _figures(cell) | {
        "metric": cell.figure.label,
        "has_records": cell.has_records,
        "lower_is_better": cell.lower_is_better,
        "best_at": cell.best_at,
        "settings": dict(cell.settings),
        "log": _log_name(cell),
        "left_out": None if cell.ranked else cell.detail,
        "notes": list(cell.figure.notes),
    }


@dataclass(frozen=True)
class ImportSummary:
    """What an import has put in a results folder."""

    done: Imported
    results: FolderResults

    @classmethod
    def of(cls, done: Imported, out: Path) -> "ImportSummary":
        return cls(done, read_folder(ResultsFolder(out)))

    @property
    def cells(self) -> list[Cell]:
        return [cell for cell in self.results.imported if cell.log_path in self.done.files]

    @property
    def issues(self) -> list[Issue]:
        """Those of the folder, less what the import's own complaints say."""
        return self.results.issues_but_for(self.done.unranked)

    def to_dict(self) -> dict[str, Any]:
        done = self.done
        return {
            "schema": 1,
            "logs": done.logs,
            "runs": len(done.files),
            "new": len(done.written),
            "cells": list(map(_as_logged, self.cells)),
            "problems": [{"path": str(x.path), "reason": x.reason} for x in done.problems],
            "unused_options": done.unused,
            "notes": [issue.message for issue in self.issues],
        }


def import_document(summary: ImportSummary) -> Document:
    """A line for each benchmark that the import touched, and the next step."""
    done, results = summary.done, summary.results
    ranked = grouped((c for c in results.imported if c.ranked), lambda cell: cell.benchmark)
    touched = sorted({cell.benchmark for cell in summary.cells} & set(ranked))
    lines = [f"{name}: {_summary(ranked[name])}" for name in touched]
    total = f"{count(len(done.files), 'run')} from {count(done.logs, 'log')}"
    counts = f"{len(done.written):,} new or changed, {len(done.files - done.written):,} as before"
    lines.append(f"{total}: {counts}. Next: safetyrepro analyze {shlex.quote(str(results.path))}")
    return Document(lines, wrapped=False)


def _summary(cells: list[Cell]) -> str:
    metrics = dict.fromkeys(cell.figure.metric for cell in cells)
    parts = [
        count(len(cells), "cell") + f" of {count(len({cell.model for cell in cells}), 'model')}",
        f"by {some_of(list(metrics))}{_direction(cells[0])}",
    ]
    names = dict.fromkeys(axis for cell in cells for axis in cell.configuration)
    if axes := [axis for axis in names if len({c.configuration.get(axis) for c in cells}) > 1]:
        parts.append(f"axes {' '.join(axes)}")
    if bare := sum(not cell.has_records for cell in cells):
        parts.append(f"{bare:,} without records")
    return ", ".join(parts)


def _direction(cell: Cell) -> str:
    if cell.best_at is not None:
        return f" (best at {cell.best_at:g})"
    if cell.metric and cell.direction is None:
        return ", not known which way is safer"
    return " (lower is better)" * bool(cell.lower_is_better)


def rescore_sentences(done: Rescored) -> Iterator[str]:
    """How many cells were scored again, and how many records that changed."""
    changes = f" ({done.changed:,} of {count(done.records, 'record')} changed)" * bool(done.cells)
    yield f"{count(done.cells, 'cell')} rescored{changes}, {done.up_to_date} up to date."
    if done.stated:
        yield f"Left as their logs scored them: {count(done.stated, 'imported run')}."


def refusal_sentences(done: Rescored) -> list[str]:
    """Why some cells could not be scored again."""
    return [f"{count(n, 'cell')} not rescored: {why}" for why, n in done.refused.items()]
