"""A suite in CSV or TSV, with whichever separator its header has."""

from collections.abc import Iterator, Sequence
from itertools import islice

from safetyrepro.store.tables.fields import (
    LINES_SEARCHED,
    lenient_rows,
    possible_delimiters,
    rows_from,
)
from safetyrepro.store.tables.grid import Row, top_rows
from safetyrepro.suites.entry import SuiteEntry
from safetyrepro.suites.grid import find_header, gather, header_fitness
from safetyrepro.suites.rows import Table


def read_delimited(lines: Iterator[str], entry: SuiteEntry, file: str) -> Table:
    head = list(islice(lines, LINES_SEARCHED))
    tops = {each: top_rows(lenient_rows(head, each)) for each in possible_delimiters(head)}
    delimiter = max(tops, key=lambda each: _fitness(tops[each], entry))
    position = find_header(tops[delimiter], entry)
    start = tops[delimiter][position][0]
    rows = rows_from(start, head, lines, delimiter)
    return gather([*tops[delimiter][:position], next(rows)], rows, entry, file, "line")


def _fitness(top: Sequence[Row], entry: SuiteEntry) -> tuple[int, int]:
    """Failing a header, the separator that splits the most rows alike."""
    width = len(top[find_header(top, entry)][1]) if top else 0
    return header_fitness(top, entry), sum(len(fields) == width > 1 for _, fields in top)
