"""Parquet, as pandas or any other program saves it."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from safetyrepro.analysis.table_limits import check_rows
from safetyrepro.analysis.values import PLACE_INDEXES
from safetyrepro.errors import InputError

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
    texts = [each.name for each in schema if each.type in _TEXT]
    # Prompts repeat from cell to cell; a dictionary keeps one copy of each. The dtypes that pandas
    # noted in the file would undo that.
    with pyarrow.parquet.ParquetFile(path, read_dictionary=texts) as file:
        table: pd.DataFrame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    for position, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            table.isetitem(position, table.iloc[:, position].astype(object).array)

    # A named index counts as columns. pandas saves a range as its bounds alone.
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            if index in table.columns and (index.startswith("__index_") or index in PLACE_INDEXES):
                del table[index]
        elif index["name"] not in (None, *PLACE_INDEXES, *table.columns):
            table[index["name"]] = range(index["start"], index["stop"], index["step"])
    return table
