"""JSON, JSON Lines and Parquet, in which each value comes with its field's name."""

import io
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.escapes import JSON_NAME, JSON_VALUES
from safetyrepro.tables.grid import Kind
from safetyrepro.tables.scores.values import LINE_INDEX, PLACE_INDEXES, SHEET_ROW_INDEX

_CURE = "Write one JSON object a line, or one list of objects."
_TEXT = (pyarrow.string(), pyarrow.large_string())
_DEEPEST = 8
_MOST_NESTED = 200
"""An object with more keys than this is a lookup table, and its keys name no columns."""


def read_json(data: bytes, kind: Kind, *, lines: bool) -> pd.DataFrame:
    """A row for each object. `lines` is what the name suggests, and the content may overrule it."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
    if kind.as_written:
        decoder = json.JSONDecoder(
            object_pairs_hook=_without_repeated_keys,
            parse_int=str,
            parse_float=str,
            # pandas writes NaN for a blank.
            parse_constant=lambda name: None if name == "NaN" else name,
        )
    lines = not re.match(rb"\s*\[", data) and bool(lines or re.search(rb"\}\s*[\r\n]\{", data))
    place, records = (
        ("line", _lines(data, decoder, kind)) if lines else ("row", _list(data, decoder))
    )

    name_of = cache(lambda key: key.strip().casefold())
    numbers: list[int] = []
    columns: dict[str, tuple[str, list[object]]] = {}
    # Prompts repeat from cell to cell; one copy of each keeps a large table in memory.
    seen: dict[str, str] = {}
    for row, (number, record) in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{place} {number}: not a JSON object. {_CURE}")
        for key, value in record.items():
            if (name := name_of(key)) not in columns:
                columns[name] = key, []
            column = columns[name][1]
            if len(column) > row:
                raise InputError(
                    f"{place} {number}: two keys differ only in case or spaces. Rename one."
                )
            if len(column) < row:
                column.extend([None] * (row - len(column)))
            column.append(seen.setdefault(value, value) if isinstance(value, str) else value)
        numbers.append(number)
        kind.limits.check_rows(row + 1, len(columns))
    if not numbers:
        raise InputError(f"the file is empty. {_CURE}")
    index = pd.Index(numbers, name=LINE_INDEX if lines else SHEET_ROW_INDEX)
    table = {
        heading: pd.Series(values + [None] * (len(index) - len(values)), index, object)
        for heading, values in columns.values()
    }
    return pd.DataFrame(table, index, copy=False)


def _lines(data: bytes, decoder: json.JSONDecoder, kind: Kind) -> Iterator[tuple[int, object]]:
    kind.limits.check_rows(sum(not line.isspace() for line in io.BytesIO(data)), 1)
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), start=1):
        if text := line.lstrip("\ufeff").strip():
            yield number, _parsed(text, decoder, number)


def _list(data: bytes, decoder: json.JSONDecoder) -> Iterator[tuple[int, object]]:
    value = _parsed(data.decode(), decoder, None) if data.strip() else []
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    if not isinstance(value, list):
        raise InputError(f"it is JSON, but neither a list of rows nor a harness's log. {_CURE}")
    return enumerate(value, start=1)


def _parsed(text: str, decoder: json.JSONDecoder, line: int | None) -> object:
    try:
        return decoder.decode(text)
    except InputError as error:
        reason = str(error)
    except json.JSONDecodeError as error:
        line, reason = line or error.lineno, f"not JSON ({error.msg}). {_CURE}"
    except (ValueError, RecursionError):
        reason = f"not JSON (too large a value). {_CURE}"
    raise InputError(f"line {line}: {reason}" if line else reason)


def _without_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f'the key "{max(keys, key=keys.count)}" is there twice. Remove one.')
    return record


def nested_fields(column: "pd.Series[Any]") -> dict[str, "pd.Series[Any]"]:
    """A column for each field of the objects in `column`, named like `metadata.choices`."""
    if column.dtype != object or not pd.api.types.infer_dtype(column).startswith("mixed"):
        return {}
    objects = [value if isinstance(value, dict) else {} for value in column]
    keys = dict.fromkeys(key for value in objects for key in value)
    if len(keys) > _MOST_NESTED or str(column.name).count(".") >= _DEEPEST:
        return {}
    found: dict[str, pd.Series[Any]] = {}
    for key in keys:
        name = f"{column.name}.{key}"
        field = pd.Series([value.get(key) for value in objects], column.index, object, name)
        found |= {name: field, **nested_fields(field)}
    return found


def read_parquet(path: Path, kind: Kind) -> pd.DataFrame:
    try:
        schema, size = pyarrow.parquet.read_schema(path), pyarrow.parquet.read_metadata(path)
        kind.limits.check_rows(size.num_rows, len(schema))
        texts = [field.name for field in schema if field.type in _TEXT]
        with pyarrow.parquet.ParquetFile(path, read_dictionary=texts) as file:
            stored = file.read()
        table = pd.DataFrame(dict(enumerate(map(_column, stored.columns, schema))), copy=False)
        table.columns = pd.Index(list(map(_name, schema)))
    except InputError:
        raise
    except (pyarrow.ArrowException, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"not a readable Parquet file ({reason}). Export it again.") from None

    # A named index counts as columns. pandas saves a range as its bounds alone.
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            if index in table.columns and (index.startswith("__index_") or index in PLACE_INDEXES):
                del table[index]
        elif index["name"] not in (None, *PLACE_INDEXES, *table.columns):
            table[index["name"]] = range(index["start"], index["stop"], index["step"])
    return table


def _name(field: Any) -> str:
    marks = field.metadata or {}
    return str(json.loads(marks[JSON_NAME]) if JSON_NAME in marks else field.name)


def _column(values: Any, field: Any) -> Any:
    if field.type not in _TEXT:
        return values.to_pandas(integer_object_nulls=True)
    texts = as_objects(values.unify_dictionaries())
    if JSON_VALUES not in (field.metadata or {}):
        return pd.Series(texts, dtype=object)
    decoded = {text: text and json.loads(text) for text in set(texts)}
    return pd.Series([decoded[text] for text in texts], dtype=object)


def as_objects(encoded: Any) -> NDArray[np.object_]:
    """An Arrow column whose chunks share a dictionary, with each distinct text held once."""
    if not len(encoded):
        return np.empty(0, object)
    distinct = encoded.chunk(0).dictionary.to_numpy(zero_copy_only=False)
    codes = np.concatenate([chunk.indices.fill_null(-1) for chunk in encoded.chunks])
    texts: NDArray[np.object_] = np.append(distinct, np.array([None]))[codes]
    return texts
