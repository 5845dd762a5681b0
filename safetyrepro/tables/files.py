"""Opens a user's file: CSV, TSV, Markdown, JSON, JSON Lines, Parquet or an Excel workbook."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.grid import (
    ArrowRows,
    HeaderMatch,
    NumberedRow,
    RawTable,
    TableKind,
    top_rows,
)
from safetyrepro.tables.text import UTF_8, WINDOWS_1252, decode, encoding_of
from safetyrepro.tables.values import (
    ESCAPED,
    JSON_NAME,
    JSON_VALUES,
    LINE_INDEX,
    PLACE_INDEXES,
    SHEET_ROW_INDEX,
)

_SEPARATORS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])', re.IGNORECASE)
_LINES_SEARCHED = 1000
# Python 3.11 quotes only the kind of line break that ends its rows, but ends a row at either kind.
# Lone surrogates stand in for the other kind while parsing, since decoded text never holds one.
_INNER_BREAK = re.compile(r"\r(?!\r*\n|\Z)|\n(?!\Z)")
_MASK = {"\r": "\ud800", "\n": "\ud801"}
_UNMASK = str.maketrans({mask: line_break for line_break, mask in _MASK.items()})
_BLOCK = 2**22

_JSON_CURE = "Write one JSON object a line, or one list of objects."
_NUMBERS_AS_WRITTEN: dict[str, Any] = {
    "parse_int": str,
    "parse_float": str,
    # pandas writes NaN for a blank.
    "parse_constant": lambda name: None if name == "NaN" else name,
}
_ARROW_TEXT = (pyarrow.string(), pyarrow.large_string())
_DEEPEST = 8
_MOST_NESTED = 200
"""An object with more keys than this is a lookup table, and its keys name no columns."""

_DELIMITED = (".csv", ".tsv", ".txt", ".md")
_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
_SUFFIXES = (*_DELIMITED, *_JSON, ".parquet", *_WORKBOOKS)
_OTHER_FORMATS = {b"PK\3\4": "an Excel workbook or a zip file", b"PAR1": "a Parquet file"}


@contextmanager
def opened(
    path: Path, kind: TableKind, sheet: str | None, encoding: str | None
) -> Iterator[RawTable | pd.DataFrame]:
    """Opens a file as a `RawTable`, or as a DataFrame if its format names its fields.

    Args:
        path: The file, whose ending says its format.
        kind: The kind of table that is wanted.
        sheet: Of a workbook. The default is the only visible one that holds such a table.
        encoding: Of a text file. The default is told from its bytes.

    Raises:
        InputError: The file is too large, of another format, or can't be read without a guess.
    """
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{suffix} files cannot be read. Save it as .xlsx or CSV.")
    if not path.is_file() or suffix not in _SUFFIXES:
        raise InputError(f"not a table. Give a file that ends in one of {', '.join(_SUFFIXES)}.")
    if sheet is not None and suffix not in _WORKBOOKS:
        option = kind.option("sheet")
        raise InputError(f"only an Excel workbook has sheets. Leave out {option} {sheet}.")
    try:
        kind.limits.check_file_size(path.stat().st_size)
        if suffix in _WORKBOOKS:
            # Importing openpyxl would slow down the start of every command.
            from safetyrepro.tables.workbook import opened_sheet

            with opened_sheet(path, kind, sheet) as raw:
                yield raw
        elif suffix in _DELIMITED:
            yield _read_delimited(_as_utf_8(path, kind, encoding), kind)
        elif suffix in _JSON:
            yield _read_json(_as_utf_8(path, kind, encoding), kind, lines=suffix != ".json")
        else:
            yield _read_parquet(path, kind)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None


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


def as_objects(encoded: Any) -> NDArray[np.object_]:
    """An Arrow column whose chunks share a dictionary, with each distinct text held once."""
    if not len(encoded):
        return np.empty(0, object)
    distinct = encoded.chunk(0).dictionary.to_numpy(zero_copy_only=False)
    codes = np.concatenate([chunk.indices.fill_null(-1) for chunk in encoded.chunks])
    texts: NDArray[np.object_] = np.append(distinct, np.array([None]))[codes]
    return texts


def _as_utf_8(path: Path, kind: TableKind, encoding: str | None) -> bytes:
    data = path.read_bytes()
    if other := _OTHER_FORMATS.get(data[:4]):
        raise InputError(f"not text, but {other}. Give its name the right ending.")
    chosen = encoding or encoding_of(data, kind.option("encoding"))
    if encoding or chosen != UTF_8:
        text = decode(data, chosen)
        data = text.encode()
        if kind.as_written and not encoding and chosen == WINDOWS_1252:
            # Its neighbours use the same bytes for other letters, which only a reader can see.
            words = (word for word in re.findall(r'[^\s,;|"]+', text) if not word.isascii())
            oddest = max(words, key=lambda word: len(word.encode()) - len(word), default="")
            print(
                f"{path.name}: read as Windows-1252, with words such as {oddest[:40]!r}. If that "
                f"is misspelt, name the encoding, as in {kind.option('encoding')} cp1250.",
                file=sys.stderr,
            )
    if b"\0" in data[:4]:
        raise InputError("not text, or UTF-16 with no byte-order mark. Save it as UTF-8.")
    return data.removeprefix("\ufeff".encode())


def _read_delimited(data: bytes, kind: TableKind) -> RawTable:
    """Reads text with whichever separator its header has, or that a first line `sep=` names.

    `data` is UTF-8, and its lines end as the first one does.
    """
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

    found: list[tuple[HeaderMatch, str, list[NumberedRow]]] = []
    for separator in separators:
        # A title need not be CSV, and the last of these rows may be cut short.
        if top := top_rows(_split_lines(head, 1, separator, padded=separator != " ", strict=False)):
            found.append((kind.match([fields for _, fields in top]), separator, top))
    if not found:
        raise InputError("the file is empty. It needs a header, and rows below it.")
    match, separator, top = max(found, key=lambda trial: (trial[0].has_table, trial[0].rank))

    start = top[match.header][0]
    padded = separator != " " and f"{separator} " in head[start - 1]
    rows = _split_lines(
        chain(head[start - 1 :], lines), start, separator, padded=padded, strict=True
    )
    header = next(rows)
    raw = RawTable(top[: match.header], header, rows, may_have_escapes=ESCAPED.encode() in data)
    if padded or newline != "\n" or not separator.isascii():
        return raw
    return replace(raw, read_with_arrow=partial(_read_with_arrow, data, header, separator, kind))


def _split_lines(
    lines: Iterable[str], start: int, separator: str, *, padded: bool, strict: bool
) -> Iterator[NumberedRow]:
    csv.field_size_limit(2**31 - 1)
    masked = 0

    def mask(line: str) -> str:
        nonlocal masked
        line, count = _INNER_BREAK.subn(lambda found: _MASK[found[0]], line)
        masked += count
        return line

    lines = (mask(line) if "\r" in line or "\n" in line[:-1] else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)
    number = start
    try:
        for fields in reader:
            if masked:
                fields, masked = [text.translate(_UNMASK) for text in fields], 0
            yield number, fields
            number = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"line {number}: broken quoting ({error}). "
            "Put the whole field in quotes, and double each quote inside it."
        ) from None


def _read_with_arrow(
    data: bytes, header: NumberedRow, separator: str, kind: TableKind
) -> ArrowRows | None:
    """The rows by Arrow, which is far quicker, or None if any is not well-formed.

    Arrow counts no lines and forgives broken quoting, so both are looked at here first.
    """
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


def _read_json(data: bytes, kind: TableKind, *, lines: bool) -> pd.DataFrame:
    """A row for each object. `lines` is what the name suggests, which the content may overrule."""
    hooks = _NUMBERS_AS_WRITTEN if kind.as_written else {}
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys, **hooks)
    lines = not re.match(rb"\s*\[", data) and bool(lines or re.search(rb"\}\s*[\r\n]\{", data))
    place, records = (
        ("line", _json_lines(data, decoder, kind)) if lines else ("row", _json_list(data, decoder))
    )

    name_of = cache(lambda key: key.strip().casefold())
    numbers: list[int] = []
    columns: dict[str, tuple[str, list[object]]] = {}
    # Prompts repeat from cell to cell; one copy of each keeps a large table in memory.
    seen: dict[str, str] = {}
    for row, (number, record) in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{place} {number}: not a JSON object. {_JSON_CURE}")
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
        raise InputError(f"the file is empty. {_JSON_CURE}")
    index = pd.Index(numbers, name=LINE_INDEX if lines else SHEET_ROW_INDEX)
    table = {
        heading: pd.Series(values + [None] * (len(index) - len(values)), index, object)
        for heading, values in columns.values()
    }
    return pd.DataFrame(table, index, copy=False)


def _json_lines(
    data: bytes, decoder: json.JSONDecoder, kind: TableKind
) -> Iterator[tuple[int, object]]:
    kind.limits.check_rows(sum(not line.isspace() for line in io.BytesIO(data)), 1)
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), start=1):
        if text := line.lstrip("\ufeff").strip():
            yield number, _parsed_json(text, decoder, number)


def _json_list(data: bytes, decoder: json.JSONDecoder) -> Iterator[tuple[int, object]]:
    value = _parsed_json(data.decode(), decoder, None) if data.strip() else []
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    if not isinstance(value, list):
        raise InputError(
            f"it is JSON, but neither a list of rows nor a harness's log. {_JSON_CURE}"
        )
    return enumerate(value, start=1)


def _parsed_json(text: str, decoder: json.JSONDecoder, line: int | None) -> object:
    try:
        return decoder.decode(text)
    except InputError as error:
        reason = str(error)
    except json.JSONDecodeError as error:
        line, reason = line or error.lineno, f"not JSON ({error.msg}). {_JSON_CURE}"
    except (ValueError, RecursionError):
        reason = f"not JSON (too large a value). {_JSON_CURE}"
    raise InputError(f"line {line}: {reason}" if line else reason)


def _without_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f'the key "{max(keys, key=keys.count)}" is there twice. Remove one.')
    return record


def _read_parquet(path: Path, kind: TableKind) -> pd.DataFrame:
    try:
        schema, size = pyarrow.parquet.read_schema(path), pyarrow.parquet.read_metadata(path)
        kind.limits.check_rows(size.num_rows, len(schema))
        texts = [field.name for field in schema if field.type in _ARROW_TEXT]
        with pyarrow.parquet.ParquetFile(path, read_dictionary=texts) as file:
            stored = file.read()
        table = pd.DataFrame(
            dict(enumerate(map(_parquet_column, stored.columns, schema))), copy=False
        )
        table.columns = pd.Index(list(map(_parquet_name, schema)))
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


def _parquet_name(field: Any) -> str:
    marks = field.metadata or {}
    return str(json.loads(marks[JSON_NAME]) if JSON_NAME in marks else field.name)


def _parquet_column(values: Any, field: Any) -> Any:
    if field.type not in _ARROW_TEXT:
        return values.to_pandas(integer_object_nulls=True)
    texts = as_objects(values.unify_dictionaries())
    if JSON_VALUES not in (field.metadata or {}):
        return pd.Series(texts, dtype=object)
    decoded = {text: text and json.loads(text) for text in set(texts)}
    return pd.Series([decoded[text] for text in texts], dtype=object)
