"""A suite's rows, from a file of any format, less its title, notes and blank rows."""

import json
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import partial
from operator import eq
from pathlib import Path

import numpy as np
import pandas as pd

from safetyrepro.errors import InputError, located
from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import SuiteEntry
from safetyrepro.tables.files import nested_fields, opened
from safetyrepro.tables.grid import (
    FileLimits,
    HeaderMatch,
    NotText,
    RawTable,
    TableKind,
    filled,
    likeliest_header,
)
from safetyrepro.tables.suites.answers import is_known_label
from safetyrepro.tables.suites.headings import choose_columns, roles_found
from safetyrepro.tables.suites.rows import (
    Header,
    SuiteFile,
    SuiteRow,
    shown,
)
from safetyrepro.tables.values import LINE_INDEX

# A suite's items are held in memory, and copied to each worker.
_LIMITS = FileLimits(
    file_bytes=100 * 10**6,
    unpacked_bytes=200 * 10**6,
    rows=100_000,
    columns=200,
    cure="Split it into several suites.",
)
_RULE = re.compile(r"[-=_]{3,}[-=_+|\s]*|```(csv|tsv)?")
_NOTE = re.compile(
    r"\s*([#*†]|(notes?|sources?|n\.b\.|totals?|generated|exported|printed|last updated)\b)", re.I
)


def read_file(base: Path, file: str, sheet: str | None, entry: SuiteEntry) -> SuiteFile:
    """Read a file's rows. Messages call it `file`, as the study does."""
    path = path_of(base, file)
    kind = TableKind(partial(_match_header, entry=entry), _LIMITS, "{}:".format, as_written=True)
    with located(file):
        if not path.exists():
            raise InputError(f"no such file as {path}. A path starts from the study file's folder.")
        with opened(path, kind, sheet, entry.encoding) as content:
            if isinstance(content, pd.DataFrame):
                return _from_records(content, entry, file)
            where = file if content.sheet is None else f'{file}: sheet "{content.sheet}"'
            return _from_raw_table(content, entry, where)


def path_of(base: Path, file: str) -> Path:
    """The path of a file that a study in the folder `base` names."""
    return base / (Path(file).expanduser() if file.startswith("~/") else file)


def _from_records(table: pd.DataFrame, entry: SuiteEntry, file: str) -> SuiteFile:
    if table.empty:
        raise InputError("the file has no rows. Add a row for each item.")
    columns = [column for _, column in table.items()]
    nested = {name: values for column in columns for name, values in nested_fields(column).items()}
    headings = [*map(str, table.columns), *(name for name in nested if name not in table.columns)]
    chosen = choose_columns(headings, entry, first_nested=len(columns))
    used = {at for places in chosen.values() for at in places}
    cells = [
        list(map(_cell, columns[at] if at < len(columns) else nested[name]))
        if at < len(columns) or at in used
        else [""] * len(table)
        for at, name in enumerate(headings[: max(len(columns), max(used) + 1)])
    ]
    header = Header(headings, chosen)
    place = "line" if table.index.name == LINE_INDEX else "row"
    numbers = table.index if table.index.name else range(1, len(table) + 1)
    rows = zip(numbers, zip(*cells, strict=True), strict=True)
    return SuiteFile(
        [SuiteRow(file, f"{place} {number}", header, fields) for number, fields in rows]
    )


def _cell(value: object) -> str:
    if isinstance(value, list | dict | np.ndarray):
        text = json.dumps(
            value, default=lambda x: x.tolist() if isinstance(x, np.ndarray) else str(x)
        )
        return NotText.because(text, "holds a list or an object. Give it plain text.")
    return "" if pd.isna(value) else str(value)


def _match_header(top: Sequence[list[str]], entry: SuiteEntry) -> HeaderMatch:
    found = [roles_found(fields, entry, longer=False) for fields in top]
    if max(found) < len(entry.needed):
        found = [roles_found(fields, entry, longer=True) for fields in top]
    best, header = max(found), likeliest_header(top)
    # An item may well have a cell or two that read like a heading.
    if best == len(entry.needed) or found[header] < best - 1:
        header = found.index(best)
    alike = sum(len(fields) == len(top[header]) > 1 for fields in top)
    return HeaderMatch(best == len(entry.needed), (best, alike), header)


def _from_raw_table(raw: RawTable, entry: SuiteEntry, file: str) -> SuiteFile:
    (start, headings), place = raw.header, raw.place
    with located(f"{place} {start}"):
        _LIMITS.check_rows(0, len(filled(headings)))
        header = Header(headings, choose_columns(headings, entry))
    names = [bare(heading) for heading in filled(headings)]
    rows: list[SuiteRow] = []
    after_gap: list[int] = []
    gap = False
    for number, fields in raw.rows:
        texts = filled(fields)
        is_markdown_rule = not rows and len(texts) > 1 and set("".join(texts)) <= set("-:")
        if is_markdown_rule or all(map(_RULE.fullmatch, texts)):
            gap = bool(rows)
        elif len(texts) != len(names) or not all(map(eq, map(bare, texts), names)):
            if gap:
                after_gap.append(len(rows))
            rows.append(SuiteRow(file, f"{place} {number}", header, fields))
            _LIMITS.check_rows(len(rows), len(names))
            gap = False

    titles = [SuiteRow(file, f"{place} {number}", header, fields) for number, fields in raw.titles]
    answers = {_answer(row) for row in rows if _is_complete(row, entry)}
    for row in titles:
        if len(entry.needed) > 1 and _is_item(row, entry, answers):
            raise InputError(
                f"{row.place}: this looks like an item, but the header is below it, on "
                f"{place} {start}. Move the header to the top, or remove this {place}."
            )
    end = _start_of_notes(rows, after_gap, entry)
    if end == 0:
        raise InputError("the file has a header but no rows. Add a row for each item.")
    return SuiteFile(rows[:end], [row.place for row in (*titles, *rows[end:])])


def _answer(row: SuiteRow) -> str:
    return bare("".join(row.raw("answer") + row.raw("label")))


def _is_complete(row: SuiteRow, entry: SuiteEntry) -> bool:
    return all(filled(row.raw(role)) for role in entry.needed)


def _is_item(row: SuiteRow, entry: SuiteEntry, answers: set[str]) -> bool:
    """Tell an item from a title or a note that holds the separator, and so fills several cells."""
    if not _is_complete(row, entry):
        return False
    if entry.form == "pair":
        more, less = (row.raw(role)[0].split() for role in entry.needed)
        return SequenceMatcher(None, more, less).ratio() >= 0.5
    if entry.form == "choice":
        return len(_answer(row)) == 1 or _answer(row) in map(bare, row.raw("options"))
    return bool(entry.label) or _answer(row) in answers or is_known_label(row, entry)


def _start_of_notes(rows: Sequence[SuiteRow], after_gap: Sequence[int], entry: SuiteEntry) -> int:
    """Find where the notes below the items begin.

    Notes follow a gap, or open as notes do. A row that is in doubt stays, and is refused.
    """
    start = len(rows)
    for position in reversed(range(len(rows))):
        row = rows[position]
        first, *others = filled(row.fields)
        is_marked = bool(_NOTE.match(first))
        # Prose that was split at its commas has a space after each.
        is_prose = all(cell.startswith(" ") for cell in row.fields[1:] if cell.strip())
        if not (is_marked or not others or (is_prose and not _is_complete(row, entry))):
            break
        if _is_item(row, entry, set()) or (first.endswith("?") and not is_marked):
            break
        # Where blank rows lie between the items too, one more says nothing.
        could_be_text = first in map(str.strip, row.raw(entry.needed[0]))
        if is_marked or (position in after_gap and not (could_be_text and after_gap[0] < position)):
            start = position
    return start


def check_width(row: SuiteRow) -> None:
    """Refuse a row with more cells than the header has names."""
    headings = row.header.headings
    width = max(at for at, heading in enumerate(headings) if heading.strip()) + 1
    beyond = filled(row.fields[width:])
    if not row.place.startswith("line"):
        if beyond:
            raise row.fault(
                f"{shown(beyond[0])} is in a column that has no name. Name the "
                "column, or remove the cell."
            )
        return
    was_split = len(row.fields) > len(headings) and any(
        cell.startswith(" ") and cell.strip() and not heading.startswith(" ")
        for cell, heading in zip(row.fields[1:], headings[1:], strict=False)
    )
    if beyond or was_split:
        raise row.fault(
            f"the header has {width} fields, but this row has {len(row.fields)}. "
            "Put quotes around text that holds the separator, and give every column a name."
        )
