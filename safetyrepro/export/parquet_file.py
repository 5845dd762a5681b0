"""Parquet that holds every value exactly."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from safetyrepro.tables.escapes import JSON_NAME, JSON_VALUES
from safetyrepro.text import printable

# Arrow would give all of such a column's values one of their types, or fail.
_MIXED = ("mixed", "mixed-integer", "mixed-integer-float")
_COMPRESSION_LEVEL = 9


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    fields, arrays = zip(*(_column(str(name), own) for name, own in table.items()), strict=True)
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
        array = pa.array([None if gap else json.dumps(x, default=_plain) for x, gap in pairs])
    return pa.field(printable(name), array.type, metadata=marks or None), array


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
