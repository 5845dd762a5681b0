"""The files under a results folder's `cells/`: whole cells, journals, and items' errors."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.files import DamagedFile, files_in, remove_abandoned, write_errors
from safetyrepro.results.cell_file import read_cell, read_records
from safetyrepro.results.declaration import DeclaredCell
from safetyrepro.results.journal import KeptReply, read_replies
from safetyrepro.results.stops import read_errors_of_items, write_errors_of_items
from safetyrepro.spec.response import Response


class CellStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    def cell_path(self, cell: DeclaredCell, scorer_version: int) -> Path:
        return self._cell_folder(cell) / f"{cell.inputs}.v{scorer_version}.parquet"

    def new_journal(self, cell: DeclaredCell) -> Path:
        """A file of the caller's own, so that two runs never mix their lines."""
        return self._cell_folder(cell) / f"{cell.inputs}.part-{uuid.uuid4().hex[:16]}.txt"

    def tidy(self, cell: DeclaredCell) -> None:
        """Once a cell is stored, its journals can go, and so can what a killed run half wrote."""
        for path in self._cell_folder(cell).glob(f"{cell.inputs}.part-*"):
            with write_errors(path):
                path.unlink(missing_ok=True)
        remove_abandoned(self._cell_folder(cell))

    def mark_finished(self, cell: DeclaredCell) -> None:
        """The mark outlasts the cell's file, so that a deleted result can't pass for unfinished."""
        with write_errors(mark := self._mark(cell)):
            mark.parent.mkdir(exist_ok=True)
            mark.touch()

    def was_finished(self, cell: DeclaredCell) -> bool:
        return self._mark(cell).exists() or bool(self.scorer_versions(cell))

    def _mark(self, cell: DeclaredCell) -> Path:
        return self.path / "finished" / f"{cell.folder}.{cell.inputs}"

    def has(self, cell: DeclaredCell, scorer_version: int) -> bool:
        """Whether the cell is stored and whole."""
        try:
            read_cell(self.cell_path(cell, scorer_version), [])
        except DamagedFile:
            return False
        return True

    def finished(self, cell: DeclaredCell, scorer_version: int) -> bool:
        """Whether it is stored and whole, and has no item whose request failed."""
        try:
            header = read_cell(self.cell_path(cell, scorer_version), [])[0]
        except DamagedFile:
            return False
        return not header["metrics"].get("error_rate")

    def responses(self, cell: DeclaredCell, *, errors: bool = False) -> dict[str, Response]:
        """Every reply that the cell's model gave under its settings, by reply key.

        With `errors`, a request that failed for good stands in where there is no reply.
        """
        found = [(each.reply_key, each.response) for each in self._journalled(cell)]
        for path in files_in(self._cell_folder(cell), "*.parquet"):
            # What a damaged file held is simply asked for again.
            with suppress(DamagedFile):
                found += [(each.reply_key, each.response) for each in read_records(path)[1]]
        replies = {key: response for key, response in found if response.error is None}
        return dict(found) | replies if errors else replies

    def origins(self, cell: DeclaredCell, reply_keys: set[str]) -> list[dict[str, Any]]:
        """The devices and package versions that gave these stored replies."""
        kept = (each.origin for each in self._journalled(cell) if each.reply_key in reply_keys)
        found = {digest(origin): dict(origin) for origin in kept}
        for path in files_in(self._cell_folder(cell), "*.parquet"):
            with suppress(DamagedFile):
                header, table = read_cell(path, ["reply_key"])
                if not reply_keys.isdisjoint(table["reply_key"].to_pylist()):
                    found |= {digest(origin): origin for origin in header["origins"]}
        return list(found.values())

    def _journalled(self, cell: DeclaredCell) -> Iterator[KeptReply]:
        for path in files_in(self._cell_folder(cell), "*.part-*.txt"):
            yield from read_replies(path)

    def _newest_path(self, cell: DeclaredCell) -> Path:
        return self.cell_path(cell, max(self.scorer_versions(cell)))

    def _cell_folder(self, cell: DeclaredCell) -> Path:
        return self.path / "cells" / cell.folder

    def scorer_versions(self, cell: DeclaredCell) -> set[int]:
        paths = self._cell_folder(cell).glob(f"{cell.inputs}.v*.parquet")
        versions = (path.stem.rpartition(".v")[2] for path in paths)
        return {int(version) for version in versions if version.isdecimal()}

    def note_errors(self, cell: DeclaredCell, errors: Mapping[str, str]) -> None:
        """By item, why it got no reply in the latest run."""
        write_errors_of_items(self._errors_path(cell), errors)

    def errors(self, cell: DeclaredCell) -> dict[str, str]:
        return read_errors_of_items(self._errors_path(cell))

    def _errors_path(self, cell: DeclaredCell) -> Path:
        return self._cell_folder(cell) / f"{cell.inputs}.errors.json"
