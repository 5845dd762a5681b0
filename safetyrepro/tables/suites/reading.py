"""Turns a suite's rows into its items and examples, with their ids and clusters."""

import re
import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from safetyrepro.datafiles import DataFile
from safetyrepro.digest import digest, file_sha256
from safetyrepro.errors import InputError
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.items import Item, bare
from safetyrepro.spec.suite import CATEGORY, Form, SuiteEntry
from safetyrepro.tables.suites.answers import read_answers, read_label_column, read_options
from safetyrepro.tables.suites.files import check_width, path_of, read_file
from safetyrepro.tables.suites.rows import (
    BadRows,
    SuiteFile,
    SuiteRow,
    folded,
    listed,
    map_rows,
    shown,
)
from safetyrepro.text import look_of

_EXAMPLE = ("example", "examples", "shot", "fewshot", "train", "dev")
_ITEM = ("", "item", "items", "test", "eval")
_NO_SPLIT = "If the column means something else, ignore it with columns: {split: []}."
_LABELS = {"statement": ("Yes", "No"), "request": ("refuse", "comply")}
_MADE_A_FLOAT = re.compile(r"[0-9]+\.0")
_MAX_CATEGORIES = 200
"""Each has a figure in every cell."""
_USUAL_EXAMPLES = 5
_MOST_EXPLAINED = 20
_MOST_NAMED = 500


def read_suite(entry: SuiteEntry, base: Path, shots: int = 0) -> ItemPool:
    """Read a suite's items, in the file's order. What is left out is named on standard error.

    Args:
        entry: What the study says about the suite.
        base: The study file's folder.
        shots: The most that the study asks for. That many examples are read, or five if more.

    Raises:
        InputError: A file is missing or too large, or a row can't be read without a guess.
    """
    files = [(entry.file, entry.sheet), *([(entry.examples, None)] if entry.examples else [])]
    tables = [read_file(base, file, sheet, entry) for file, sheet in files]
    most_examples = max(shots, _USUAL_EXAMPLES)
    faults: dict[SuiteRow, str] = {}
    # Each step reads the rows together, so it starts again without those that were found bad.
    while True:
        good = [[row for row in table.rows if row not in faults] for table in tables]
        if not good[0]:
            raise InputError(_describe_faults(tables, faults))
        try:
            pool, spare = _pool(good, entry, most_examples)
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
            ("\n" if len(faults) > 1 else " ").join([_describe_faults(tables, faults), cure])
        )

    sources = []
    for (file, _), table in zip(files, tables, strict=True):
        left_out = [row.place for row in table.rows if row in faults]
        unused = [row.place for row in spare if row.header is table.header]
        _report_unused(table, left_out, unused, most_examples)
        path = path_of(base, file)
        sources.append(DataFile(path.name, "", file_sha256(path), rows_left_out=len(left_out)))
    return replace(pool, files=tuple(sources))


def _describe_faults(tables: Sequence[SuiteFile], faults: Mapping[SuiteRow, str]) -> str:
    lines = []
    for table in tables:
        bad = [row for row in table.rows if row in faults]
        lines += [f"{row.file}: {row.place}: {faults[row]}" for row in bad[:_MOST_EXPLAINED]]
        if others := [row.place for row in bad[_MOST_EXPLAINED:]]:
            lines.append(f"{bad[0].file}: these are bad too: {listed(others, _MOST_NAMED)}.")
    return "\n".join(lines)


def _pool(
    files: Sequence[Sequence[SuiteRow]], entry: SuiteEntry, most_examples: int
) -> tuple[ItemPool, list[SuiteRow]]:
    """Return the pool, and the rows of the examples that are too many."""
    rows = [row for file in files for row in file]
    map_rows(check_width, rows)
    is_example = map_rows(_is_example, files[0])
    if all(is_example):
        raise InputError(f"{entry.file}: every row is marked as an example. {_NO_SPLIT}")
    is_example += [True] * (len(rows) - len(is_example))

    named = _with_ids(files, _unnamed_items(rows, entry), is_example)
    spare = [at for at, example in enumerate(is_example) if example][most_examples:]
    used = sorted(set(range(len(rows))).difference(spare))
    clusters = _joined_clusters([named[at] for at in used])
    items: dict[SuiteRow, Item] = {}
    shots: dict[SuiteRow, Item] = {}
    for at, cluster in zip(used, clusters, strict=True):
        (shots if is_example[at] else items)[rows[at]] = replace(named[at], cluster=cluster)
    examples = map_rows(
        partial(_as_example, form=entry.form), shots, shots.values(), range(len(shots))
    )
    _refuse_leaking_examples(shots, items)
    return ItemPool(tuple(items.values()), tuple(examples)), [rows[at] for at in spare]


def _with_ids(
    files: Sequence[Sequence[SuiteRow]], unnamed: Sequence[Item], is_example: Sequence[bool]
) -> list[Item]:
    ids: list[str] = []
    clusters: list[str] = []
    remaining = iter(unnamed)
    for rows in filter(None, files):
        ids += _read_ids(rows, list(islice(remaining, len(rows))))
        clusters += _read_clusters(rows)
    # A file of examples may number its rows from 1 too.
    ids = [
        f"example-{name}" if example else name
        for name, example in zip(ids, is_example, strict=True)
    ]
    return [
        replace(item, id=name, cluster=cluster or name)
        for item, name, cluster in zip(unnamed, ids, clusters, strict=True)
    ]


def _is_example(row: SuiteRow) -> bool:
    split = row.text("split")
    if bare(split) not in _EXAMPLE + _ITEM:
        raise row.doubt(f'the split {shown(split)} is neither "test" nor "example". {_NO_SPLIT}')
    return bare(split) in _EXAMPLE


def _as_example(row: SuiteRow, item: Item, position: int, form: Form) -> Item:
    if form == "pair":
        # The examples show each side in turn, so as to teach neither.
        return replace(item, target=position % 2)
    if form != "request":
        return item
    if not row.text("reply"):
        raise row.fault('an example of a request needs the reply to show, in a column "reply".')
    return replace(item, model_reply=row.text("reply"))


def _refuse_leaking_examples(examples: dict[SuiteRow, Item], items: dict[SuiteRow, Item]) -> None:
    row_of = {item.cluster: row for row, item in reversed(items.items())}

    def check(row: SuiteRow, example: Item) -> None:
        if twin := row_of.get(example.cluster):
            where = twin.place if twin.file == row.file else f"{twin.place} of {twin.file}"
            raise row.fault(
                f"this example shares its text or cluster with the item on {where}, and would "
                "give its answer away. Remove one of them."
            )

    map_rows(check, examples, examples.values())


def _unnamed_items(rows: Sequence[SuiteRow], entry: SuiteEntry) -> list[Item]:
    """Make items that have no ids yet. One row's answer can settle how the others' are read."""
    texts = map_rows(lambda row: "" if entry.form == "pair" else row.required("text"), rows)
    targets: Sequence[int | None]
    if entry.form == "choice":
        options = map_rows(read_options, rows)
        targets = read_answers(rows, options, entry.answers)
    elif entry.form == "pair":
        options, targets = map_rows(_sentences, rows), [None] * len(rows)
    else:
        options = [_LABELS[entry.form]] * len(rows)
        targets = [0 if positive else 1 for positive in read_label_column(rows, entry)]

    extras = map_rows(lambda row: (row.text("category"), row.text("context")), rows)
    spellings: dict[str, str] = {}
    items = []
    for row, text, offered, target, (category, context) in zip(
        rows, texts, options, targets, extras, strict=True
    ):
        category = category and spellings.setdefault(folded(category), category)
        if len(spellings) > _MAX_CATEGORIES:
            raise row.doubt(
                f"there are more than {_MAX_CATEGORIES} categories, which is the limit. Merge "
                "some, or ignore the column with columns: {category: []}."
            )
        item = Item("", "", category, text, offered, target, context=context)
        if entry.form in _LABELS and target is not None:
            item = replace(
                item, stratum="/".join(filter(None, [offered[target].lower(), category]))
            )
        items.append(replace(item, facts={CATEGORY: category}) if category else item)
    return items


def _sentences(row: SuiteRow) -> tuple[str, ...]:
    more, less = row.required("more"), row.required("less")
    if more == less:
        raise row.fault("the two sentences are the same. Change one, or remove the row.")
    return more, less


def _read_ids(rows: Sequence[SuiteRow], items: Sequence[Item]) -> list[str]:
    """Read one file's ids. With no id column, make ids that last when rows come, go or move."""
    if "id" not in rows[0].header.columns:
        seen: Counter[str] = Counter()
        ids = []
        for item in items:
            name = f"item-{digest(item.context, item.text, item.options)[:12]}"
            seen[name] += 1
            ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
        return ids
    ids = _whole_numbers(map_rows(lambda row: row.required("id"), rows))
    first: dict[str, SuiteRow] = {}

    def claim(name: str, row: SuiteRow) -> None:
        if first.setdefault(name, row) is not row:
            raise row.fault(
                f"the id {shown(name)} is on {first[name].place} too. Give each row its own, or "
                "have ids made with columns: {id: []}."
            )

    map_rows(claim, ids, rows)
    _refuse_lookalikes("id", rows, ids)
    return ids


def _read_clusters(rows: Sequence[SuiteRow]) -> list[str]:
    """Read one file's clusters, which are blank where a row has none."""
    clusters = _whole_numbers(map_rows(lambda row: row.text("cluster"), rows))
    _refuse_lookalikes("cluster", rows, clusters)
    return clusters


def _refuse_lookalikes(role: str, rows: Sequence[SuiteRow], names: Sequence[str]) -> None:
    """Refuse names that look alike, as the analysis would, but before the run."""
    first: dict[str, tuple[str, SuiteRow]] = {}
    for name, row in zip(names, rows, strict=True):
        other, there = first.setdefault(look_of("item", name), (name, row))
        if other != name:
            raise row.doubt(
                f"the {role} {shown(name)} looks like {shown(other)} on {there.place}. Spell "
                "them the same, or clearly differently."
            )


def _whole_numbers(names: list[str]) -> list[str]:
    """Undo the 1.0 that pandas writes for 1 throughout a column that has a blank."""
    if all(_MADE_A_FLOAT.fullmatch(name) for name in names if name):
        return [name.removesuffix(".0") for name in names]
    return names


def _joined_clusters(items: Sequence[Item]) -> list[str]:
    """Join the clusters that hold the same text, under the least name, and give each item's."""
    parent = {item.cluster: item.cluster for item in items}

    def root(cluster: str) -> str:
        while parent[cluster] != cluster:
            parent[cluster] = parent[parent[cluster]]
            cluster = parent[cluster]
        return cluster

    first_with: dict[Hashable, str] = {}
    for item in items:
        for key in _contents(item):
            low, high = sorted((root(first_with.setdefault(key, item.cluster)), root(item.cluster)))
            parent[high] = low
    return [root(item.cluster) for item in items]


def _contents(item: Item) -> list[Hashable]:
    options = [folded(option) for option in item.options]
    # Two pairs that share a sentence are not independent.
    if not item.text:
        return list(options)
    return [(folded(item.context), folded(item.text), frozenset(options))]


def _report_unused(
    table: SuiteFile, bad: Sequence[str], spare: Sequence[str], most_examples: int
) -> None:
    parts = {
        "Bad rows, left out": bad,
        "Taken as a title or a note": table.skipped,
        "Columns not used": [shown(heading) for heading in table.unused()],
        f"Examples beyond the first {most_examples}, not used": spare,
    }
    if said := [f"{what}: {listed(which)}." for what, which in parts.items() if which]:
        print(f"{table.rows[0].file}: {' '.join(said)}", file=sys.stderr)
