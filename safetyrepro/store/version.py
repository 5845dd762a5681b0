"""The version of a results folder's format, which every file in it carries."""

from pathlib import Path

from safetyrepro.errors import InputError

FORMAT_VERSION = 1


class DamagedFile(InputError):
    """A file of a results folder can't be read."""


def check_version(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: this is results format {version}, and this SafetyRepro reads format "
            f"{FORMAT_VERSION}. Upgrade SafetyRepro."
        )
