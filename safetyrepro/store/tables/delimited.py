"""CSV and TSV, with whichever separator the header has."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from safetyrepro.analysis.table.layout import Layout
from safetyrepro.analysis.table.numerals import is_number
from safetyrepro.analysis.table.values import LINE_INDEX
from safetyrepro.errors import InputError
from safetyrepro.store.tables.escapes import unescaped
from safetyrepro.store.tables.grid import Row, choose_header, gather
from safetyrepro.store.tables.header import ROWS_SEARCHED, find_header
from safetyrepro.store.tables.lines import check_line_count, read_lines

_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)', re.IGNORECASE)
_LINES_SEARCHED = 1000
_LONGEST_FIELD = 2**31 - 1
# Python 3.11 writes a reply's lone carriage return unquoted, and reads it as the end of the row.
# A lone surrogate stands in for it while parsing, since decoded text never holds one.
_LONE_RETURN = re.compile(r"\r(?!\r*\n|\Z)")
_STAND_IN = "\ud800"


def read_delimited(path: Path, layout: Layout) -> pd.DataFrame:
    csv.field_size_limit(_LONGEST_FIELD)
    lines = read_lines(path)
    head = list(islice(lines, _LINES_SEARCHED))
    delimiters = _DELIMITERS
    if head and (hint := _EXCEL_HINT.match(head[0])) and hint[1] not in '"\r':
        delimiters, head[0] = hint[1], "\n"
    tops = {each: _top(head, each) for each in delimiters}
    delimiter = max(delimiters, key=lambda each: _fitness(tops[each], layout))
    start, headings = choose_header(tops[delimiter], layout, "line")
    check_line_count(path, len(headings), quoted=True, spare=start)

    padded = delimiter != " " and f"{delimiter} " in head[start - 1]
    rows = _rows(chain(head[start - 1 :], lines), start, delimiter, padded=padded, strict=True)
    return gather(islice(rows, 1, None), headings, layout, LINE_INDEX)


def _top(head: Sequence[str], delimiter: str) -> list[Row]:
    """Read leniently, since a title need not be CSV and the last row may be cut short."""
    rows = _rows(head, 1, delimiter, padded=delimiter != " ", strict=False)
    filled = islice((row for row in rows if row[1]), ROWS_SEARCHED)
    return [(number, list(map(unescaped, fields))) for number, fields in filled]


def _fitness(top: Sequence[Row], layout: Layout) -> tuple[bool, int, int]:
    rows = [fields for _, fields in top]
    numbers = sum(is_number(text) for fields in rows if len(fields) > 1 for text in fields)
    has_header = not layout.wide and find_header(rows, layout) is not None
    return has_header, numbers, sum(len(fields) > 1 for fields in rows)


def _rows(
    lines: Iterable[str], start: int, delimiter: str, *, padded: bool, strict: bool
) -> Iterator[Row]:
    """Each row, with the number of its first line."""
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
