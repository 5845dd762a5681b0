"""What holds for every file of a results folder: it has a format version, and is whole."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetyrepro.atomic import replacing
from safetyrepro.errors import InputError

FORMAT_VERSION = 1
CARD_NAME = "card.json"


class DamagedFile(InputError):
    """A file of a results folder can't be read."""

    @classmethod
    def cell(cls, path: Path) -> "DamagedFile":
        return cls(f"{path} is damaged. Run the study again to redo this cell.")


def check_version(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: this is results format {version}, and this SafetyRepro reads format "
            f"{FORMAT_VERSION}. Upgrade SafetyRepro."
        )


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    with write_errors(path), replacing(path) as partial:
        yield partial


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Make room, or choose" if full else "Choose"
        raise InputError(
            f"can't write {path}: {error.strerror or error}. {cure} another --out."
        ) from None
