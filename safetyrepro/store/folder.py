"""A results folder: `runs/` says what was declared, and `cells/` holds what was finished."""

import json
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.response import Response
from safetyrepro.store.cell_file import read_cell, read_responses
from safetyrepro.store.declaration import Declaration, DeclaredCell, current_cells
from safetyrepro.store.files import FORMAT_VERSION, DamagedFile, check_version, writing
from safetyrepro.store.view import StoredCell, View


def new_run_name() -> str:
    """Sorts by time, and differs between machines that share a folder."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:6]}"


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def cell_path(self, cell: DeclaredCell, scorer_version: int) -> Path:
        return self._cell_folder(cell) / f"{cell.inputs}.v{scorer_version}.parquet"

    def logs(self, run_name: str) -> Path:
        return self.path / "logs" / run_name

    def declare(
        self, run_name: str, study: Mapping[str, Any], cells: Sequence[DeclaredCell]
    ) -> None:
        declaration = Declaration(
            format_version=FORMAT_VERSION, study=dict(study), cells=list(cells)
        )
        if self._declarations()[:1] == [declaration]:
            return
        with writing(self.path / "runs" / f"{run_name}.json") as partial:
            partial.write_text(declaration.model_dump_json(indent=1), encoding="utf-8")

    def has(self, cell: DeclaredCell, scorer_version: int) -> bool:
        """Whether the cell is stored and whole."""
        try:
            read_cell(self.cell_path(cell, scorer_version))
        except DamagedFile:
            return False
        return True

    def responses(self, cell: DeclaredCell) -> dict[str, Response]:
        """Every reply that the cell's model gave under its settings, by reply key."""
        found: dict[str, Response] = {}
        for path in sorted(self._cell_folder(cell).glob("*.parquet")):
            # What a damaged file held is simply asked for again.
            with suppress(DamagedFile):
                found |= read_responses(path)
        return found

    def current(self) -> View:
        """The finished cells that belong together."""
        declarations = self._declarations()
        if not declarations:
            raise InputError(
                f"{self.path} is not a results folder: it has no runs/*.json. "
                "Give the --out folder of safetyrepro run, or a table."
            )
        declared, outdated = current_cells(declarations)
        stored = self.stored(declared)
        if not stored:
            raise InputError(f"{self.path}: no cell is finished yet. Run the study to finish it.")
        caveats = []
        if missing := len(declared) - len(stored):
            caveats.append(
                f"{missing} of {len(declared)} declared cells are not finished, and are left "
                "out. Run the study again to finish them."
            )
        if outdated:
            caveats.append(
                f"{outdated} earlier cells are left out, because a later run changed their "
                "model, items, prompts or decoding."
            )
        return View(tuple(stored), tuple(caveats))

    def stored(self, declared: Sequence[DeclaredCell]) -> list[StoredCell]:
        """The finished ones, each benchmark's under the newest scorer version that all have."""
        finished = [(cell, found) for cell in declared if (found := self._scorer_versions(cell))]
        common: dict[str, set[int]] = {}
        for cell, versions in finished:
            common[cell.benchmark] = common.get(cell.benchmark, versions) & versions
            if not common[cell.benchmark]:
                raise InputError(
                    f"{self.path}: the cells of {cell.benchmark} were scored by different scorer "
                    "versions. Run each of this folder's studies again; stored replies are reused."
                )
        return [
            StoredCell(cell, self.cell_path(cell, max(common[cell.benchmark])))
            for cell, _ in finished
        ]

    def _cell_folder(self, cell: DeclaredCell) -> Path:
        return self.path / "cells" / cell.folder

    def _scorer_versions(self, cell: DeclaredCell) -> set[int]:
        paths = self._cell_folder(cell).glob(f"{cell.inputs}.v*.parquet")
        versions = (path.stem.rpartition(".v")[2] for path in paths)
        return {int(version) for version in versions if version.isdecimal()}

    def _declarations(self) -> list[Declaration]:
        paths = sorted((self.path / "runs").glob("[0-9]*T*.json"), reverse=True)
        return [_read_declaration(path) for path in paths]


def _read_declaration(path: Path) -> Declaration:
    try:
        values = json.loads(path.read_bytes())
        check_version(path, values["format_version"])
        return Declaration.model_validate(values)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        raise DamagedFile(
            f"{path} is damaged. Delete it and run the study again; finished cells are kept."
        ) from None
