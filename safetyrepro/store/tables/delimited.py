"""CSV and TSV, with whichever separator the header has."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from safetyrepro.analysis.table.layout import Layout
from safetyrepro.analysis.table.numerals import is_number
from safetyrepro.analysis.table.values import LINE_INDEX
from safetyrepro.store.tables.escapes import unescaped
from safetyrepro.store.tables.fields import (
    LINES_SEARCHED,
    lenient_rows,
    possible_delimiters,
    rows_from,
)
from safetyrepro.store.tables.grid import Row, choose_header, gather
from safetyrepro.store.tables.header import ROWS_SEARCHED, find_header
from safetyrepro.store.tables.lines import check_line_count, read_lines


def read_delimited(path: Path, layout: Layout) -> pd.DataFrame:
    lines = read_lines(path)
    head = list(islice(lines, LINES_SEARCHED))
    tops = {each: _top(head, each) for each in possible_delimiters(head)}
    delimiter = max(tops, key=lambda each: _fitness(tops[each], layout))
    start, headings = choose_header(tops[delimiter], layout, "line")
    check_line_count(path, len(headings), quoted=True, spare=start)

    rows = rows_from(start, head, lines, delimiter)
    return gather(islice(rows, 1, None), headings, layout, LINE_INDEX)


def _top(head: Sequence[str], delimiter: str) -> list[Row]:
    filled = islice((row for row in lenient_rows(head, delimiter) if row[1]), ROWS_SEARCHED)
    return [(number, list(map(unescaped, fields))) for number, fields in filled]


def _fitness(top: Sequence[Row], layout: Layout) -> tuple[bool, int, int]:
    rows = [fields for _, fields in top]
    numbers = sum(is_number(text) for fields in rows if len(fields) > 1 for text in fields)
    has_header = not layout.wide and find_header(rows, layout) is not None
    return has_header, numbers, sum(len(fields) > 1 for fields in rows)
