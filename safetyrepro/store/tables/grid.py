"""From the rows of a text file or a sheet to a table of text, less titles, notes and blank rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.table.columns import column_name
from safetyrepro.analysis.table.layout import Layout, check_headings
from safetyrepro.analysis.table.limits import check_rows
from safetyrepro.analysis.table.numerals import is_number
from safetyrepro.analysis.table.values import LINE_INDEX
from safetyrepro.errors import InputError, located
from safetyrepro.store.tables.header import ROWS_SEARCHED, filled, find_header, likeliest_header

Row = tuple[int, list[str]]
"""The number of a line or sheet row, and its fields."""

_NOTE = re.compile(
    r"[#*†]|(notes?|sources?|n\.b\.|generated|exported|printed|last updated)(:|\.|\s|$)", re.I
)
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_MOST_NOTES = 100
_ROWS_AT_A_TIME = 2_000


def top_rows(rows: Iterable[Row]) -> list[Row]:
    """The filled rows among which a header is looked for."""
    return list(islice((row for row in rows if filled(row[1])), ROWS_SEARCHED))


def choose_header(top: Sequence[Row], layout: Layout, place: str) -> Row:
    """The header among a file's first rows. `place` is what messages call a row."""
    rows = [fields for _, fields in top]
    if not any(map(filled, rows)):
        raise InputError("the file is empty. It needs a header line and a row for each score.")
    found = find_header(rows, layout)
    position = likeliest_header(rows) if found is None else found
    number, headings = top[position]
    with located(f"{place} {number}"):
        check_headings(headings, layout)
        if found is None:
            raise InputError(
                "this is not a header with a name for each column. Put the names of the axes and "
                "models first, with commas, tabs or semicolons between them. If models are named "
                "by numbers, list the axes with --axes."
            )
    scores = _score_columns(headings, layout)
    for above, fields in top[:position]:
        as_wide = len(filled(fields)) == len(filled(headings))
        if as_wide and any(is_number(fields[at]) for at in scores if at < len(fields)):
            raise InputError(
                f"{place} {above}: this looks like a row of scores, but the header is below it, on "
                f"{place} {number}. Move the header to the top, or remove this {place}."
            )
    return number, headings


def gather(rows: Iterable[Row], headings: Sequence[str], layout: Layout, kind: str) -> pd.DataFrame:
    """The rows below the header. `kind` names the index, which holds their numbers."""
    # Prompts repeat from cell to cell; one copy of each keeps a large table in memory.
    seen: dict[str, str] = {}
    numbers: list[NDArray[np.int64]] = []
    blocks: list[NDArray[np.object_]] = []
    count = 0
    kept = _data_rows(_without_notes(iter(rows), headings, layout), headings, kind)
    while batch := list(islice(kept, _ROWS_AT_A_TIME)):
        check_rows(count := count + len(batch), len(headings))
        texts = [text for _, fields in batch for text in fields]
        block = np.fromiter(map(seen.setdefault, texts, texts), dtype=object, count=len(texts))
        blocks.append(block.reshape(len(batch), len(headings)))
        numbers.append(np.array([number for number, _ in batch]))
    if not blocks:
        raise InputError("the table has a header but no rows. Add a row for each score.")
    seen.clear()
    index = pd.Index(np.concatenate(numbers), name=kind)
    columns = {
        at: pd.Series(np.concatenate([block[:, at] for block in blocks]), index, dtype=object)
        for at in range(len(headings))
    }
    table = pd.DataFrame(columns, copy=False)
    table.columns = pd.Index(list(map(str, headings)))
    return table


def _data_rows(rows: Iterable[Row], headings: Sequence[str], kind: str) -> Iterator[Row]:
    """Each with a field for each heading, and none blank or the header over again."""
    names = [column_name(heading) for heading in headings]
    width = len(names)
    needed = max(at for at, name in enumerate(names) if name) + 1
    # Most rows differ from the header in this one field, which spares comparing the others.
    probe = max(range(needed), key=lambda at: (names[at] in ("model", "score"), bool(names[at])))
    spellings = {headings[probe].strip().lower(), names[probe]}
    above: Row = (0, [])
    for number, fields in rows:
        # A rule, or a row of units such as "%", says as little as a blank row.
        if not any(map(_LETTER_OR_DIGIT.search, fields)):
            continue
        if len(fields) != width:
            if kind == LINE_INDEX and (len(fields) < needed or filled(fields[width:])):
                raise InputError(
                    f"line {number}: the header has {needed} fields, but this row has "
                    f"{len(fields)}. Give every row a field for each column, and quote text that "
                    "holds the separator or a line break. Remove the line if it is a note."
                )
            if beyond := filled(fields[width:]):
                raise InputError(
                    f'row {number}: "{beyond[0][:40]}" is in a column that has no name. '
                    "Name the column, or remove the cell."
                )
            fields = (fields + [""] * width)[:width]
        suspect = fields[probe].strip("\ufeff \t").lower() in spellings
        if not (suspect and list(map(column_name, fields)) == names):
            above = number, fields
            yield above
        elif len(texts := filled(above[1])) == 1:
            raise InputError(
                f'{"line" if kind == LINE_INDEX else "row"} {above[0]}: "{texts[0][:40]}" looks '
                "like the title of another table. Give one table, with a column such as benchmark "
                "that tells its parts apart."
            )


def _without_notes(rows: Iterator[Row], headings: Sequence[str], layout: Layout) -> Iterator[Row]:
    """All but the remarks below the table. None of those has a number that could be a score."""
    tail: list[Row] = []
    while batch := list(islice(rows, _ROWS_AT_A_TIME)):
        tail += batch
        while len(tail) > 1 and not filled(tail[-1][1]) and not filled(tail[-2][1]):
            tail.pop()
        yield from tail[:-_MOST_NOTES]
        tail = tail[-_MOST_NOTES:]
    yield from tail[: _start_of_notes([fields for _, fields in tail], headings, layout)]


def _start_of_notes(rows: Sequence[list[str]], headings: Sequence[str], layout: Layout) -> int:
    scores = _score_columns(headings, layout)
    start = len(rows)
    for position in reversed(range(len(rows))):
        fields = rows[position]
        texts = filled(fields)
        after_gap = position > 0 and not filled(rows[position - 1])
        if any(map(is_number, texts)):
            break
        if not texts or _NOTE.match(texts[0]):
            start = position
        elif len(texts) > 1:
            known = any(texts[0] in filled(above) for above in rows[:position])
            if known or filled([fields[at] for at in scores if at < len(fields)]):
                break
            start = position if after_gap else start
        elif (
            after_gap
            or len(texts[0].split()) > 2
            # A line with too few fields may be a row that was cut off, and is refused later.
            or (not layout.wide and len(fields) >= len(headings) and len(filled(headings)) > 2)
        ):
            start = position
    return start


def _score_columns(headings: Sequence[str], layout: Layout) -> list[int]:
    return [at for at, name in enumerate(layout.names(headings)) if layout.may_hold_scores(name)]
