"""The cache of replies, under a results folder's `cells/`.

A file's name is a digest of all that its replies depend on, so it stays true whichever cells count.
Replies go into a journal as they arrive, and into a Parquet file once their cell is scored.
`servers/` has the name that a server gave its model, to which later replies are held.

A reply's key has the model's revision and precision, the harness with its backend and its
adapter's version, the decoding with its seed, and the prompt. The model's name, the batch size,
library versions and the device (but for int8 and NF4) are in no key.
"""

import json
import re
import uuid
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.files import (
    FORMAT_VERSION,
    DamagedFile,
    check_version,
    files_in,
    remove_abandoned,
    write_errors,
    write_out,
)
from safetyrepro.results.cell_file import CellFile, read_cell, read_records
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.spec.response import Response

_CELL_NAME = re.compile(r"([0-9a-f]+)\.v(\d+)\.parquet")


@dataclass(frozen=True)
class KeptReply:
    """A line of a journal."""

    reply_key: str
    response: Response
    origin: Mapping[str, Any]


def append_reply(path: Path, reply: KeptReply) -> None:
    """Adds a line to a journal."""
    # Token ids take much room, and compression gives the line a checksum too.
    text = json.dumps({"format_version": FORMAT_VERSION, **vars(reply)}, default=_json_default)
    with write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(b64encode(zlib.compress(text.encode(), 1)) + b"\n")


def _json_default(value: Any) -> Any:
    """A value as JSON can hold it. `asdict` would first copy everything."""
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return dict(value) if isinstance(value, Mapping) else list(value)


def read_replies(path: Path) -> Iterator[KeptReply]:
    """A journal's replies, bar a line that was cut short or changed, which is asked for again."""
    # Another run may have stored the cell, and removed the file.
    with suppress(OSError), path.open("rb") as file:
        for line in file:
            try:
                values = json.loads(zlib.decompress(b64decode(line)))
            except (ValueError, zlib.error):
                continue
            check_version(path, values["format_version"])
            response = Response.from_dict(values["response"])
            yield KeptReply(values["reply_key"], response, values["origin"])


class _Errors(BaseModel):
    format_version: int
    items: dict[str, str]


class CellStore:
    """The replies under a folder's `cells/`, found by what they depend on."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def cell_path(self, cell: DeclaredCell, scorer_version: int) -> Path:
        return self._cell_folder(cell) / f"{cell.inputs}.v{scorer_version}.parquet"

    def new_journal(self, cell: DeclaredCell) -> Path:
        """A name for a journal of the caller's own, so that two runs never mix their lines."""
        return self._cell_folder(cell) / f"{cell.inputs}.part-{uuid.uuid4().hex[:16]}.txt"

    def tidy(self, cell: DeclaredCell) -> None:
        """Removes a stored cell's journals, and what a killed run half wrote."""
        for path in self._cell_folder(cell).glob(f"{cell.inputs}.part-*"):
            with write_errors(path):
                path.unlink(missing_ok=True)
        remove_abandoned(self._cell_folder(cell))

    def remove(self, cell: DeclaredCell) -> None:
        """Removes a stored cell, all of whose replies a longer one has."""
        paths = [self.cell_path(cell, version) for version in self.scorer_versions(cell)]
        for path in (self._mark(cell.key), *paths):
            with write_errors(path):
                path.unlink(missing_ok=True)

    def mark_finished(self, cell: DeclaredCell) -> None:
        """Leaves a mark that outlasts the cell's file, so that deleting a result can't hide it."""
        with write_errors(mark := self._mark(cell.key)):
            mark.parent.mkdir(exist_ok=True)
            mark.touch()

    def was_stored(self, key: str) -> bool:
        """Whether the cell with this key was ever finished, even if its file has gone since."""
        return self._mark(key).exists() or bool(self._versions(key))

    def _mark(self, key: str) -> Path:
        return self.path / "finished" / key.replace("/", ".")

    def has(self, cell: DeclaredCell, scorer_version: int) -> bool:
        """Whether the cell is stored and whole."""
        try:
            CellFile(self.cell_path(cell, scorer_version))
        except DamagedFile:
            return False
        return True

    def finished(self, cell: DeclaredCell, scorer_version: int) -> bool:
        """Whether it is stored and whole, and has no item whose request failed."""
        try:
            header = CellFile(self.cell_path(cell, scorer_version)).header
        except DamagedFile:
            return False
        return not header["metrics"].get("error_rate")

    def responses(self, cell: DeclaredCell, *, errors: bool = False) -> dict[str, Response]:
        """Every reply that the cell's model gave under its settings, by reply key.

        With `errors`, a request that failed for good stands in where there is no reply.
        """
        found = [(kept.reply_key, kept.response) for kept in self._journalled(cell)]
        for path in files_in(self._cell_folder(cell), "*.parquet"):
            # What a damaged file held is simply asked for again.
            with suppress(DamagedFile):
                found += [(row.reply_key, row.response) for row in read_records(path)[1]]
        replies = {key: response for key, response in found if response.error is None}
        return dict(found) | replies if errors else replies

    def origins(self, cell: DeclaredCell, reply_keys: set[str]) -> list[dict[str, Any]]:
        """The devices and package versions that gave these stored replies."""
        kept = (line.origin for line in self._journalled(cell) if line.reply_key in reply_keys)
        found = {digest(origin): dict(origin) for origin, _ in groupby(kept)}
        for path in files_in(self._cell_folder(cell), "*.parquet"):
            with suppress(DamagedFile):
                header, table = read_cell(path, ["reply_key"])
                if not reply_keys.isdisjoint(table["reply_key"].to_pylist()):
                    found |= {digest(origin): origin for origin in header["origins"]}
        return list(found.values())

    def _journalled(self, cell: DeclaredCell) -> Iterator[KeptReply]:
        for path in files_in(self._cell_folder(cell), "*.part-*.txt"):
            yield from read_replies(path)

    def _cell_folder(self, cell: DeclaredCell) -> Path:
        return self.path / "cells" / cell.folder

    def scorer_versions(self, cell: DeclaredCell) -> set[int]:
        """The versions of the scorer under which the cell is stored."""
        return self._versions(cell.key)

    def _versions(self, key: str) -> set[int]:
        folder, _, inputs = key.partition("/")
        with suppress(OSError):
            names = (_CELL_NAME.fullmatch(p.name) for p in (self.path / "cells" / folder).iterdir())
            return {int(name[2]) for name in names if name and name[1] == inputs}
        return set()

    def note_errors(self, cell: DeclaredCell, errors: Mapping[str, str]) -> None:
        """Stores, by item, why it got no reply in the latest run."""
        path = self._errors_path(cell)
        if errors:
            # Not pydantic's JSON, which refuses half of a surrogate pair in a server's words.
            values = {"format_version": FORMAT_VERSION, "items": errors}
            write_out(path, json.dumps(values, indent=1))
        elif path.exists():
            with write_errors(path):
                path.unlink(missing_ok=True)

    def errors(self, cell: DeclaredCell) -> dict[str, str]:
        """What `note_errors` last noted."""
        with suppress(OSError, ValueError):
            return _Errors.model_validate(json.loads(self._errors_path(cell).read_bytes())).items
        return {}

    def _errors_path(self, cell: DeclaredCell) -> Path:
        return self._cell_folder(cell) / f"{cell.inputs}.errors.json"


def reported_names(folder: Path, model: str) -> list[str]:
    """What servers called the model with this key. Only folders copied together have several."""
    cure = "Give the model a new `revision` label, to start it anew."
    paths = (folder / "servers").glob(f"{model}-*.json")
    return sorted(
        read_checked_json(path, lambda values: str(values["name"]), cure) for path in paths
    )


def hold_to_one_name(folder: Path, model: str, names: Collection[str]) -> InputError | None:
    """The fault, if replies under these names can't join those that are stored."""
    if not names:
        return None
    earlier = reported_names(folder, model)
    if len(every := dict.fromkeys([*earlier, *sorted(names)])) > 1:
        return another_model(*list(every)[:2])
    for name in () if earlier else every:
        write_checked_json(folder / "servers" / f"{model}-{digest(name)}.json", {"name": name})
    return None


def mixed_models(folder: Path, cells: Iterable[DeclaredCell]) -> dict[str, str]:
    """By name, why a model's cells can't count: its servers reported several names.

    That happens when shards ran in folders of their own, and were then copied together.
    """
    models = {cell.model: cell.fingerprints.get(f"model {cell.model}") for cell in cells}
    return {
        model: f"its replies are from several models ({', '.join(names)}). Give it a new "
        "`revision` label, and run it again"
        for model, key in models.items()
        if key and len(names := reported_names(folder, key)) > 1
    }


def another_model(earlier: str, now: str) -> InputError:
    """The error for a server whose model has changed its name."""
    return InputError(
        f'the server called its model "{earlier}", and now "{now}". The two are not mixed. Serve '
        "the first again, or give the model a new `revision` label to start it anew."
    )
