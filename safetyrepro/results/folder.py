"""A results folder: `runs/` says what was declared, and `cells/` holds what was finished.

`imports/` holds the runs that were read from logs.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from stat import S_ISREG
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from safetyrepro.digest import digest, file_sha256
from safetyrepro.errors import InputError
from safetyrepro.files import CARD_NAME, FORMAT_VERSION, files_in, write_errors, write_out, writing
from safetyrepro.results.arranging.whole import with_imports
from safetyrepro.results.log_file import ImportedRun, read_run
from safetyrepro.results.manifest import (
    DeclaredCell,
    Manifest,
    Scope,
    outdated_notice,
    read_declaration,
    unserved_notes,
)
from safetyrepro.results.native_table import standing_runs_in
from safetyrepro.results.replies import CellStore, mixed_models
from safetyrepro.results.standing import (
    STANDING_NAME,
    Standing,
    WasFinished,
    check_standing,
    manifest_paths,
    read_standing,
)
from safetyrepro.results.view import StoredCell, View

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
    for path in files_in(folder, "*.json"):
        # A run may remove its file at any moment, and no result depends on one.
        with suppress(OSError, ValueError):
            for reason, keys in _Stops.model_validate_json(path.read_bytes()).cells.items():
                reasons |= dict.fromkeys(keys, reason)
    return reasons


_CARD_SOURCES = (
    *("runs", "invocations", "cells", "imports", "native", "comparisons"),
    *("servers", "stops", "finished"),
)
OWN_NAMES = (
    *_CARD_SOURCES,
    *(CARD_NAME, STANDING_NAME, "summaries", "shards", "suites", "judging", "logs", "locks"),
)
_STAMP = "locks/card.stamp"


def new_run_name() -> str:
    """Sorts by time, and differs between machines that share a folder."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:6]}"


class ResultsFolder(CellStore):
    def exists(self) -> bool:
        """Whether a run or an import has written to it."""
        return bool(self._declaration_paths() or self._import_paths())

    def judging(self) -> "ResultsFolder":
        """Where judges' verdicts are kept, as the cells of a folder of their own."""
        return ResultsFolder(self.path / "judging")

    def import_path(self, key: str) -> Path:
        return self.path / "imports" / f"{key}.run.parquet"

    def imports(self) -> dict[Path, ImportedRun]:
        return {path: read_run(path)[0] for path in self._import_paths()}

    def imported_cells(self) -> list[DeclaredCell]:
        """Those that hold the replies of our own tasks' logs."""
        return _cells_of(self.imports())

    def claim(self, name: str) -> ExitStack | None:
        """A lock that spares two runs the same work. None if another run holds it."""
        try:
            return _lock(self.path, name, blocking=False)
        except Timeout:
            return None

    def note_stops(self, run_name: str, reasons: Mapping[str, str]) -> None:
        """Why a run's cells are unfinished, by their keys."""
        write_stops(self.path / "stops" / f"{run_name}.json", reasons)

    def unfinished(self, declared: Sequence[DeclaredCell]) -> list[Unfinished]:
        reasons, found = read_stops(self.path / "stops"), []
        mixed = mixed_models(self.path, declared)
        for cell in declared:
            if cell.model in mixed:
                found.append(Unfinished(cell, mixed[cell.model]))
            elif not (versions := self.scorer_versions(cell)):
                otherwise = DELETED if self.was_finished(cell) else NEVER_STARTED
                found.append(Unfinished(cell, reasons.get(cell.key, otherwise), self.errors(cell)))
            elif not self.has(cell, max(versions)):
                found.append(Unfinished(cell, f"{self.cell_path(cell, max(versions))} is damaged"))
            elif not self.finished(cell, max(versions)):
                found.append(Unfinished(cell, reasons.get(cell.key, HAS_ERRORS), self.errors(cell)))
        return found

    def logs(self, run_name: str) -> Path:
        return self.path / "logs" / run_name

    def declare(
        self,
        run_name: str,
        study: Mapping[str, Any],
        cells: Sequence[DeclaredCell],
        unserved: Sequence[DeclaredCell] = (),
        scope: Scope | None = None,
    ) -> bool:
        """Whether it differs from the last declaration, and so was written."""
        declaration = Manifest(
            format_version=FORMAT_VERSION,
            study=dict(study),
            cells=list(cells),
            unserved=list(unserved),
            scope=scope,
        )
        is_new = list(map(read_declaration, manifest_paths(self.path)[:1])) != [declaration]
        if is_new:
            values = declaration.model_dump(mode="json")
            text = json.dumps(values | {"digest": digest(values)}, indent=1)
            write_out(self.path / "runs" / f"{run_name}.json", text)
            self.migrate()
        return is_new

    def read_standing(self) -> Standing:
        """Which of the declared cells stand, and which are superseded. It writes nothing."""
        return read_standing(self.path, self._was_finished())

    def migrate(self) -> Standing:
        """Stores the marks of the superseded cells, unless those that are stored still fit."""
        return read_standing(self.path, self._was_finished(), store=True)

    def check_standing(self) -> None:
        """Raises `DamagedFile` if the stored marks were edited."""
        check_standing(self.path, self._was_finished())

    def standing(self) -> list[DeclaredCell]:
        """The declared cells that belong together. A new folder has none."""
        return self.read_standing().cells

    def unserved(self) -> list[DeclaredCell]:
        """Those of its studies' cells that their model's backend can't serve."""
        return self.read_standing().unserved

    def withdrawn(self) -> list[DeclaredCell]:
        """Those that their study gave up when it was narrowed."""
        return self.read_standing().withdrawn

    def declared(self) -> tuple[list[DeclaredCell], int]:
        """The cells that belong together, and how many others are outdated."""
        self._some_declarations()
        standing = self.read_standing()
        return standing.cells, standing.outdated

    def snapshot(self) -> str:
        """A digest of the name, size and time of each file that the card is made from."""
        found = []
        for name in _CARD_SOURCES:
            for path in (self.path / name).rglob("*"):
                with suppress(FileNotFoundError):  # Another run has tidied it away.
                    if S_ISREG((stat := path.stat()).st_mode):
                        found.append((path.parts[-2:], stat.st_size, stat.st_mtime_ns))
        return digest(version("safetyrepro"), sorted(found))

    def card_is_current(self) -> bool:
        """Whether the card and all that it is made from are as they were at `note_card`."""
        with suppress(OSError):
            return (self.path / _STAMP).read_bytes() == self._stamp(self.snapshot())
        return False

    def note_card(self, snapshot: str) -> None:
        """Notes that the card was made from the folder as it was at this `snapshot`."""
        with write_errors(self.path / _STAMP):
            write_out(self.path / _STAMP, self._stamp(snapshot))

    def _stamp(self, snapshot: str) -> bytes:
        return f"{snapshot} {file_sha256(self.path / CARD_NAME)}".encode()

    def _was_finished(self) -> WasFinished:
        stopped = cache(partial(read_stops, self.path / "stops"))
        # A run that declared no scope marked no cell, and only noted those that it left.
        return lambda key, scoped: self.was_stored(key) or not (scoped or key in stopped())

    def _some_declarations(self) -> list[Manifest]:
        if not self.exists():
            raise InputError(
                f"{self.path} is not a results folder: it has no runs/*.json. "
                "Give the --out folder of safetyrepro run or safetyrepro import."
            )
        return self.declarations()

    def current(self, scorer_version: int | None = None) -> View:
        """The finished cells that belong together."""
        self._some_declarations()
        standing = self.read_standing()
        declared, outdated = standing.cells, standing.outdated
        imports = self.imports()
        # Imported replies are read under the same scorer version as the rest of their benchmark.
        mixed = mixed_models(self.path, declared)
        usable = [cell for cell in declared if cell.model not in mixed]
        every = self.stored([*usable, *_cells_of(imports)], scorer_version)
        swept = {id(cell) for cell in declared}
        stored = [each for each in every if id(each.declared) in swept]
        if not (stored or imports):
            raise InputError(
                f"{self.path}: no cell is finished yet. `safetyrepro status` says why, and running "
                "the study again finishes them."
                + (f" {outdated_notice(outdated)}" if outdated else "")
            )
        caveats = []
        if missing := len(usable) - len(stored):
            caveats.append(
                f"{missing} of {len(declared)} declared cells are not finished, and are left "
                "out. `safetyrepro status` says why, and running the study again finishes them."
            )
        if outdated:
            caveats.append(outdated_notice(outdated))
        caveats += unserved_notes((cell.model, cell.unserved) for cell in standing.unserved)
        caveats += (f"{model} is left out, because {why}." for model, why in mixed.items())
        newer = sum(each.path != self._newest_path(each.declared) for each in every)
        if newer and scorer_version is None:
            caveats.append(
                f"{newer} cells have newer scores, which are not used until all of their "
                "benchmark's cells have them. Run `safetyrepro rescore` on the folder."
            )
        stock_runs, notes = standing_runs_in(self.path, declared)
        view = View(
            tuple(stored), (*caveats, *notes), standing.labels, stock_runs, version=scorer_version
        )
        return with_imports(view, imports, {each.declared.key: each for each in every})

    def stored(
        self, declared: Sequence[DeclaredCell], scorer_version: int | None = None
    ) -> list[StoredCell]:
        """The finished ones, each benchmark's under the newest scorer version that all have.

        With `scorer_version`, no later one counts.
        """
        finished = [(cell, found) for cell in declared if (found := self.scorer_versions(cell))]
        common: dict[str, set[int]] = {}
        for cell, versions in finished:
            usable = {each for each in versions if scorer_version is None or each <= scorer_version}
            common[cell.benchmark] = common.get(cell.benchmark, usable) & usable
            if not usable:
                raise InputError(
                    f"{self.path}: a cell of {cell.benchmark} has no scores of version "
                    f"{scorer_version} or earlier. Its earliest is {min(versions)}."
                )
            if not common[cell.benchmark]:
                raise InputError(
                    f"{self.path}: the cells of {cell.benchmark} were scored by different scorer "
                    "versions. Run `safetyrepro rescore` on the folder."
                )
        return [
            StoredCell(cell, self.cell_path(cell, max(common[cell.benchmark])))
            for cell, _ in finished
        ]

    def declarations(self) -> list[Manifest]:
        """Newest first."""
        return [read_declaration(path) for path in self._declaration_paths()]

    def _declaration_paths(self) -> list[Path]:
        return manifest_paths(self.path)

    def _import_paths(self) -> list[Path]:
        return files_in(self.path / "imports", "*.run.parquet")


def _cells_of(imports: Mapping[Path, ImportedRun]) -> list[DeclaredCell]:
    return [run.own.cell for run in imports.values() if run.own and run.own.cell]


def turn(folder: Path, name: str) -> ExitStack:
    """A lock on a results folder, for which it waits as long as another run holds it."""
    return _lock(folder, name, blocking=True)


def _lock(folder: Path, name: str, *, blocking: bool) -> ExitStack:
    """A lock that ends when it is closed or its process ends.

    No result depends on one, so where the file system has no locks, every one is granted.
    """
    held, path = ExitStack(), folder / "locks" / f"{name}.lock"
    lock = FileLock(path, blocking=blocking, thread_local=False, fallback_to_soft=False)
    try:
        held.enter_context(lock)
    except Timeout:
        raise
    except (OSError, NotImplementedError):
        pass
    return held
