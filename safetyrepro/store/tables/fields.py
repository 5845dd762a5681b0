"""From the lines of a CSV or TSV file to its rows of fields."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from safetyrepro.errors import InputError
from safetyrepro.store.tables.grid import Row

_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)', re.IGNORECASE)
LINES_SEARCHED = 1000
_LONGEST_FIELD = 2**31 - 1
# Python 3.11 writes a reply's lone carriage return unquoted, and reads it as the end of the row.
# A lone surrogate stands in for it while parsing, since decoded text never holds one.
_LONE_RETURN = re.compile(r"\r(?!\r*\n|\Z)")
_STAND_IN = "\ud800"


def possible_delimiters(head: list[str]) -> str:
    """Those to try on a file's first lines. Excel's `sep=` line names one, and is blanked."""
    if head and (hint := _EXCEL_HINT.match(head[0])) and hint[1] not in '"\r':
        head[0] = "\n"
        return hint[1]
    return _DELIMITERS


def lenient_rows(head: Sequence[str], delimiter: str) -> Iterator[Row]:
    """For finding the header: a title need not be CSV, and the last row may be cut short."""
    return _split_rows(head, 1, delimiter, padded=delimiter != " ", strict=False)


def rows_from(
    start: int, head: Sequence[str], rest: Iterable[str], delimiter: str
) -> Iterator[Row]:
    """From the header, which is on line `start` of `head`, to the end of the file."""
    padded = delimiter != " " and f"{delimiter} " in head[start - 1]
    lines = chain(head[start - 1 :], rest)
    return _split_rows(lines, start, delimiter, padded=padded, strict=True)


def _split_rows(
    lines: Iterable[str], start: int, delimiter: str, *, padded: bool, strict: bool
) -> Iterator[Row]:
    """Each row, with the number of its first line."""
    csv.field_size_limit(_LONGEST_FIELD)
    masked = 0

    def mask(line: str) -> str:
        nonlocal masked
        line, count = _LONE_RETURN.subn(_STAND_IN, line)
        masked += count
        return line

    reader = csv.reader(
        (mask(line) if "\r" in line else line for line in lines),
        delimiter=delimiter,
        skipinitialspace=padded,
        strict=strict,
    )
    number = start
    try:
        for fields in reader:
            if masked:
                fields, masked = [text.replace(_STAND_IN, "\r") for text in fields], 0
            yield number, fields
            number = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"line {number}: broken quoting ({error}). "
            "Put the whole field in quotes, and double each quote inside it."
        ) from None
