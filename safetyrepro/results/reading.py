"""Reads a results folder as `Results`. Reading never writes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from safetyrepro.errors import InputError
from safetyrepro.files import DamagedFile, files_in
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.results.card_building import build_card
from safetyrepro.results.card_model import Card
from safetyrepro.results.cell_file import CellFile
from safetyrepro.results.cells import Cell, CellReason, Results, ScorerUsed
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import (
    WITHDRAWN,
    DeclaredCell,
    Invocation,
    harness_notes,
    invoked_cells,
    outdated_notice,
    read_invocations,
    unserved_notes,
)
from safetyrepro.results.placing import left_out_issues, log_fault, place_imports
from safetyrepro.results.records import records_table
from safetyrepro.results.replies import mixed_models
from safetyrepro.results.stock_file import read_stock_runs, standing_runs
from safetyrepro.results.summaries import RecordsSummary, store_summary, stored_summary, summarize
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import CORE_AXES, NATIVE, default_levels
from safetyrepro.spec.grading import named_figures
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.tables.axes import with_declared_axes
from safetyrepro.tables.directions import Direction

_NEVER_STARTED = "no run has started it. If the study has shards, one is missing"
_DELETED = "it was finished, and its file has gone. Running its study again makes it anew"
_HAS_ERRORS = "some of its requests failed, and running the study again repeats them"
_UNFINISHED = "declared and not finished. `safetyrepro status` says why"
_DROPPED = "declared by an earlier run and dropped by a later one. `safetyrepro card` lists them"
_OUTDATED = (
    "an earlier run had them, and a later one outdated them and did not run them again. A claim "
    "that covers them stays unsettled until a run does"
)
_OTHER_CONDITIONS = "a later comparison had other conditions, or other items"


def read_folder(folder: ResultsFolder, scorer_version: int | None = None) -> "FolderResults":
    """The results in a folder, even if none of its cells is finished.

    Args:
        folder: The `--out` folder of a run, a comparison or an import.
        scorer_version: No later scores count. Without it, each benchmark is read under the newest
            version that all its cells have.

    Raises:
        InputError: It is no results folder, or a file that says what it holds is damaged.
    """
    folder.require()
    return FolderResults(folder, scorer_version)


class FolderResults(Results):
    """The results in a folder."""

    folder: ResultsFolder

    def __init__(self, folder: ResultsFolder, scorer_version: int | None) -> None:
        self.folder, self._scorer_version = folder, scorer_version
        self._standing, imports = folder.read_standing(), folder.imports()
        declared, audit = self._standing.cells, folder.audit()
        self._plans = audit.audit.plans if audit and audit.audit else {}
        mixed = mixed_models(folder.path, declared)
        usable = [cell for cell in declared if cell.model not in mixed]
        # Imported replies are read under the same scorer version as the rest of their benchmark.
        logged = [log.declared for log in imports.values() if log.declared]
        self._versions = {cell.key: folder.scorer_versions(cell) for cell in (*usable, *logged)}
        self._chosen, self._fault = self._choose_versions([*usable, *logged])
        self._stops = folder.stops()
        swept = [self._declared_cell(cell, mixed.get(cell.model)) for cell in declared]
        stored = [cell for cell in swept if cell.path]
        imported, placed, import_issues = place_imports(imports, stored, self._chosen)
        self._imported = list(map(self._with_replies, imported))
        moved = dict(zip(stored, placed, strict=True))
        self._stock_runs = read_stock_runs(folder.path)
        stock, stock_notes = self._stock_cells()
        self._current = [*(moved.get(cell, cell) for cell in swept), *self._imported, *stock]
        self._any_finished = bool(stored or imports)
        self._summaries: dict[CellFile, RecordsSummary] = {}
        issues = [
            *self._study_issues(len(usable) - len(stored), mixed),
            *(Issue("outdated_stock", "warning", "", note) for note in stock_notes),
            *left_out_issues(imported),
            *import_issues,
        ]
        super().__init__(folder.path, "folder", issues)
        self._own_issues = self.issues

    @cached_property
    def cells(self) -> Sequence[Cell]:
        unserved = (
            _without_result(cell, status="unsupported", reason="unserved", detail=cell.unserved)
            for cell in self._standing.unserved
        )
        return [*self._current, *unserved, *self._superseded(), *self._other_stock_cells()]

    @cached_property
    def records(self) -> pd.DataFrame:
        self.require_scores()
        table = records_table(self.ranked, self._standing.labels, self._plans, self._sizes_run())
        return with_declared_axes(table)

    @cached_property
    def card(self) -> Card:
        return self._card(trusting=True)

    def checked_card(self) -> Card:
        """The card, with no trust in the stored marks and summaries that make `card` quick.

        A cell whose summary doesn't follow from its records is damaged.
        """
        self.folder.check_standing()
        return self._card(trusting=False)

    def keep_summaries(self) -> None:
        """Stores the summaries that `card` had to work out, so that no later reader has to."""
        for file, summary in self._summaries.items():
            store_summary(self.folder.path, file, summary)

    @cached_property
    def date(self) -> datetime | None:
        dates = [cell.log.start for cell in self._imported if cell.ranked and cell.log]
        for cell in (cell for cell in self._current if cell.origin == "run"):
            if cell.file and cell.declared:
                # Rescoring writes a newer file, and makes the replies no younger.
                first = self.folder.cell_path(cell.declared, min(self._versions[cell.declared.key]))
                file = cell.file if first == cell.path else CellFile(first)
                dates.append(datetime.fromisoformat(file.header["finished"]))
        return max(filter(None, dates), default=None)

    @property
    def ranked(self) -> list[Cell]:
        if self._fault:
            raise self._fault
        return [cell for cell in self._current if cell.ranked]

    @property
    def imported(self) -> list[Cell]:
        return self._imported

    @property
    def gaps(self) -> list[Cell]:
        # A log without a score names no metric, which its task's benchmark may be named after.
        named = {c.log.task: c.benchmark for c in reversed(self._imported) if c.ranked and c.log}
        return [
            replace(cell, benchmark=named.get(cell.log.task, cell.benchmark))
            if cell.log and not cell.figure.metric
            else cell
            for cell in super().gaps
        ]

    @property
    def narrowed(self) -> list[Cell]:
        # The cells that stand may vary an axis that a withdrawn one does not name.
        return [
            replace(cell, configuration={**cell.declared.unvaried, **cell.configuration})
            if cell.declared and cell.reason == "withdrawn"
            else cell
            for cell in super().narrowed
        ]

    @property
    def scorers(self) -> dict[str, ScorerUsed]:
        return {cell.benchmark: _scorer_of(cell) for cell in self._current if cell.file}

    @property
    def own_notes(self) -> tuple[str, ...]:
        return tuple(issue.message for issue in self._own_issues)

    def issues_but_for(self, told: set[Path]) -> list[Issue]:
        """Its issues, for a reader who has been told why these imported runs can't be ranked."""
        untold = (c for c in self._imported if not (c.log_path in told and log_fault(c)))
        others = (issue for issue in self._own_issues if issue.code != "left_out_imports")
        return [*left_out_issues(untold), *others]

    def require_finished(self) -> None:
        if self._fault:
            raise self._fault
        if not self._any_finished:
            outdated = self._standing.outdated
            raise InputError(
                f"{self.path}: no cell is finished yet. `safetyrepro status` says why, and running "
                "the study again finishes them."
                + (f" {outdated_notice(outdated)}" if outdated else "")
            )

    def require_scores(self) -> None:
        self.require_finished()
        for cell in self._current:
            if cell.reason == "damaged" and cell.path and not cell.ranked:
                raise DamagedFile.cell(cell.path)
        self._require_declared_scales()
        if not any(cell.ranked and not cell.stock for cell in self._current):
            cure = "`safetyrepro import --include-partial` lets in a partial log that has a score."
            about_logs = [i.message for i in self.issues if i.code in ("unread_log", "bad_log")]
            lines = [f"no cell can be ranked. {cure}", *(about_logs or self.notes)]
            raise InputError("\n".join(lines))

    def _require_declared_scales(self) -> None:
        """Refuses scores whose direction or range their benchmark has corrected since."""
        scales = defaultdict(set)
        for cell in self._current:
            if not (cell.file and cell.ranked) or "suite" in cell.file.header:
                continue
            scales[cell.benchmark].add((bool(cell.lower_is_better), cell.score_range))
            known, scorer = registry.benchmarks().get(cell.benchmark), _scorer_of(cell)
            # Another version of the scorer may have measured something else.
            if known and scorer.version == scorer.installed_version:
                stated = known.score_range and (known.score_range[0], known.score_range[1])
                scales[cell.benchmark].add((not known.higher_is_better, stated))
        if changed := sorted(name for name, found in scales.items() if len(found) > 1):
            raise InputError(
                f"{self.path}: the direction or the range of {', '.join(changed)} has changed "
                "since it was scored. Run `safetyrepro rescore` on the folder, which asks no model."
            )

    @cached_property
    def _invocations(self) -> list[Invocation]:
        audited = {"cells": invoked_cells(self._standing.cells if self._plans else ())}
        return [
            found.model_copy(update=audited) if found.command == "audit" else found
            for found in read_invocations(self.folder.path)
        ]

    def _sizes_run(self) -> dict[str, int]:
        """By benchmark, at how many numbers of items its cells were finished, if at several."""
        current = {x.declared.folder: x for x in self._current if x.declared and x.file}
        sizes = {x.benchmark: {x.file.header["records"]} for x in current.values() if x.file}
        seen = {_items_of(x.declared) for x in current.values() if x.declared}
        for cell in (x for x in self._standing.earlier if x.folder in current):
            for version in () if _items_of(cell) in seen else self.folder.scorer_versions(cell):
                with suppress(DamagedFile):
                    header = CellFile(self.folder.cell_path(cell, version)).header
                    seen.add(_items_of(cell))
                    # Sample items show nothing of the official ones.
                    if cell.source == current[cell.folder].configuration.get("source"):
                        sizes[cell.benchmark].add(header["records"])
        return {name: len(found) for name, found in sizes.items() if len(found) > 1}

    def _card(self, *, trusting: bool) -> Card:
        def summary_of(file: CellFile) -> RecordsSummary:
            if (stored := stored_summary(self.folder.path, file)) is None:
                return self._summaries.setdefault(file, summarize(file))
            if not trusting and stored != summarize(file):
                raise DamagedFile.cell(file.path)
            return stored

        self.require_finished()
        return build_card(self.folder, self.cells, self._invocations, summary_of, self._plans)

    def _choose_versions(
        self, cells: Sequence[DeclaredCell]
    ) -> tuple[dict[str, int], InputError | None]:
        """By a stored cell's key, the scorer version to read, and why that fails, if it does."""
        chosen: dict[str, int] = {}
        faults, limit = [], self._scorer_version
        stored = (cell for cell in cells if self._versions[cell.key])
        for benchmark, alike in grouped(stored, lambda cell: cell.benchmark).items():
            versions = [self._versions[cell.key] for cell in alike]
            common = {v for v in set.intersection(*versions) if limit is None or v <= limit}
            chosen |= {cell.key: max(common or self._versions[cell.key]) for cell in alike}
            if limit is not None and (earliest := max(map(min, versions))) > limit:
                faults.append(
                    f"a cell of {benchmark} has no scores of version {limit} or earlier. Its "
                    f"earliest is {earliest}."
                )
            elif not common:
                faults.append(
                    f"the cells of {benchmark} were scored by different scorer versions. Run "
                    "`safetyrepro rescore` on the folder."
                )
        return chosen, InputError(f"{self.folder.path}: {faults[0]}") if faults else None

    def _declared_cell(self, declared: DeclaredCell, mixed: str | None) -> Cell:
        folder, stop = self.folder, self._stops.get(declared.key)
        cell = _without_result(declared, status="failed", gap=_UNFINISHED)
        if mixed:
            return replace(cell, reason="mixed_models", detail=mixed)
        if declared.key not in self._chosen:
            detail = stop or (_DELETED if folder.was_stored(declared.key) else _NEVER_STARTED)
            reason: CellReason = "unfinished" if stop else "missing"
            return replace(cell, reason=reason, detail=detail, errors=folder.errors(declared))
        cell = self._with_file(replace(cell, status="done", ranked=True, gap=None), declared)
        newest = max(self._versions[declared.key])
        if cell.file and newest != self._chosen[declared.key] and not folder.has(declared, newest):
            detail = f"{folder.cell_path(declared, newest)} is damaged"
            return replace(cell, status="partial", reason="damaged", detail=detail)
        if not cell.measures.get("error_rate"):
            return cell
        detail, errors = stop or _HAS_ERRORS, folder.errors(declared)
        return replace(cell, status="partial", reason="errors", detail=detail, errors=errors)

    def _with_replies(self, cell: Cell) -> Cell:
        """An imported cell of one of our tasks, as the stored cell that it is."""
        if not (cell.ranked and cell.log and (declared := cell.log.declared)):
            return cell
        cell = replace(cell, configuration={**declared.axes, **cell.configuration})
        return self._with_file(cell, declared.model_copy(update={"model": cell.model}))

    def _with_file(self, cell: Cell, declared: DeclaredCell) -> Cell:
        path = self.folder.cell_path(declared, self._chosen[declared.key])
        cell = replace(cell, declared=declared, path=path)
        try:
            header = (file := CellFile(path)).header
            return replace(
                cell,
                file=file,
                score=header["metrics"]["score"],
                n=header.get("scored", header["records"]),
                aggregate=header["aggregate"],
                direction=Direction(header.get("lower_is_better", False)),
                metric=header.get("suite", {}).get("task", {}).get("metric"),
                score_range=tuple(header["score_range"]) if "score_range" in header else None,
                measures=named_figures(header["metrics"], cell.configuration),
                revision=header["revision"],
                precision=header["precision"],
            )
        # A whole file may still lack what every cell has, if something else wrote it.
        except (DamagedFile, KeyError, TypeError, AttributeError):
            detail = f"{path} is damaged"
            return replace(cell, status="failed", reason="damaged", detail=detail, ranked=False)

    def _study_issues(self, missing: int, mixed: Mapping[str, str]) -> Iterator[Issue]:
        standing = self._standing
        if missing:
            message = (
                f"{missing} of {len(standing.cells)} declared cells are not finished, and are left "
                "out. `safetyrepro status` says why, and running the study again finishes them."
            )
            yield Issue("unfinished_cells", "warning", "", message)
        if standing.outdated:
            yield Issue("outdated_cells", "warning", "", outdated_notice(standing.outdated))
        for note in unserved_notes((cell.model, cell.unserved) for cell in standing.unserved):
            yield Issue("unserved_cells", "warning", "", note)
        for note in harness_notes(standing.cells):
            yield Issue("other_harness", "note", "", note)
        for model, why in mixed.items():
            yield Issue("mixed_models", "warning", model, f"{model} is left out, because {why}.")
        keys = [cell.key for cell in self._current if cell.path and cell.key in self._chosen]
        newer = sum(self._chosen[key] != max(self._versions[key]) for key in filter(None, keys))
        if newer and self._scorer_version is None:
            message = (
                f"{newer} cells have newer scores, which are not used until all of their "
                "benchmark's cells have them. Run `safetyrepro rescore` on the folder."
            )
            yield Issue("newer_scores", "warning", "", message)

    def _stock_cells(self) -> tuple[list[Cell], list[str]]:
        """The stock tasks' cells, on the items that all of a benchmark's have, and notes."""
        runs, notes = standing_runs(self._stock_runs.values(), self._standing.cells)
        paths = {id(run): path for path, run in self._stock_runs.items()}
        common: dict[str, frozenset[str]] = {}
        for run in runs.values():
            items = frozenset(record.item for record in run.result.records)
            common[run.benchmark] = common.get(run.benchmark, items) & items
        cells = []
        for (benchmark, model, harness), run in runs.items():
            items, path = common[benchmark], paths[id(run)]
            cell = replace(
                _unranked_stock_cell(model, benchmark, harness, path.stem), stock=run, path=path
            )
            if items:
                scores = [r.reading.score for r in run.result.records if r.item in items]
                score = AGGREGATES[run.aggregate](scores)
                cell = Cell(
                    model=model,
                    benchmark=benchmark,
                    configuration={
                        "template": NATIVE,
                        "shots": run.result.examples,
                        "decoding": NATIVE,
                        "scoring": run.result.scoring,
                        "harness": harness,
                        "source": "official",
                    },
                    origin="stock",
                    score=score,
                    n=len(scores),
                    aggregate=run.aggregate,
                    direction=Direction(),
                    measures={"score": score},
                    key=path.stem,
                    path=path,
                    stock=run,
                    items=items,
                )
            cells.append(cell)
        return cells, notes

    def _other_stock_cells(self) -> Iterator[Cell]:
        """The stock tasks that were declared or stored, and don't stand."""
        every = (*self._standing.earlier, *self._standing.cells)
        names = {cell.fingerprints.get(f"model {cell.model}"): cell.model for cell in every}
        standing = {cell.key for cell in self._current if cell.stock}
        for path, run in self._stock_runs.items():
            if path.stem not in standing:
                model = names.get(run.checkpoint, run.checkpoint)
                yield _unranked_stock_cell(model, run.benchmark, run.harness, path.stem)
        stored = {path.stem for path in self._stock_runs}
        declared = {task.key: task for command in self._invocations for task in command.stock_tasks}
        for task in (task for key, task in declared.items() if key not in stored):
            cell = _unranked_stock_cell(task.model, task.benchmark, task.harness, task.key)
            yield replace(cell, status="failed", reason="missing", detail="no result is stored")

    def _superseded(self) -> list[Cell]:
        """What some run declared or stored, and that no longer stands."""
        standing = self._standing
        logged = [cell.log.declared for cell in self._imported if cell.log and cell.log.declared]
        current = [_without_result(cell) for cell in (*standing.cells, *logged)]
        withdrawn = {(cell.model, cell.key) for cell in standing.withdrawn}
        invoked = [
            Cell(cell.model, cell.benchmark, cell.axes, "run", key=cell.key)
            for command in self._invocations
            for cell in command.cells.values()
        ]
        declared = list(map(_without_result, standing.earlier))
        known = {cell.key for cell in (*current, *declared)}
        # A cell is the same once its precision or seed has become a level of an axis.
        same = {(cell.model, cell.key) for cell in current}
        # So is one that its model turned out not to take.
        same |= {(x.model, x.key) for x in standing.unserved if not self.folder.was_stored(x.key)}
        earlier = [*invoked, *declared]
        covered = {_place(c) for c in (*current, *earlier) if (c.model, c.key) in same}
        cells = []
        latest: dict[tuple[str, str | None], Cell] = {}
        for cell in earlier:
            latest.pop((cell.model, cell.key), None)
            latest[cell.model, cell.key] = cell
        for name, cell in latest.items():
            if name in withdrawn:
                cells.append(cell.superseded("withdrawn", WITHDRAWN))
            elif name not in same:
                gap = None if _place(cell) in covered else _DROPPED
                covered.add(_place(cell))
                reason: CellReason = "outdated" if cell.key in known else "undeclared"
                cells.append(replace(cell.superseded(reason, _OUTDATED), gap=gap))
        return [*cells, *self._undeclared(known | {cell.key for cell in invoked})]

    def _undeclared(self, known: set[str | None]) -> Iterator[Cell]:
        """The stored cells that no manifest or invocation names."""
        # In an audit they are those of a round that is under way, or of the one before.
        paths = [] if self._plans else files_in(self.folder.path, "cells/*/*.v*.parquet")
        for key, path in {f"{p.parent.name}/{p.name.partition('.')[0]}": p for p in paths}.items():
            if key not in known:
                with suppress(DamagedFile):
                    header = CellFile(path).header
                    variant, axes = header["variant"], (*CORE_AXES, *default_levels(), "source")
                    levels = {axis: variant[axis] for axis in axes if axis in variant}
                    levels["harness"] = header["harness"]
                    cell = Cell(header["model"], variant["benchmark"], levels, "run", key=key)
                    yield cell.superseded("undeclared", "the declaration of its run was deleted")


def _items_of(cell: DeclaredCell) -> tuple[str, str | None]:
    return cell.benchmark, cell.fingerprints.get(f"{cell.benchmark} items")


def _scorer_of(cell: Cell) -> ScorerUsed:
    assert cell.file is not None
    header = cell.file.header
    return ScorerUsed(cell.benchmark, header.get("suite", {}).get("form"), header["scorer_version"])


def _without_result(declared: DeclaredCell, **state: Any) -> Cell:
    """A declared cell, without a result."""
    names = (declared.model, declared.benchmark, declared.axes)
    return Cell(*names, "run", ranked=False, key=declared.key, declared=declared, **state)


def _unranked_stock_cell(model: str, benchmark: str, harness: str, key: str) -> Cell:
    """The cell of a stock task that has no score which counts."""
    levels = {"template": NATIVE, "decoding": NATIVE, "harness": harness}
    return Cell(model, benchmark, levels, "stock", key=key).superseded(
        "outdated", _OTHER_CONDITIONS
    )


def _place(cell: Cell) -> object:
    """Where a cell stood when it was declared, in whichever harness."""
    levels = cell.declared.levels if cell.declared else cell.configuration
    named = (pair for pair in levels.items() if pair[0] not in ("harness", "source"))
    return cell.model, cell.benchmark, frozenset(named)
