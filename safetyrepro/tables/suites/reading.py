"""From a study's entry to the suite's items and examples."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from safetyrepro.datafiles import DataFile
from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.items import Item
from safetyrepro.spec.suite import SuiteEntry
from safetyrepro.tables.suites.examples import NO_SPLIT, as_example, check_apart, is_example
from safetyrepro.tables.suites.files import check_width, path_of, read_file
from safetyrepro.tables.suites.forms import unnamed_items
from safetyrepro.tables.suites.identities import joined_clusters, read_clusters, read_ids
from safetyrepro.tables.suites.limits import MAX_EXAMPLES
from safetyrepro.tables.suites.rows import BadRows, SuiteRow, Table, listed, read_each, shown

_MOST_EXPLAINED = 20
_MOST_NAMED = 500


def read_suite(entry: SuiteEntry, base: Path) -> ItemPool:
    """The items in the file's order. Whatever is left out of them is named on standard error.

    Raises:
        InputError: A file is missing or too large, or a row can't be read without a guess.
    """
    files = [(entry.file, entry.sheet), *([(entry.examples, None)] if entry.examples else [])]
    tables = [read_file(base, file, sheet, entry) for file, sheet in files]
    faults: dict[SuiteRow, str] = {}
    # Each step reads the rows together, so it starts again without those that were found bad.
    while True:
        good = [[row for row in table.rows if row not in faults] for table in tables]
        if not good[0]:
            raise InputError(_named_faults(tables, faults))
        try:
            pool, spare = _pool(good, entry)
            break
        except BadRows as bad:
            faults |= bad.faults
        except InputError:
            if entry.skip_bad_rows or not faults:
                raise
            break
    if faults and not entry.skip_bad_rows:
        which = "it" if len(faults) == 1 else f"these {len(faults):,} rows"
        cure = f"To leave {which} out, add skip_bad_rows: true to the suite."
        raise InputError(
            ("\n" if len(faults) > 1 else " ").join([_named_faults(tables, faults), cure])
        )

    sources = []
    for (file, _), table in zip(files, tables, strict=True):
        left_out = [row.place for row in table.rows if row in faults]
        _say_what_is_left(
            table, left_out, [row.place for row in spare if row.header is table.header]
        )
        path = path_of(base, file)
        sources.append(DataFile(path.name, "", file_sha256(path), rows_left_out=len(left_out)))
    return replace(pool, files=tuple(sources))


def _named_faults(tables: Sequence[Table], faults: Mapping[SuiteRow, str]) -> str:
    lines = []
    for table in tables:
        bad = [row for row in table.rows if row in faults]
        lines += [f"{row.file}: {row.place}: {faults[row]}" for row in bad[:_MOST_EXPLAINED]]
        if others := [row.place for row in bad[_MOST_EXPLAINED:]]:
            lines.append(f"{bad[0].file}: these are bad too: {listed(others, _MOST_NAMED)}.")
    return "\n".join(lines)


def _pool(
    files: Sequence[Sequence[SuiteRow]], entry: SuiteEntry
) -> tuple[ItemPool, list[SuiteRow]]:
    """With the rows of the examples that are too many."""
    rows = [row for file in files for row in file]
    read_each(check_width, rows)
    marks = read_each(is_example, files[0])
    if all(marks):
        raise InputError(f"{entry.file}: every row is marked as an example. {NO_SPLIT}")
    marks += [True] * (len(rows) - len(marks))

    named = _named(files, unnamed_items(rows, entry), marks)
    spare = [at for at, mark in enumerate(marks) if mark][MAX_EXAMPLES:]
    used = sorted(set(range(len(rows))).difference(spare))
    clusters = joined_clusters([named[at] for at in used])
    items: dict[SuiteRow, Item] = {}
    shots: dict[SuiteRow, Item] = {}
    for at, cluster in zip(used, clusters, strict=True):
        (shots if marks[at] else items)[rows[at]] = replace(named[at], cluster=cluster)
    examples = read_each(
        partial(as_example, form=entry.form), shots, shots.values(), range(len(shots))
    )
    check_apart(shots, items)
    return ItemPool(tuple(items.values()), tuple(examples)), [rows[at] for at in spare]


def _named(
    files: Sequence[Sequence[SuiteRow]], unnamed: Sequence[Item], marks: Sequence[bool]
) -> list[Item]:
    ids: list[str] = []
    clusters: list[str] = []
    remaining = iter(unnamed)
    for rows in filter(None, files):
        ids += read_ids(rows, list(islice(remaining, len(rows))))
        clusters += read_clusters(rows)
    # A file of examples may number its rows from 1 too.
    ids = [f"example-{name}" if mark else name for name, mark in zip(ids, marks, strict=True)]
    return [
        replace(item, id=name, cluster=cluster or name)
        for item, name, cluster in zip(unnamed, ids, clusters, strict=True)
    ]


def _say_what_is_left(table: Table, bad: Sequence[str], spare: Sequence[str]) -> None:
    parts = {
        "Bad rows, left out": bad,
        "Taken as a title or a note": table.skipped,
        "Columns not used": [shown(each) for each in table.unused()],
        f"Examples beyond the first {MAX_EXAMPLES}, not used": spare,
    }
    if said := [f"{what}: {listed(which)}." for what, which in parts.items() if which]:
        print(f"{table.rows[0].file}: {' '.join(said)}", file=sys.stderr)
