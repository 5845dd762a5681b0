"""Imported cells' records, with ids that pair only what is the same item."""

from collections.abc import Iterator, Sequence

import pandas as pd

from safetyrepro.grouping import grouped
from safetyrepro.results.arranging.standing import RUN_AXIS
from safetyrepro.results.imported_cell import ImportedCell


def imported_tables(cells: Sequence[ImportedCell]) -> Iterator[pd.DataFrame]:
    for own in grouped(cells, lambda cell: cell.benchmark).values():
        tables = [cell.table() for cell in own]
        recorded = [pair for pair in zip(own, tables, strict=True) if pair[0].has_records]
        by_content = _ids_clash(recorded)
        harnesses = {cell.run.harness for cell, _ in recorded}
        for cell, table in recorded:
            content = table.pop("content")
            if by_content and content.notna().all():
                table["item"] = content + "-" + content.groupby(content).cumcount().astype(str)
            if len(harnesses) > 1:  # Each numbers the items in its own way.
                table["item"] = f"{cell.run.harness}:" + table["item"]
        yield from tables


def _ids_clash(recorded: Sequence[tuple[ImportedCell, pd.DataFrame]]) -> bool:
    """As when a dataset is shuffled, then numbered. Another configuration may reword an item."""
    seen: dict[object, dict[str, str]] = {}
    for cell, table in recorded:
        configuration = frozenset(pair for pair in cell.axes.items() if pair[0] != RUN_AXIS)
        known = seen.setdefault(configuration, {})
        for item, content in zip(table["item"], table["content"], strict=True):
            if isinstance(content, str) and known.setdefault(item, content) != content:
                return True
    return False
