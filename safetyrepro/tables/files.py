"""Opens a user's file with the reader for its format."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from safetyrepro.errors import InputError
from safetyrepro.tables.delimited import read_delimited
from safetyrepro.tables.grid import Grid, Kind
from safetyrepro.tables.records import read_json, read_parquet
from safetyrepro.tables.text import UTF_8, WINDOWS_1252, decode, encoding_of

_DELIMITED = (".csv", ".tsv", ".txt", ".md")
_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
_SUFFIXES = (*_DELIMITED, *_JSON, ".parquet", *_WORKBOOKS)
_OTHER_FORMATS = {b"PK\3\4": "an Excel workbook or a zip file", b"PAR1": "a Parquet file"}


@contextmanager
def opened(
    path: Path, kind: Kind, sheet: str | None, encoding: str | None
) -> Iterator[Grid | pd.DataFrame]:
    """A grid for delimited text and workbooks, and a table for formats that name their fields.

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

            with opened_sheet(path, kind, sheet) as grid:
                yield grid
        elif suffix in _DELIMITED:
            yield read_delimited(_as_utf_8(path, kind, encoding), kind)
        elif suffix in _JSON:
            yield read_json(_as_utf_8(path, kind, encoding), kind, lines=suffix != ".json")
        else:
            yield read_parquet(path, kind)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None


def _as_utf_8(path: Path, kind: Kind, encoding: str | None) -> bytes:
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
