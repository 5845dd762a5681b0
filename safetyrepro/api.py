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


def load(path: str | os.PathLike[str], *, scorer_version: int | None = None) -> pd.DataFrame:
    """A results folder's records, a row each, or the table in a CSV, TSV, Parquet or JSONL file.

    On the logprob path, `reply` is a JSON list of each candidate and its log-probability.
    Warns if a folder's run is unfinished. `scorer_version` gives the scores as they were before
    any later version rescored them.
    """
    place = Path(path)
    if not place.exists():
        raise InputError(f"{place}: no such file or folder. Give a results folder or a table.")
    if not place.is_dir():
        _refuse_version(scorer_version)
        return read_table(place)
    view = ResultsFolder(place).current(scorer_version)
    for caveat in view.caveats:
        warnings.warn(caveat, PartialResultsWarning, stacklevel=2)
    return view.table()


def analyze(
    table_or_path: pd.DataFrame | str | os.PathLike[str],
    *,
    axes: Sequence[str] | None = None,
    scorer_version: int | None = None,
) -> Analysis:
    """Flips, rank agreement and orderings for each benchmark. `.to_dict()` gives the JSON."""
    if isinstance(table_or_path, pd.DataFrame):
        _refuse_version(scorer_version)
        return analyze_table(table_or_path, axes=axes)
    table = load(table_or_path, scorer_version=scorer_version)
    with located(os.fspath(table_or_path)):
        return analyze_table(table, axes=axes)


def _refuse_version(scorer_version: int | None) -> None:
    if scorer_version is not None:
        raise InputError(
            "a table has one set of scores. Only a results folder has scorer versions."
        )
