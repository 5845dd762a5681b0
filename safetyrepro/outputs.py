"""Files that a user asks for, such as a report. A failed write leaves the earlier file in place."""

from collections.abc import Iterable
from pathlib import Path

from safetyrepro.errors import InputError
from safetyrepro.store.files import writing


def check_out(out: Path, inputs: Iterable[Path] = ()) -> None:
    """Before the work, so that a bad name costs no time and no input."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file.")
    # A finished file is moved into place, which would remove a device or a pipe.
    if out.exists() and not out.is_file():
        raise InputError(f"--out {out} is not a regular file. Name one.")
    if out.exists() and any(each.exists() and out.samefile(each) for each in inputs):
        raise InputError(f"--out {out} is also the input. Name another file.")


def write_out(out: Path, content: str | bytes) -> None:
    with writing(out) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
