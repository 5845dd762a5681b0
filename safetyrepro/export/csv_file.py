"""CSV in which no text is a formula or a control code, and which reads back as it was."""

import csv
import math
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.escapes import ESCAPED, is_escaped, typed_levels
from safetyrepro.tables.scores.columns import RESERVED, column_name
from safetyrepro.tables.scores.values import factorize
from safetyrepro.text import printable

Field = str | int | float | None

# Some spreadsheets take the full-width signs for the plain ones.
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")
# From here on, a float is written with an exponent.
_LONGEST_WHOLE = 1e16


def write_csv(table: pd.DataFrame, path: Path) -> None:
    columns = [_fields(table, name) for name in table.columns]
    with path.open("w", encoding="utf-8", newline="") as file:
        # Unquoted, "a;=1+1" would be two cells to a spreadsheet that also splits at semicolons.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(_harmless, table.columns))
        writer.writerows(zip(*columns, strict=True))


def _fields(table: pd.DataFrame, name: str) -> NDArray[np.object_]:
    try:
        codes, distinct = factorize(table, name)
    except InputError:  # Lists, which the analysis takes as their text too.
        codes, distinct = factorize(table[[name]].astype(str), name)
    # A score keeps its point: beside 987, a reader could not tell whether 1.024 is 1024.
    values = [_plain(each, whole_as_int=column_name(name) != "score") for each in distinct]
    fields = [_harmless(each) if isinstance(each, str) else each for each in values]
    if column_name(name) not in RESERVED and _could_change_type(fields):
        fields = [_escaped(each) if isinstance(each, str) and each else each for each in values]
    return np.array(fields, dtype=object)[codes]


def _plain(value: object, *, whole_as_int: bool) -> Field:
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if isinstance(value, float) and math.isfinite(value):
        whole = whole_as_int and value.is_integer() and abs(value) < _LONGEST_WHOLE
        return int(value) if whole else value
    return value if value is None or isinstance(value, int) else str(value)


def _could_change_type(levels: list[Field]) -> bool:
    """An axis is read as numbers if, and only if, all its unescaped levels look like them."""
    texts = [each for each in levels if isinstance(each, str)]
    return any(isinstance(each, int | float) for each in levels) or typed_levels(texts) is not None


def _harmless(text: str) -> str:
    formula = text.lstrip().startswith(_FORMULA_SIGNS)
    return _escaped(text) if formula or is_escaped(text) or printable(text) != text else text


def _escaped(text: str) -> str:
    return ESCAPED + printable(text.replace("\\", "\\\\"))
