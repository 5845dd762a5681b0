"""CSV, TSV and Markdown tables, with whichever separator the header has."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from safetyrepro.errors import InputError
from safetyrepro.tables.escapes import ESCAPED
from safetyrepro.tables.grid import ArrowRows, Grid, Kind, Match, Row, top_rows

_SEPARATORS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])', re.IGNORECASE)
_LINES_SEARCHED = 1000
# Python 3.11 writes a reply's lone carriage return unquoted, and reads it as the end of the row.
# A lone surrogate stands in for it while parsing, since decoded text never holds one.
_LONE_RETURN = re.compile(r"\r(?!\r*\n|\Z)")
_STAND_IN = "\ud800"
_BLOCK = 2**22


def read_delimited(data: bytes, kind: Kind) -> Grid:
    """`data` is UTF-8, and its lines end as the first one does."""
    newline = "\r" if re.match(rb"[^\r\n]*+\r(?![\r\n])", data) else "\n"
    # Files that were joined together have a byte-order mark each.
    lines = (
        line.removeprefix("\ufeff")
        for line in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=newline)
    )
    head = list(islice(lines, _LINES_SEARCHED))
    separators = _SEPARATORS
    if head and (hint := _EXCEL_HINT.match(head[0])):
        separators, head[0] = hint[1], "\n"

    found: list[tuple[Match, str, list[Row]]] = []
    for separator in separators:
        # A title need not be CSV, and the last of these rows may be cut short.
        if top := top_rows(_rows(head, 1, separator, padded=separator != " ", strict=False)):
            found.append((kind.match([fields for _, fields in top]), separator, top))
    if not found:
        raise InputError("the file is empty. It needs a header, and rows below it.")
    match, separator, top = max(found, key=lambda each: (each[0].has_table, each[0].rank))

    start = top[match.header][0]
    padded = separator != " " and f"{separator} " in head[start - 1]
    rows = _rows(chain(head[start - 1 :], lines), start, separator, padded=padded, strict=True)
    header = next(rows)
    grid = Grid(top[: match.header], header, rows, may_have_escapes=ESCAPED.encode() in data)
    if padded or newline != "\n" or not separator.isascii():
        return grid
    return replace(grid, at_once=partial(_at_once, data, header, separator, kind))


def _rows(
    lines: Iterable[str], start: int, separator: str, *, padded: bool, strict: bool
) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    masked = 0

    def mask(line: str) -> str:
        nonlocal masked
        line, count = _LONE_RETURN.subn(_STAND_IN, line)
        masked += count
        return line

    lines = (mask(line) if "\r" in line else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)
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


def _at_once(data: bytes, header: Row, separator: str, kind: Kind) -> ArrowRows | None:
    """Arrow counts no lines and forgives broken quoting, so both are looked at here first."""
    start, headings = header
    offset = sum(map(len, islice(io.BytesIO(data), start - 1)))
    body = np.frombuffer(data, np.uint8, offset=offset)
    beside_a_quote = np.frombuffer(f'{separator}"\r\n'.encode(), np.uint8)
    ends, lines, quotes_seen, rows, well_quoted = [], start, 0, 0, True
    for at in range(0, len(body), _BLOCK):
        block = body[at : at + _BLOCK]
        quotes, breaks = (at + np.flatnonzero(block == ord(mark)) for mark in '"\n')
        opening, closing = quotes[quotes_seen % 2 :: 2], quotes[1 - quotes_seen % 2 :: 2]
        outside = body.take(np.concatenate([opening - 1, closing + 1]), mode="clip")
        well_quoted &= bool(np.isin(outside, beside_a_quote).all())
        ends_a_row = (quotes_seen + np.searchsorted(quotes, breaks)) % 2 == 0
        ends.append(lines + np.flatnonzero(ends_a_row & (breaks < len(body) - 1)))
        lines, quotes_seen = lines + len(breaks), quotes_seen + len(quotes)
        kind.limits.check_rows(rows := rows + len(ends[-1]), len(headings))
    if not well_quoted or quotes_seen % 2:
        return None

    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        # Arrow counts from 1, and the header too.
        ragged[row.number - 2] = row.text
        return "skip" if len(ragged) < _LINES_SEARCHED else "error"

    names = list(map(str, range(len(headings))))
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(pyarrow.py_buffer(data)[offset:]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pyarrow.large_string())
            ),
        )[1:]
    except pyarrow.ArrowInvalid:
        return None
    numbers = np.concatenate(ends) + 1
    if len(table) + len(ragged) != len(numbers):
        return None
    others = [
        (numbers[at], next(csv.reader([text], delimiter=separator))) for at, text in ragged.items()
    ]
    return np.delete(numbers, list(ragged)), table, others
