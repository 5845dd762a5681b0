"""Long tables of scores from CSV, TSV, Parquet and JSON Lines files."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow

from safetyrepro.analysis.columns import REQUIRED, RESERVED, check_columns, column_name
from safetyrepro.analysis.layout import Layout, arrange
from safetyrepro.analysis.values import LINE_INDEX
from safetyrepro.errors import InputError

_PLAIN = Layout()
_DELIMITERS = ",\t;"
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LONGEST_FIELD = 2**31 - 1
_UNNAMED = re.compile(r"(unnamed: \d+)?")
# Only spellings that a number gives back, so that "007" and "1.10" stay names.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.([0-9]*[1-9]|0))?(e[+-][0-9]{2})?")
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+\s*")
_THOUSANDS_COMMA = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")
# Python 3.11 writes a reply's lone carriage return unquoted, and reads it as the end of the row.
# A lone surrogate stands in for it while parsing, since decoded text never holds one.
_LONE_RETURN = re.compile(r"\r(?!\r*\n|\Z)")
_STAND_IN = "\ud800"


def read_table(path: Path, layout: Layout = _PLAIN) -> pd.DataFrame:
    """The table in `path`, with its column names in lower case.

    A text file's rows are indexed by line number, so that the analysis can name a bad line.

    Raises:
        InputError: The file is missing, of another format, or cannot be read without a guess.
    """
    readers = {
        ".csv": _read_delimited,
        ".tsv": _read_delimited,
        ".parquet": _read_parquet,
        ".jsonl": _read_json_lines,
        ".ndjson": _read_json_lines,
    }
    try:
        if not path.exists():
            raise InputError("no such file. Check the path.")
        if path.is_dir() or path.suffix.lower() not in readers:
            raise InputError(f"not a table. Give a file that ends in one of {', '.join(readers)}.")
        return arrange(readers[path.suffix.lower()](path), layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}.") from None


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path)
    except (pyarrow.ArrowException, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"not a readable Parquet file ({reason}). Export it again.") from None
    named = [name for name in table.index.names if name not in (None, LINE_INDEX, *table.columns)]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    table.columns = pd.Index([column_name(heading) for heading in table.columns])
    check_columns(list(table.columns))
    return table


def _lines(path: Path) -> Iterator[str]:
    """The file's lines, split the way its first line ends."""
    with path.open("rb") as file:
        head = file.read(4)
    encoding = next((name for mark, name in _ENCODINGS.items() if head.startswith(mark)), None)
    if encoding is None and b"\0" in head:
        raise InputError("not text, or UTF-16 with no byte-order mark. Save it as UTF-8.")
    with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
        newline = "\r" if file.readline().endswith("\r") and file.read(1) != "\r" else "\n"
    with path.open(encoding=encoding or "utf-8-sig", newline=newline) as file:
        yield from file


def _read_json_lines(path: Path) -> pd.DataFrame:
    records = {
        number: _json_record(line, number)
        for number, line in enumerate(_lines(path), start=1)
        if line.strip()
    }
    if not records:
        raise InputError("the file is empty. Write one JSON object a line.")
    index = pd.Index(list(records), name=LINE_INDEX)
    table = pd.DataFrame(list(records.values()), index=index, dtype=object)
    check_columns(list(table.columns))
    return table


def _json_record(line: str, number: int) -> dict[str, object]:
    cure = "Write one whole JSON object a line."
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "too large a value"
        raise InputError(f"line {number}: not JSON ({reason}). {cure}") from None
    if not isinstance(record, dict):
        raise InputError(f"line {number}: not a JSON object. {cure}")
    renamed = {column_name(key): value for key, value in record.items()}
    if len(renamed) < len(record):
        raise InputError(f"line {number}: two keys differ only in case or spaces. Rename one.")
    return renamed


def _read_delimited(path: Path) -> pd.DataFrame:
    csv.field_size_limit(_LONGEST_FIELD)
    lines = _lines(path)
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip(_DELIMITERS + ' "\r\n'))
    start, header = next(filled, (0, ""))
    if not header:
        raise InputError("the file is empty. It needs a header line and a row for each score.")
    delimiter = max(_DELIMITERS, key=lambda each: _fitness(header, each))
    rows = _rows(chain([header], lines), start, delimiter, padded=f"{delimiter} " in header)

    names = [column_name(heading) for heading in next(rows)[1]]
    try:
        check_columns([name for name in names if not _UNNAMED.fullmatch(name)])
    except InputError as error:
        raise InputError(
            f"line {start}: {error} The header must come first, with commas, tabs or semicolons."
        ) from None

    numbers, columns = _gather(rows, names)
    index = pd.Index(numbers, name=LINE_INDEX)
    table = {}
    for position, (name, texts) in enumerate(zip(names, columns, strict=True)):
        if _UNNAMED.fullmatch(name):
            _check_unnamed(position, texts, names)
        else:
            value_of = _meanings(name, set(texts), decimal_comma=delimiter != ",")
            table[name] = pd.Series([value_of[text] for text in texts], index, dtype=object)
    return pd.DataFrame(table).infer_objects()


def _fitness(header: str, delimiter: str) -> tuple[int, int]:
    names = [column_name(heading).strip('"') for heading in header.split(delimiter)]
    return sum(name in names for name in REQUIRED), len(names)


def _rows(
    lines: Iterable[str], start: int, delimiter: str, *, padded: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its first line."""
    masked = (_LONE_RETURN.sub(_STAND_IN, line) if "\r" in line else line for line in lines)
    reader = csv.reader(masked, delimiter=delimiter, skipinitialspace=padded, strict=True)
    number = start
    try:
        for row in reader:
            if number == start or any(field.strip() for field in row):
                yield number, row
            number = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"line {number}: broken quoting ({error}). "
            "Put the whole field in quotes, and double each quote inside it."
        ) from None


def _gather(
    rows: Iterable[tuple[int, list[str]]], names: Sequence[str]
) -> tuple[list[int], list[tuple[str, ...]]]:
    """The rows' line numbers, and their fields column by column."""
    width = len(names)
    needed = max(position for position, name in enumerate(names) if name) + 1
    # Prompts repeat from cell to cell; one copy of each keeps a large table in memory.
    seen: dict[str, str] = {}
    numbers, kept = [], []
    for number, row in rows:
        if len(row) != width:
            if len(row) < needed or any(field.strip() for field in row[width:]):
                raise InputError(
                    f"line {number}: the header has {needed} fields, but this row has {len(row)}. "
                    "Give every row a field for each column, and quote text that holds the "
                    "separator or a line break."
                )
            row = (row + [""] * width)[:width]
        numbers.append(number)
        kept.append(tuple(map(seen.setdefault, row, row)))
    if not kept:
        raise InputError("the table has a header but no rows. Add a row for each score.")
    return numbers, list(zip(*kept, strict=True))


def _check_unnamed(position: int, texts: Sequence[str], names: Sequence[str]) -> None:
    """A column without a name may be empty, or hold the row numbers that pandas and R put first."""
    leading = all(_UNNAMED.fullmatch(name) for name in names[:position])
    for text in map(str.strip, texts):
        if text and not (leading and text.isdecimal()):
            raise InputError(
                f'column {position + 1} holds "{text[:40]}" but has no name. Name it or remove it.'
            )


def _meanings(name: str, texts: set[str], *, decimal_comma: bool) -> Mapping[str, object]:
    """What each of a column's distinct texts stands for: numbers only if all of them are."""
    filled = [text for text in texts if text.strip()]
    kept = {text: text.replace(_STAND_IN, "\r") for text in texts}
    blanks = dict.fromkeys(texts.difference(filled))
    if name in ("score", "n"):
        spelling = {text: kept[text] for text in filled}
        if decimal_comma and _has_decimal_commas(filled):
            spelling = {text: kept[text].replace(",", ".") for text in filled}
        # The analysis reads other spellings, and names the line of one that is no number.
        if all(_PLAIN_NUMBER.fullmatch(text) for text in spelling.values()):
            return blanks | {text: float(number) for text, number in spelling.items()}
        return kept | spelling
    if name in RESERVED:
        return kept
    if all(_PLAIN_NUMBER.fullmatch(text.strip()) for text in filled):
        return blanks | {text: json.loads(text.strip()) for text in filled}
    if all(text.strip().lower() in ("true", "false") for text in filled):
        return blanks | {text: text.strip().lower() == "true" for text in filled}
    return kept


def _has_decimal_commas(texts: Sequence[str]) -> bool:
    """Whether some value can only be a decimal, unlike 1,234, and none has a decimal point."""
    return not any("." in text for text in texts) and any(
        _DECIMAL_COMMA.fullmatch(text) and not _THOUSANDS_COMMA.fullmatch(text) for text in texts
    )
