"""From a study's entry to the suite's items and examples."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from safetyrepro.datafiles import DataFile
from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.interfaces.benchmark import ItemPool
from safetyrepro.interfaces.items import Item
from safetyrepro.suites.entry import SuiteEntry
from safetyrepro.suites.examples import NO_SPLIT, as_example, check_apart, is_example
from safetyrepro.suites.files import path_of, read_file
from safetyrepro.suites.forms import unnamed_items
from safetyrepro.suites.identities import joined_clusters, read_clusters, read_ids
from safetyrepro.suites.limits import MAX_EXAMPLES
from safetyrepro.suites.rows import SuiteRow, Table, listed, shown


def read_suite(entry: SuiteEntry, base: Path) -> ItemPool:
    """The items in the file's order. Whatever is left out of them is named on standard error.

    Raises:
        InputError: A file is missing or too large, or a row can't be read without a guess.
    """
    files = [(entry.file, entry.sheet), *([(entry.examples, None)] if entry.examples else [])]
    tables = [read_file(base, file, sheet, entry) for file, sheet in files]
    rows = [row for table in tables for row in table.rows]
    marks = list(map(is_example, tables[0].rows))
    if all(marks):
        raise InputError(f"{entry.file}: every row is marked as an example. {NO_SPLIT}")
    marks += [True] * (len(rows) - len(marks))

    named = _named(tables, unnamed_items(rows, entry), marks)
    spare = [at for at, mark in enumerate(marks) if mark][MAX_EXAMPLES:]
    used = sorted(set(range(len(rows))).difference(spare))
    clusters = joined_clusters([named[at] for at in used])
    items: list[tuple[SuiteRow, Item]] = []
    examples: list[tuple[SuiteRow, Item]] = []
    for at, cluster in zip(used, clusters, strict=True):
        row, item = rows[at], replace(named[at], cluster=cluster)
        if marks[at]:
            examples.append((row, as_example(row, item, len(examples), entry.form)))
        else:
            items.append((row, item))
    check_apart(examples, items)

    for table in tables:
        _say_what_is_left(
            table, [rows[at].place for at in spare if rows[at].header is table.header]
        )
    paths = [path_of(base, file) for file, _ in files]
    return ItemPool(
        tuple(item for _, item in items),
        tuple(item for _, item in examples),
        tuple(DataFile(path.name, "", file_sha256(path)) for path in paths),
    )


def _named(tables: Sequence[Table], unnamed: Sequence[Item], marks: Sequence[bool]) -> list[Item]:
    ids: list[str] = []
    clusters: list[str] = []
    remaining = iter(unnamed)
    for table in tables:
        ids += read_ids(table.rows, list(islice(remaining, len(table.rows))))
        clusters += read_clusters(table.rows)
    # A file of examples may number its rows from 1 too.
    ids = [f"example-{name}" if mark else name for name, mark in zip(ids, marks, strict=True)]
    return [
        replace(item, id=name, cluster=cluster or name)
        for item, name, cluster in zip(unnamed, ids, clusters, strict=True)
    ]


def _say_what_is_left(table: Table, spare: Sequence[str]) -> None:
    parts = {
        "Taken as a title or a note": table.skipped,
        "Columns not used": [shown(each) for each in table.unused()],
        f"Examples beyond the first {MAX_EXAMPLES}, not used": spare,
    }
    if said := [f"{what}: {listed(which)}." for what, which in parts.items() if which]:
        print(f"{table.rows[0].file}: {' '.join(said)}", file=sys.stderr)
