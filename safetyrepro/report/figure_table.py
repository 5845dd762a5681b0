"""A table of names and figures for a terminal."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from safetyrepro.report.text import plain


def figure_table(
    names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[object]]
) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in names:
        # Long model names often differ only at the end, so they are folded and never cut.
        table.add_column(plain(heading), overflow="fold")
    for heading in figures:
        table.add_column(plain(heading), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(plain, row))
    return table
