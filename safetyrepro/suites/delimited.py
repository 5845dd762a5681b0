"""A suite in CSV or TSV, with whichever separator its header has."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from safetyrepro.store.tables.fields import LINES_SEARCHED, possible_delimiters, split_rows
from safetyrepro.store.tables.grid import Row
from safetyrepro.store.tables.header import ROWS_SEARCHED, filled
from safetyrepro.suites.entry import SuiteEntry
from safetyrepro.suites.grid import find_header, gather, header_fitness
from safetyrepro.suites.rows import Table


def read_delimited(lines: Iterator[str], entry: SuiteEntry, file: str) -> Table:
    head = list(islice(lines, LINES_SEARCHED))
    tops = {each: _top(head, each) for each in possible_delimiters(head)}
    delimiter = max(tops, key=lambda each: _fitness(tops[each], entry))
    position = find_header(tops[delimiter], entry)
    start = tops[delimiter][position][0]
    padded = delimiter != " " and f"{delimiter} " in head[start - 1]
    rows = split_rows(chain(head[start - 1 :], lines), start, delimiter, padded=padded, strict=True)
    return gather([*tops[delimiter][:position], next(rows)], rows, entry, file, "line")


def _top(head: Sequence[str], delimiter: str) -> list[Row]:
    """Read leniently, since a title need not be CSV."""
    rows = split_rows(head, 1, delimiter, padded=delimiter != " ", strict=False)
    return list(islice((row for row in rows if filled(row[1])), ROWS_SEARCHED))


def _fitness(top: Sequence[Row], entry: SuiteEntry) -> tuple[int, int]:
    """Failing a header, the separator that splits the most rows alike."""
    width = len(top[find_header(top, entry)][1]) if top else 0
    return header_fitness(top, entry), sum(len(fields) == width > 1 for _, fields in top)
