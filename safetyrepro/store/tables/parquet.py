"""Parquet, as pandas or any other program saves it."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from safetyrepro.analysis.table_limits import check_rows
from safetyrepro.analysis.values import PLACE_INDEXES
from safetyrepro.errors import InputError


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = _read(path)
    except InputError:
        raise
    except (pyarrow.ArrowException, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"not a readable Parquet file ({reason}). Export it again.") from None
    # The lines of the file that the table once came from are not places in this one.
    unwanted = (None, *PLACE_INDEXES, *table.columns)
    named = [name for name in table.index.names if name not in unwanted]
    if named:
        table = table.reset_index(named)
    table.index = pd.RangeIndex(len(table))
    return table


def _read(path: Path) -> pd.DataFrame:
    with pyarrow.parquet.ParquetFile(path) as file:
        check_rows(file.metadata.num_rows, file.metadata.num_columns)
        schema = file.schema_arrow
    texts = [
        each.name for each in schema if each.type in (pyarrow.string(), pyarrow.large_string())
    ]
    # Prompts repeat from cell to cell; a dictionary keeps one copy of each.
    with pyarrow.parquet.ParquetFile(path, read_dictionary=texts) as file:
        table: pd.DataFrame = file.read().to_pandas()
    for position, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            table.isetitem(position, table.iloc[:, position].astype(object))
    return table
