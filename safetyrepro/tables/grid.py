"""The rows of a text file or a sheet, the limits on their size, and how a header is found."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from safetyrepro.errors import InputError

NumberedRow = tuple[int, list[str]]
"""The number of a line or of a sheet's row, and its fields."""
ArrowRows = tuple[NDArray[np.intp], Any, list[NumberedRow]]
"""Numbers and an Arrow table of text for the rows as wide as the header, and the other rows."""

_ROWS_SEARCHED = 100


class HeaderMatch(NamedTuple):
    """How well a file's first rows fit. The separator and the sheet that fit best are chosen."""

    has_table: bool
    rank: tuple[int, ...]
    header: int
    """Its position among those rows. Where none will do, that of the row to complain about."""


@dataclass
class FileLimits:
    """How large a table may be."""

    file_bytes: int
    unpacked_bytes: int
    """Of a workbook."""
    rows: int
    cure: str
    columns: int = sys.maxsize
    values: int = sys.maxsize
    """Rows times columns."""

    def check_file_size(self, size: int) -> None:
        if size > self.file_bytes:
            limit = _in_bytes(self.file_bytes)
            raise InputError(f"the file has {size:,} bytes, and the limit is {limit}. {self.cure}")

    def check_unpacked_size(self, size: int) -> None:
        if size > self.unpacked_bytes:
            raise InputError(
                f"the workbook unpacks to {size:,} bytes, and the limit is "
                f"{_in_bytes(self.unpacked_bytes)}. Save the sheet as CSV."
            )

    def check_rows(self, rows: int, columns: int) -> None:
        if rows > self.rows:
            most, cure = f"{self.rows:,} rows", self.cure
        elif columns > self.columns:
            most, cure = f"{self.columns:,} columns", "Remove those that are not used."
        elif rows * columns > self.values:
            most, cure = f"{self.values:,} values (rows times its {columns:,} columns)", self.cure
        else:
            return
        raise InputError(f"the table has more than {most}, which is the limit. {cure}")


SCORE_LIMITS = FileLimits(
    file_bytes=10 * 10**9,
    unpacked_bytes=10**9,  # A sheet full to Excel's last row takes about half of it.
    rows=20_000_000,
    values=400_000_000,
    cure="Split it by benchmark, leave out long text, or give a row a cell with successes and n.",
)
"""Limits that keep a table of scores within about 16 GB. A wide row counts once a model."""


@dataclass(frozen=True)
class TableKind:
    """What the reader must know of the kind of table that is wanted: scores, or a suite."""

    match: Callable[[Sequence[list[str]]], HeaderMatch]
    limits: FileLimits
    option: Callable[[str], str]
    """How a user gives the option of this name, such as `--sheet` or `sheet:`."""
    as_written: bool
    """Whether a number matters as text, as it does in a prompt, or by its value."""


class NotText(str):
    """A cell that can't serve as text, such as one that Excel made a date, and why not."""

    why: str

    @classmethod
    def because(cls, text: str, why: str) -> "NotText":
        cell = cls(text)
        cell.why = why
        return cell


class MergedCells(NamedTuple):
    """Cells of a sheet that are merged."""

    top: int
    left: int
    bottom: int
    right: int
    name: str
    """Such as A2:A3."""


@dataclass(frozen=True)
class RawTable:
    """A table as rows of text: its titles, its header and what is below it."""

    titles: Sequence[NumberedRow]
    header: NumberedRow
    rows: Iterator[NumberedRow]
    """All below the header, blank ones too."""
    sheet: str | None = None
    merged: Sequence[MergedCells] = ()
    may_have_escapes: bool = True
    read_with_arrow: Callable[[], ArrowRows | None] = lambda: None
    """Reads the same rows far sooner, or gives None unless all are well-formed."""

    @property
    def place(self) -> str:
        """What messages call a row."""
        return "line" if self.sheet is None else "row"


def filled(fields: Sequence[str]) -> list[str]:
    """The fields that are not blank, stripped."""
    return [text for text in map(str.strip, fields) if text]


def top_rows(rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    """The filled rows among which a header is looked for."""
    return list(islice((row for row in rows if filled(row[1])), _ROWS_SEARCHED))


def width(fields: Sequence[str]) -> int:
    """How many cells a row fills, with the blank ones before them, as above row numbers."""
    texts = filled(fields)
    indent = next(at for at, text in enumerate(fields) if text.strip()) if len(texts) > 1 else 0
    return indent + len(texts)


def likeliest_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the first row that is as wide as most."""
    usual = median_low(map(width, rows))
    return next(at for at, fields in enumerate(rows) if width(fields) >= usual)


def _in_bytes(size: int) -> str:
    return f"{size / 1e9:g} GB" if size >= 10**9 else f"{size / 1e6:g} MB"
