"""Finds files, and writes each one whole or not at all, so a failed write loses nothing."""

import errno
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from safetyrepro.errors import InputError

FORMAT_VERSION = 2
"""The format of the results files that are written. Those of format 1 are read as well."""
CARD_NAME = "card.json"

# No write takes this long, whatever the clocks of the machines that share a folder say.
_ABANDONED_AFTER_SECONDS = 24 * 3600


class DamagedFile(InputError):
    """The error for a file of a results folder that can't be read."""

    @classmethod
    def cell(cls, path: Path) -> "DamagedFile":
        return cls(f"{path} is damaged. Run the study again to redo this cell.")


def check_version(path: Path, version: object) -> None:
    """Refuses a file that a later release wrote."""
    if version not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path}: this is results format {version}, and this SafetyRepro reads formats "
            f"up to {FORMAT_VERSION}. Upgrade SafetyRepro."
        )


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Lists files in order, without hidden ones such as the `._NAME` that macOS adds to a copy."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def cache_folder() -> Path:
    """Our cache: `SAFETYREPRO_CACHE`, or the platform's usual place. It may not exist yet."""
    if chosen := os.environ.get("SAFETYREPRO_CACHE"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("safetyrepro")


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a name to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Removes what `replacing` left in a folder when its process was killed."""
    for path in folder.glob(".*.partial"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink()


@contextmanager
def writing(path: Path, option: str = "--out") -> Iterator[Path]:
    """Writes a file that the user asked for, as `replacing` does, with errors that name a cure."""
    with write_errors(path, option), replacing(path) as partial:
        yield partial


@contextmanager
def write_errors(path: Path, option: str = "--out") -> Iterator[None]:
    """Turns a failure to write `path` into an error that names the cure."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Make room, or choose" if full else "Choose"
        raise InputError(
            f"can't write {path}: {error.strerror or error}. {cure} another {option}."
        ) from None


def check_out(out: Path, inputs: Iterable[Path] = (), option: str = "--out") -> None:
    """Refuses a bad `--out` file. Call it before the work, so that no time or input is lost."""
    if out.is_dir():
        raise InputError(f"{option} {out} is a folder. Name a file.")
    # A finished file is moved into place, which would remove a device or a pipe.
    if out.exists() and not out.is_file():
        raise InputError(f"{option} {out} is not a regular file. Name one.")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{option} {out} is also the input. Name another file.")


def write_out(out: Path, content: str | bytes, option: str = "--out") -> None:
    """Writes a whole file, as UTF-8 if it is text."""
    with writing(out, option) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
