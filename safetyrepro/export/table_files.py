"""Writes a table as CSV or Parquet, so that it reads back as it was."""

import csv
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.columns import RESERVED, column_name
from safetyrepro.tables.values import (
    ESCAPED,
    JSON_NAME,
    JSON_VALUES,
    factorize,
    is_escaped,
    typed_levels,
)
from safetyrepro.text import printable

_CsvField = str | int | float | None

# Some spreadsheets take the full-width signs for the plain ones.
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")
# From here on, a float is written with an exponent.
_LONGEST_WHOLE = 1e16


def write_csv(table: pd.DataFrame, path: Path, encoding: str = "utf-8") -> None:
    """Writes CSV in which no text is a formula or a control code."""
    columns = [_fields(table, name) for name in table.columns]
    with path.open("w", encoding=encoding, newline="") as file:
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
    values = [_plain(x, whole_as_int=column_name(name) != "score") for x in distinct]
    fields = [_harmless(x) if isinstance(x, str) else x for x in values]
    if column_name(name) not in RESERVED and _could_change_type(fields):
        fields = [_escaped(x) if isinstance(x, str) and x else x for x in values]
    return np.array(fields, dtype=object)[codes]


def _plain(value: object, *, whole_as_int: bool) -> _CsvField:
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if isinstance(value, float) and math.isfinite(value):
        whole = whole_as_int and value.is_integer() and abs(value) < _LONGEST_WHOLE
        return int(value) if whole else value
    return value if value is None or isinstance(value, int) else str(value)


def _could_change_type(levels: list[_CsvField]) -> bool:
    """Whether a reader could take an axis's levels of text for numbers, or the reverse."""
    texts = [x for x in levels if isinstance(x, str)]
    return any(isinstance(x, int | float) for x in levels) or typed_levels(texts) is not None


def _harmless(text: str) -> str:
    formula = text.lstrip().startswith(_FORMULA_SIGNS)
    return _escaped(text) if formula or is_escaped(text) or printable(text) != text else text


def _escaped(text: str) -> str:
    return ESCAPED + printable(text.replace("\\", "\\\\"))


# Arrow would give all of such a column's values one of their types, or fail.
_MIXED = ("mixed", "mixed-integer", "mixed-integer-float")
_COMPRESSION_LEVEL = 9


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """Writes Parquet that holds every value exactly."""
    fields, arrays = zip(*(_column(str(name), x) for name, x in table.items()), strict=True)
    whole = pa.Table.from_arrays(list(arrays), schema=pa.schema(fields))
    # Arrow's own files report a full disk without its error number.
    with path.open("wb") as file:
        pq.write_table(whole, file, compression="zstd", compression_level=_COMPRESSION_LEVEL)


def _column(name: str, values: "pd.Series[Any]") -> tuple[Any, Any]:
    marks = {} if printable(name) == name else {JSON_NAME: json.dumps(name)}
    array = None
    if pd.api.types.infer_dtype(values, skipna=True) not in _MIXED:
        # Parquet has no lone surrogate, and no whole number beyond 64 bits.
        with suppress(UnicodeError, OverflowError):
            array = pa.array(values, from_pandas=True)
    if array is None:
        marks[JSON_VALUES] = "true"
        pairs = zip(values, values.isna(), strict=True)
        array = pa.array([None if gap else json.dumps(x, default=_json_value) for x, gap in pairs])
    return pa.field(printable(name), array.type, metadata=marks or None), array


def _json_value(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
