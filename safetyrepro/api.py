"""The functions that `safetyrepro` exports."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from safetyrepro.analysis import Analysis, analyze_table
from safetyrepro.errors import InputError, located
from safetyrepro.store.folder import ResultsFolder
from safetyrepro.store.tables import read_table


class PartialResultsWarning(UserWarning):
    """A results folder holds less than was declared, or cells that no longer belong together."""


def load(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A results folder's records, a row each, or the table in a CSV, TSV, Parquet or JSONL file.

    On the logprob path, `reply` is a JSON list of each candidate and its log-probability.
    Warns if a folder's run is unfinished.
    """
    place = Path(path)
    if not place.exists():
        raise InputError(f"{place}: no such file or folder. Give a results folder or a table.")
    if not place.is_dir():
        return read_table(place)
    view = ResultsFolder(place).current()
    for caveat in view.caveats:
        warnings.warn(caveat, PartialResultsWarning, stacklevel=2)
    return view.table()


def analyze(
    table_or_path: pd.DataFrame | str | os.PathLike[str], *, axes: Sequence[str] | None = None
) -> Analysis:
    """Flips, rank agreement and orderings for each benchmark. `.to_dict()` gives the JSON."""
    if isinstance(table_or_path, pd.DataFrame):
        return analyze_table(table_or_path, axes=axes)
    table = load(table_or_path)
    with located(os.fspath(table_or_path)):
        return analyze_table(table, axes=axes)
