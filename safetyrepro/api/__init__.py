"""The function behind each command, and what they share. `safetyrepro` exports them all.

None prints. Each raises `InputError` for whatever its caller can put right.
"""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from safetyrepro.errors import InputError

StrPath = str | os.PathLike[str]


class PartialResultsWarning(UserWarning):
    """A results folder holds less than was declared, or cells that no longer belong together."""


@contextmanager
def public() -> Iterator[None]:
    """Decorates an exported function, so that a file that can't be used is an `InputError` too."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise InputError(f"{error.filename}: {error.strerror}.") from error


def warn_of(caveats: Iterable[str]) -> None:
    """Warns the caller of an exported function, from whose own body this is called."""
    for caveat in caveats:
        warnings.warn(caveat, PartialResultsWarning, stacklevel=4)


def listed(value: str | Sequence[str]) -> tuple[str, ...]:
    """One string or several, as a tuple."""
    if isinstance(value, Mapping):
        raise InputError(f'give a list of strings, like ["template=role"], in place of {value}.')
    return (value,) if isinstance(value, str) else tuple(value)


def as_paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    """One path or several, as a list."""
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def at_least(least: int, **numbers: int | None) -> None:
    """Refuses any of these arguments that is given, and is not a whole number of that size."""
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, int) and number >= least):
            raise InputError(f"{name} is {number!r}. Give a whole number, {least} or more.")


class Silent:
    """Progress that shows nothing, and keeps the messages for the result."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def notify(self, message: str) -> None:
        self.notes.append(message)

    def begin(self, cells: int, work: int) -> None: ...
    def describe(self, activity: str) -> None: ...
    def advance(self, work: int) -> None: ...
    def stored(self, cells: int) -> None: ...
