"""From a table with a column for each model to one with a row for each score."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from safetyrepro.analysis.table.columns import choose_axes
from safetyrepro.analysis.table.limits import check_rows
from safetyrepro.analysis.table.numerals import parse
from safetyrepro.analysis.table.summaries import refuse_summary_columns, refuse_summary_rows
from safetyrepro.analysis.table.values import (
    COLUMN_INDEX,
    LINE_INDEX,
    POSITION_INDEX,
    ROW_INDEX,
    SHEET_ROW_INDEX,
    factorize,
    name_row,
    read_labels,
    read_numbers,
)
from safetyrepro.analysis.table.wide_axes import find_axes, names_a_setting
from safetyrepro.errors import InputError

_NO_KEYS = ("n", "status", "prompt_text", "reply", "answer", "aggregate")


def melt(
    table: pd.DataFrame, headings: Mapping[str, str], axes: Sequence[str] | None
) -> pd.DataFrame:
    """`headings` has the columns that are models or axes, each with the table's own spelling."""
    chosen = find_axes(table, headings) if axes is None else choose_axes(list(table.columns), axes)
    models = {name: heading for name, heading in headings.items() if name not in chosen}
    if not models:
        raise InputError(
            "no column holds a model's scores. With --wide, each model needs a column of numbers "
            "under its name."
        )
    labels = [name for name in table.columns if name not in models]
    check_rows(len(table) * len(models), len(labels) + 2)
    refuse_summary_columns(list(models.values()))
    keys = [name for name in labels if name not in _NO_KEYS]
    refuse_summary_rows(table, keys, wide=True)
    _refuse_unlabelled_last_row(table, keys)
    for name, heading in models.items():
        _check_model(table, name, heading)

    rows = np.repeat(np.arange(len(table)), len(models))
    columns = np.tile(np.arange(len(models)), len(table))
    names = np.array(list(models.values()), dtype=object)
    long = table[labels].take(rows)
    places = _places(table.index)
    long.index = pd.MultiIndex.from_product([places, names], names=[places.name, COLUMN_INDEX])
    # Text stays text for now: whether 1,234 or 0.5 is clear depends on every model's scores.
    scores = [
        read_numbers(table, name)
        if table[name].dtype.kind in "fiub"
        else table[name].to_numpy(object)
        for name in models
    ]
    long.insert(0, "model", _series(names[columns], long))
    long["score"] = _series(np.column_stack(scores).ravel(), long)
    return long


def _series(values: np.ndarray, table: pd.DataFrame) -> pd.Series:
    return pd.Series(values, table.index, dtype=values.dtype)


def _places(index: "pd.Index[int]") -> "pd.Index[int]":
    if index.nlevels > 1 or not index.is_unique or index.hasnans:
        return pd.RangeIndex(len(index), name=POSITION_INDEX)
    return index if index.name in (LINE_INDEX, SHEET_ROW_INDEX) else index.rename(ROW_INDEX)


def _check_model(table: pd.DataFrame, name: str, heading: str) -> None:
    if names_a_setting(name):
        raise InputError(
            f'column "{heading}" looks like a setting, and would be ranked as a model. '
            "Add it to --axes, or remove it."
        )
    if table[name].dtype.kind in "fiub":
        return
    codes, distinct = factorize(table, name)
    for code, value in enumerate(distinct):
        if parse(value) is None:
            raise InputError(
                f'{name_row(table.index, int(np.argmax(codes == code)))}, column "{heading}": '
                f'score "{str(value)[:60]}" is not a usable number. Write it like 0.75 or 75%, or '
                "leave it blank if it is missing. If the column is no model, list it in --axes."
            )


def _refuse_unlabelled_last_row(table: pd.DataFrame, keys: Sequence[str]) -> None:
    """That is where a spreadsheet has its averages."""
    if keys and len(table) > 1:
        last = table.iloc[-1:]
        if all(read_labels(last, name).levels == (None,) for name in keys):
            raise InputError(
                f"{name_row(table.index, len(table) - 1)}: the last row has no {keys[0]}. "
                "Fill that in, or remove the row if it sums the others up."
            )
