"""A results folder: its layout, and the manifests, stops and locks that runs write to it.

Replies:
    cells/<task>-<settings>/<inputs>.v<scorer version>.parquet
                    One cell's replies and scores, named by a digest of all that they depend on.
    judging/        Judges' verdicts, laid out in the same way.
    imports/        For each run of an imported log: its settings, figures and records.
    native/         Each stock task's records and steps, from `compare`.
    suites/         The items that were used of a suite, or of a harness's task.
    servers/        The name that a server reported for its model.

What was asked for, and how it went:
    runs/           Each study with the cells that it declared, or an audit's plan and rungs.
    invocations/    Each command's options, resolved study and git commit.
    labels/         The labels that each command took in.
    stops/          Why a run left cells unfinished. A server's own words may name its hosts.
    finished/       An empty file for each cell that was ever finished.
    comparisons/    What `compare` found, for the report.
    logs/           The harnesses' output and their own logs.
    card.json       The card, as the last command left it. Shards leave theirs in shards/.

Made again if they are deleted:
    standing.json   Which declared cells stand, and which are superseded.
    summaries/      For each cell, the figures that its card needs.
    locks/          Files that keep two runs off one group.

A later run adds results and deletes none, but for a journal, `*.part-*.txt`, which gains a line
for each reply until its cell is stored. Hidden files are never read.
"""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from safetyrepro.digest import digest, file_sha256
from safetyrepro.errors import InputError
from safetyrepro.files import CARD_NAME, FORMAT_VERSION, files_in, write_errors, write_out
from safetyrepro.grouping import grouped
from safetyrepro.results.log_file import ImportedRun, read_run
from safetyrepro.results.manifest import AuditState, DeclaredCell, Manifest, RunScope, read_manifest
from safetyrepro.results.replies import CellStore
from safetyrepro.results.standing import (
    STANDING_NAME,
    Standing,
    WasFinished,
    check_standing,
    manifest_paths,
    read_standing,
)

_CARD_SOURCES = (
    *("runs", "invocations", "cells", "imports", "native", "comparisons"),
    *("servers", "stops", "finished", "labels"),
)
OWN_NAMES = (
    *_CARD_SOURCES,
    *(CARD_NAME, STANDING_NAME, "summaries", "shards", "suites", "judging", "logs", "locks"),
)
"""All that the top of a results folder may hold."""
_STAMP = "locks/card.stamp"
_AUDIT_SUFFIX = "-audit.json"


class _Stops(BaseModel):
    format_version: int
    cells: dict[str, list[str]]
    """The cells' keys, by reason."""


def new_run_name() -> str:
    """A name that sorts by time, and differs between machines that share a folder."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:6]}"


class ResultsFolder(CellStore):
    """The replies that runs have stored, and the record of which cells those runs asked for."""

    def exists(self) -> bool:
        """Whether a run or an import has written to it."""
        return bool(manifest_paths(self.path) or self._import_paths())

    def require(self) -> None:
        """Raises `InputError` unless it exists."""
        if not self.exists():
            raise InputError(
                f"{self.path} is not a results folder: it has no runs/*.json. "
                "Give the --out folder of safetyrepro run or safetyrepro import."
            )

    def judging(self) -> "ResultsFolder":
        """Where judges' verdicts are kept, as the cells of a folder of their own."""
        return ResultsFolder(self.path / "judging")

    def logs(self, run_name: str) -> Path:
        """Where a run's harnesses leave their output."""
        return self.path / "logs" / run_name

    def import_path(self, key: str) -> Path:
        """The file of the imported run with this key."""
        return self.path / "imports" / f"{key}.run.parquet"

    def imports(self) -> dict[Path, ImportedRun]:
        """The runs that were read from logs, by their files."""
        return {path: read_run(path)[0] for path in self._import_paths()}

    def imported_cells(self) -> list[DeclaredCell]:
        """The cells that hold the replies of our own tasks' logs."""
        return [run.declared for run in self.imports().values() if run.declared]

    def declare(
        self,
        run_name: str,
        study: Mapping[str, Any],
        cells: Sequence[DeclaredCell],
        unserved: Sequence[DeclaredCell] = (),
        scope: RunScope | None = None,
    ) -> bool:
        """Puts a run's cells on record, and marks those that they supersede.

        Args:
            run_name: From `new_run_name`.
            study: As JSON.
            cells: All that the study asks for, even if this run is a shard of it.
            unserved: Those that their model's backend can't serve.
            scope: How much of its study the run speaks for. Without one, it only adds cells.

        Returns:
            Whether it differs from the last run's manifest, and so was written.
        """
        path = self.path / "runs" / f"{run_name}.json"
        return self._write_manifest(path, study=study, cells=cells, unserved=unserved, scope=scope)

    def declare_audit(
        self,
        study: Mapping[str, Any],
        cells: Sequence[DeclaredCell],
        unserved: Sequence[DeclaredCell],
        state: AuditState,
    ) -> None:
        """Puts an audit's cells on record, in place of those of its last round."""
        path = self._audit_path() or self.path / "runs" / f"{new_run_name()}{_AUDIT_SUFFIX}"
        self._write_manifest(path, study=study, cells=cells, unserved=unserved, audit=state)

    def audit(self) -> Manifest | None:
        """The manifest of the audit that the folder holds, if it holds one."""
        return read_manifest(path) if (path := self._audit_path()) else None

    def refuse_audit(self) -> None:
        """Raises `InputError` if it holds an audit, to which nothing may be added."""
        if self._audit_path():
            raise InputError(
                f"{self.path} holds an audit, whose tests hold only for its own cells. Give "
                "another --out, or go on with `safetyrepro audit`."
            )

    def _audit_path(self) -> Path | None:
        return next((x for x in manifest_paths(self.path) if x.name.endswith(_AUDIT_SUFFIX)), None)

    def _write_manifest(self, path: Path, **fields: Any) -> bool:
        manifest = Manifest(format_version=FORMAT_VERSION, **fields)
        is_new = list(map(read_manifest, manifest_paths(self.path)[:1])) != [manifest]
        if is_new:
            values = manifest.model_dump(mode="json", by_alias=True)
            write_out(path, json.dumps(values | {"digest": digest(values)}, indent=1))
            self.migrate()
        return is_new

    def read_standing(self) -> Standing:
        """Which of the declared cells stand, and which are superseded. It writes nothing."""
        return read_standing(self.path, self._was_finished())

    def migrate(self) -> None:
        """Stores the marks of the superseded cells, unless those that are stored still fit."""
        read_standing(self.path, self._was_finished(), store=True)

    def check_standing(self) -> None:
        """Raises `DamagedFile` if the stored marks were edited."""
        check_standing(self.path, self._was_finished())

    def standing(self) -> list[DeclaredCell]:
        """The declared cells that belong together. A new folder has none."""
        return self.read_standing().cells

    def withdrawn(self) -> list[DeclaredCell]:
        """The cells that their study gave up when it was narrowed."""
        return self.read_standing().withdrawn

    def note_stops(self, run_name: str, reasons: Mapping[str, str]) -> None:
        """Notes why a run's cells are unfinished, by their keys. With none, it leaves no file."""
        path = self.path / "stops" / f"{run_name}.json"
        if reasons:
            cells = grouped(reasons, reasons.__getitem__)
            stops = _Stops(format_version=FORMAT_VERSION, cells=cells)
            write_out(path, stops.model_dump_json(indent=1))
        else:
            with write_errors(path):
                path.unlink(missing_ok=True)

    def stops(self) -> dict[str, str]:
        """By a cell's key, why the latest run to attempt it left it unfinished."""
        reasons: dict[str, str] = {}
        for path in files_in(self.path / "stops", "*.json"):
            # A run may remove its file at any moment, and no result depends on one.
            with suppress(OSError, ValueError):
                for reason, keys in _Stops.model_validate_json(path.read_bytes()).cells.items():
                    reasons |= dict.fromkeys(keys, reason)
        return reasons

    def claim(self, name: str) -> ExitStack | None:
        """A lock that spares two runs the same work. None if another run holds it."""
        try:
            return _lock(self.path, name, blocking=False)
        except Timeout:
            return None

    def snapshot(self) -> str:
        """A digest of the name, size and time of each file that the card is made from."""
        found = []
        for source in _CARD_SOURCES:
            for folder, _, names in os.walk(self.path / source):
                parent = Path(folder).name
                for name in names:
                    with suppress(FileNotFoundError):  # Another run has tidied it away.
                        stat = os.stat(f"{folder}/{name}")  # noqa: PTH116 (a third of the time)
                        found.append((parent, name, stat.st_size, stat.st_mtime_ns))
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
        stopped = cache(self.stops)
        # A run that declared no scope marked no cell, and only noted those that it left.
        return lambda key, scoped: self.was_stored(key) or not (scoped or key in stopped())

    def _import_paths(self) -> list[Path]:
        return files_in(self.path / "imports", "*.run.parquet")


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
