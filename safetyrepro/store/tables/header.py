"""Which of the first rows of a file or sheet is the header, with a title above it or not."""

from collections.abc import Sequence
from statistics import median_low

from safetyrepro.analysis.table.columns import SUCCESSES, column_name
from safetyrepro.analysis.table.layout import Layout
from safetyrepro.analysis.table.numerals import is_number, parse

ROWS_SEARCHED = 100


def find_header(rows: Sequence[Sequence[str]], layout: Layout) -> int | None:
    """Its position among `rows`, or None if no row can be the header of such a table."""
    if layout.wide:
        return _find_wide_header(rows, layout)
    for position, row in enumerate(rows):
        names = layout.names(row)
        if "model" in names and ("score" in names or SUCCESSES in names):
            return position
    return None


def likeliest_header(rows: Sequence[Sequence[str]]) -> int:
    """The row to complain about where none is a header: the first that is as wide as most."""
    usual = median_low(_width(row) for row in rows if filled(row))
    return next(at for at, row in enumerate(rows) if filled(row) and _width(row) >= usual)


def filled(row: Sequence[str]) -> list[str]:
    return [text for text in map(str.strip, row) if text]


def _find_wide_header(rows: Sequence[Sequence[str]], layout: Layout) -> int | None:
    """Models can have any name, so only its shape tells the header from a title."""
    candidates = [position for position, row in enumerate(rows) if len(filled(row)) > 1]
    for count, position in enumerate(candidates):
        row, below = rows[position], [rows[each] for each in candidates[count + 1 :]]
        if not below:
            return position if count == 0 and not _has_numbers(row) else None
        narrow = _width(row) < median_low(map(_width, below))
        if narrow or (_width(row) < _width(below[0]) and not _has_numbers(below[0])):
            continue
        if layout.axes and set(map(column_name, layout.axes)) <= set(layout.names(row)):
            return position
        # Checkpoints may be named by their step, but not below a row that could be the header.
        if not _has_numbers(row) or (count == 0 and not any(map(_could_be_a_score, row))):
            return position
        return candidates[count - 1] if count else None
    return None


def _width(row: Sequence[str]) -> int:
    """Its filled cells, and the blank ones before them, as above a column of row numbers."""
    texts = filled(row)
    indent = next(at for at, text in enumerate(row) if text.strip()) if len(texts) > 1 else 0
    return indent + len(texts)


def _has_numbers(row: Sequence[str]) -> bool:
    return any(map(is_number, row))


def _could_be_a_score(text: str) -> bool:
    numeral = parse(text)
    return numeral is not None and (bool(numeral.mark) or numeral.value <= 100)
