"""The rows of a text file or a sheet, and what tells one kind of table's header from a title."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Row = tuple[int, list[str]]
"""The number of a line or of a sheet's row, and its fields."""
ArrowRows = tuple[NDArray[np.intp], Any, list[Row]]
"""Numbers and an Arrow table of text for the rows as wide as the header, and the other rows."""

_ROWS_SEARCHED = 100


class Match(NamedTuple):
    """How well a file's first rows fit. The separator and the sheet that fit best are chosen."""

    has_table: bool
    rank: tuple[int, ...]
    header: int
    """Its position among those rows. Where none will do, that of the row to complain about."""


class Limits(Protocol):
    def check_file_size(self, size: int) -> None: ...
    def check_unpacked_size(self, size: int) -> None: ...
    def check_rows(self, rows: int, columns: int) -> None: ...


@dataclass(frozen=True)
class Kind:
    """What the reader must know of the kind of table that is wanted: scores, or a suite."""

    match: Callable[[Sequence[list[str]]], Match]
    limits: Limits
    option: Callable[[str], str]
    """How a user gives the option of this name, such as `--sheet` or `sheet:`."""
    as_written: bool
    """Whether a number matters as text, as it does in a prompt, or by its value."""


class NotText(str):
    """A cell that is a fault only if it is used as text."""

    why: str

    @classmethod
    def because(cls, text: str, why: str) -> "NotText":
        cell = cls(text)
        cell.why = why
        return cell


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int
    name: str
    """Such as A2:A3."""


@dataclass(frozen=True)
class Grid:
    titles: Sequence[Row]
    header: Row
    rows: Iterator[Row]
    """All below the header, blank ones too."""
    sheet: str | None = None
    merged: Sequence[Area] = ()
    may_have_escapes: bool = True
    at_once: Callable[[], ArrowRows | None] = lambda: None
    """The same rows, far sooner. None unless all are well-formed."""

    @property
    def place(self) -> str:
        """What messages call a row."""
        return "line" if self.sheet is None else "row"


def filled(fields: Sequence[str]) -> list[str]:
    return [text for text in map(str.strip, fields) if text]


def top_rows(rows: Iterable[Row]) -> list[Row]:
    """The filled rows among which a header is looked for."""
    return list(islice((row for row in rows if filled(row[1])), _ROWS_SEARCHED))


def width(fields: Sequence[str]) -> int:
    """The filled cells, and the blank ones before them, as above a column of row numbers."""
    texts = filled(fields)
    indent = next(at for at, text in enumerate(fields) if text.strip()) if len(texts) > 1 else 0
    return indent + len(texts)


def likeliest_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the first row that is as wide as most."""
    usual = median_low(map(width, rows))
    return next(at for at, fields in enumerate(rows) if width(fields) >= usual)
