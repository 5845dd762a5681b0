"""The part of the results that is exported."""

import json
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from safetyrepro.errors import InputError
from safetyrepro.export.no_text import without_text
from safetyrepro.tables.scores.columns import DECLARED_AXES, RESERVED, column_name
from safetyrepro.tables.scores.repeats import run_column
from safetyrepro.tables.scores.rows import read_rows


def chosen_table(
    table: pd.DataFrame, axes: Sequence[str] | None, *, text: bool, has_card: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The table to export, row for row, and notes on what is left out.

    With `axes` or without `text`, it has only the columns that the analysis reads.
    """
    rows = read_rows(table, axes)
    if text and axes is None:
        return table, []
    # The analysis looks at these even where they are no axes.
    also_read = [
        name
        for name in ("source", run_column(rows))
        if name in rows.table.columns and name not in (*rows.axes, None)
    ]
    read = (*RESERVED, *rows.axes, *rows.model_labels, *also_read)
    unread = [name for name in table.columns if column_name(name) not in read]
    notes = [f"Left out, as they are no axes: {', '.join(unread)}."] if unread else []
    if also_read and axes is not None:
        kept = " and ".join(map(str, also_read))
        notes.append(f"The analysis needs {kept}, so give the same --axes when you read the file.")
    table = table.drop(columns=unread)
    if text:
        return table, notes
    table, replaced = without_text(table, rows, has_card=has_card)
    return table, notes + replaced


def with_its_axes(table: pd.DataFrame, axes: Sequence[str] | None) -> pd.DataFrame:
    """With a column that names the axes, if a reader of the file would not find them all."""
    meant, as_in_a_file = read_rows(table, axes).axes, table.copy(deep=False)
    as_in_a_file.attrs = {}
    with suppress(InputError):
        if set(meant) <= set(read_rows(as_in_a_file, None).axes):
            return table
    return table.assign(**{DECLARED_AXES: json.dumps(list(meant))})
