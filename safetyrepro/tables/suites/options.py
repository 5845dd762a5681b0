"""A multiple-choice row's options: a column each, or a list in one cell."""

import ast
import json
import warnings
from string import ascii_uppercase

from safetyrepro.tables.suites.limits import MAX_OPTIONS, MAX_TEXT
from safetyrepro.tables.suites.rows import SuiteRow, shown

_CURE = 'Write ["first", "second"], or give each option a column: A, B, C.'


def read_options(row: SuiteRow) -> tuple[str, ...]:
    cells = row.raw("options")
    if len(cells) == 1:
        cells = _list_in(row, cells[0].strip())
    options = [row.checked("options", cell) for cell in cells]
    while options and not options[-1]:
        options.pop()
    if not 2 <= len(options) <= MAX_OPTIONS:
        raise row.fault(
            f"a question needs from 2 to {MAX_OPTIONS} options, and this has {len(options)}. "
            "Correct the row, or remove it if it is not an item."
        )
    if "" in options:
        raise row.fault(
            f"option {ascii_uppercase[options.index('')]} is blank, but a later one is not. "
            "Fill it in, or move the later ones up and correct the answer."
        )
    return tuple(options)


def _list_in(row: SuiteRow, cell: str) -> list[str]:
    value = _parsed(cell) if cell else []
    if isinstance(value, dict):
        by_letter = {str(key).strip().upper(): each for key, each in value.items()}
        letters = ascii_uppercase[: len(value)]
        value = [by_letter[each] for each in letters] if set(by_letter) == set(letters) else None
    if not isinstance(value, list) or not all(
        isinstance(each, str | int | float | None) for each in value
    ):
        raise row.fault(f"the options {shown(cell)} are not a list of texts. {_CURE}")
    return ["" if each is None else str(each) for each in value]


def _parsed(cell: str) -> object:
    try:
        return json.loads(cell, parse_int=str, parse_float=str, strict=False)
    except (ValueError, RecursionError):
        pass
    # pandas saves a list as Python writes it.
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(cell) if len(cell) <= MAX_TEXT else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
