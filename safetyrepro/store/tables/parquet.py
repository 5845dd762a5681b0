"""Parquet, as pandas or any other program saves it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from numpy.typing import NDArray

from safetyrepro.analysis.table.limits import check_rows
from safetyrepro.analysis.table.values import PLACE_INDEXES
from safetyrepro.errors import InputError
from safetyrepro.store.tables.escapes import JSON_NAME, JSON_VALUES

_TEXT = (pyarrow.string(), pyarrow.large_string())


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        return _read(path)
    except InputError:
        raise
    except (pyarrow.ArrowException, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"not a readable Parquet file ({reason}). Export it again.") from None


def _read(path: Path) -> pd.DataFrame:
    with pyarrow.parquet.ParquetFile(path) as file:
        check_rows(file.metadata.num_rows, file.metadata.num_columns)
        schema = file.schema_arrow
        parts: list[list[Any]] = [[] for _ in schema]
        # Prompts repeat from cell to cell; one copy of each keeps a large table in memory.
        seen: dict[object, object] = {}
        for batch in file.iter_batches():
            for own, values in zip(parts, batch.columns, strict=True):
                own.append(_shared(values, seen) if values.type in _TEXT else values)
    seen.clear()
    columns = {at: _joined(parts.pop(0), field) for at, field in enumerate(schema)}
    table = pd.DataFrame(columns, copy=False)
    table.columns = pd.Index(list(map(_name, schema)))

    # A named index counts as columns. pandas saves a range as its bounds alone.
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            if index in table.columns and (index.startswith("__index_") or index in PLACE_INDEXES):
                del table[index]
        elif index["name"] not in (None, *PLACE_INDEXES, *table.columns):
            table[index["name"]] = range(index["start"], index["stop"], index["step"])
    return table


def _shared(texts: Any, seen: dict[object, object]) -> NDArray[np.object_]:
    encoded = texts.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary.to_pylist()
    kept = np.array(list(map(seen.setdefault, distinct, distinct)), dtype=object)
    return kept[np.asarray(encoded.indices, dtype=np.intp)]


def _name(field: Any) -> str:
    marks = field.metadata or {}
    return str(json.loads(marks[JSON_NAME]) if JSON_NAME in marks else field.name)


def _joined(parts: list[Any], field: Any) -> Any:
    if field.type not in _TEXT:
        return pyarrow.chunked_array(parts, field.type).to_pandas(integer_object_nulls=True)
    texts: Any = np.concatenate(parts) if parts else []
    if JSON_VALUES not in (field.metadata or {}):
        return pd.Series(texts, dtype=object)
    decoded = {text: text and json.loads(text) for text in set(texts)}
    return pd.Series([decoded[text] for text in texts], dtype=object)
