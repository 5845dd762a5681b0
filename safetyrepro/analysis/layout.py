"""How a table is laid out, and the long table with our column names that it stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from safetyrepro.analysis.columns import column_name


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, and the table's heading for it."""
    wide: bool = False
    """Whether each model has a column of its own."""
    axes: Sequence[str] | None = None
    sheet: str | None = None


def arrange(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The long table with our column names. `table` is left as it is."""
    ours = {column_name(heading): column_name(name) for name, heading in layout.columns.items()}
    names = [column_name(heading) for heading in table.columns]
    table = table.copy(deep=False)
    table.columns = pd.Index([ours.get(name, name) for name in names])
    return table
