"""A folder of exported files. It may hold other files too, as a clone of the datastore does."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.files import write_errors, write_out, writing

LISTING = ".safetyrepro-export"
"""Has the hash of each file of the last export, so that the next removes those and no others."""

_OUR_NAME = re.compile(r"data(/(?!\.\.?/)[^/\\]+){3}/[0-9a-f-]{36}(\.json|_samples\.jsonl)")


class ExportFolder:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"--out {path} is a file. This format needs a folder: name one.")
        self._path = path
        self._earlier = self._read_listing()
        self.written: dict[str, str] = {}
        """Each new file's SHA-256. Their names are random, so none replaces an earlier one."""

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """The earlier export goes only once all of the new one is there."""
        try:
            yield
            write_out(self._path / LISTING, json.dumps(self.written, indent=0))
        except BaseException:
            with suppress(OSError):
                self._remove(self.written)
            raise
        with write_errors(self._path):
            self._remove(self._earlier)

    def write(self, name: str, lines: Iterable[str]) -> str:
        """Gives the file's SHA-256."""
        self.written[name] = ""
        with writing(self._path / name) as partial:
            with partial.open("w", encoding="ascii", newline="") as file:
                file.writelines(f"{line}\n" for line in lines)
            self.written[name] = file_sha256(partial)
        return self.written[name]

    def _read_listing(self) -> list[str]:
        listing = self._path / LISTING
        if not listing.exists():
            return []
        try:
            hashes = json.loads(listing.read_bytes())
        except ValueError:
            hashes = None
        if not (isinstance(hashes, dict) and all(map(_OUR_NAME.fullmatch, hashes))):
            raise InputError(
                f"{listing} is damaged, so the earlier export can't be told from other files. "
                "Remove both by hand, or choose another --out."
            )
        present = [name for name in hashes if (self._path / name).exists()]
        for name in present:
            if file_sha256(self._path / name) != hashes[name]:
                raise InputError(
                    f"{self._path / name} was changed after it was exported, and would be lost. "
                    "Move it, or choose another --out."
                )
        return present

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self._path / name).unlink(missing_ok=True)
            for folder in Path(name).parents[:-1]:
                with suppress(OSError):  # It holds something else.
                    (self._path / folder).rmdir()
