"""The part of the results that is exported."""

from collections.abc import Sequence

import pandas as pd

from safetyrepro.analysis.table.columns import RESERVED, column_name
from safetyrepro.analysis.table.repeats import run_column
from safetyrepro.analysis.table.rows import read_rows
from safetyrepro.exporting.no_text import without_text


def chosen_table(
    table: pd.DataFrame, axes: Sequence[str] | None, *, text: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The columns that the analysis reads, row for row, and notes on what is left out."""
    rows = read_rows(table, axes)
    # The analysis looks at these even where they are no axes.
    also_read = [
        name
        for name in ("source", run_column(rows))
        if name in rows.table.columns and name not in (*rows.axes, None)
    ]
    read = (*RESERVED, *rows.axes, *rows.model_labels, *also_read)
    unread = [name for name in table.columns if column_name(name) not in read]
    notes = [f"Left out, as they are no axes: {', '.join(unread)}."] if unread else []
    if also_read:
        kept = " and ".join(map(str, also_read))
        notes.append(f"The analysis needs {kept}, so give the same --axes when you read the file.")
    table = table.drop(columns=unread)
    if text:
        return table, notes
    table, replaced = without_text(table, rows)
    return table, notes + replaced
