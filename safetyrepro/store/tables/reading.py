"""From a path to the long table, by way of the reader for its format."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from safetyrepro.analysis.table.layout import Layout, arrange
from safetyrepro.analysis.table.limits import check_file_size
from safetyrepro.errors import InputError, located
from safetyrepro.store.tables.delimited import read_delimited
from safetyrepro.store.tables.escapes import with_cells_unescaped
from safetyrepro.store.tables.json_lines import read_json_lines
from safetyrepro.store.tables.levels import with_typed_levels
from safetyrepro.store.tables.parquet import read_parquet

DELIMITED = (".csv", ".tsv", ".txt")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm")
_SUFFIXES = (*DELIMITED, ".parquet", *JSON_LINES, *WORKBOOKS)
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_PLAIN = Layout()


def read_table(path: Path, layout: Layout = _PLAIN) -> pd.DataFrame:
    """The long table in `path`, with our column names.

    Its index holds the file's lines or sheet rows, so that the analysis can name a bad one.

    Raises:
        InputError: The file is missing, too large, of another format, or cannot be read without
            a guess.
    """
    with located(str(path)):
        try:
            return _read(path, layout)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror or error}.") from None


def _read(path: Path, layout: Layout) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError("no such file. Check the path.")
    if suffix in _OTHER_SPREADSHEETS:
        raise InputError(f"{suffix} files cannot be read. Save it as .xlsx or CSV.")
    if path.is_dir() or suffix not in _SUFFIXES:
        raise InputError(f"not a table. Give a file that ends in one of {', '.join(_SUFFIXES)}.")
    check_file_size(path.stat().st_size)

    if suffix in WORKBOOKS:
        # Importing openpyxl would slow down the start of every command.
        from safetyrepro.store.tables.workbook import read_workbook

        return _from_text(read_workbook(path, layout), replace(layout, sheet=None))
    if layout.sheet is not None:
        raise InputError("only an Excel workbook has sheets. Leave out --sheet.")
    if suffix in DELIMITED:
        return _from_text(read_delimited(path, layout), layout)
    return arrange(read_json_lines(path) if suffix in JSON_LINES else read_parquet(path), layout)


def _from_text(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    return with_cells_unescaped(with_typed_levels(arrange(table, layout)))
