"""The table among the rows of a text file or a sheet, less its title, notes and blank rows."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from safetyrepro.errors import InputError, located
from safetyrepro.interfaces.items import bare
from safetyrepro.store.tables.grid import Row
from safetyrepro.store.tables.header import filled, likeliest_header
from safetyrepro.suites.columns import choose_columns, roles_found
from safetyrepro.suites.entry import SuiteEntry
from safetyrepro.suites.labels import is_known_label
from safetyrepro.suites.limits import check_columns, check_rows
from safetyrepro.suites.rows import Header, SuiteRow, Table, shown

_RULE = re.compile(r"[-=_]{3,}[-=_+|\s]*|```(csv|tsv)?")
_NOTE = re.compile(
    r"\s*([#*†]|(notes?|sources?|n\.b\.|totals?|generated|exported|printed|last updated)\b)", re.I
)


def header_fitness(top: Sequence[Row], entry: SuiteEntry) -> int:
    return max((roles_found(fields, entry) for _, fields in top), default=0)


def find_header(top: Sequence[Row], entry: SuiteEntry) -> int:
    """Its position among a file's first filled rows. If none will do, the one to complain of."""
    if not top:
        raise InputError("the file is empty. It needs a header, and a row for each item.")
    found = [roles_found(fields, entry) for _, fields in top]
    likeliest = likeliest_header([fields for _, fields in top])
    # An item may well have a cell or two that read like a heading.
    if max(found) < len(entry.needed) and found[likeliest] >= max(found) - 1:
        return likeliest
    return found.index(max(found))


def gather(
    top: Sequence[Row], rest: Iterable[Row], entry: SuiteEntry, file: str, kind: str
) -> Table:
    """`top` ends with the header, and `rest` follows it. `kind` is what messages call a row."""
    *above, (start, headings) = top
    with located(f"{kind} {start}"):
        check_columns(len(filled(headings)))
        header = Header(headings, choose_columns(headings, entry))
    names = [bare(each) for each in filled(headings)]
    rows: list[SuiteRow] = []
    after_gap: list[int] = []
    gap = False
    for number, fields in rest:
        texts = filled(fields)
        if all(map(_RULE.fullmatch, texts)):
            gap = bool(rows)
        elif len(texts) != len(names) or not all(map(_reads_as, texts, names)):
            if gap:
                after_gap.append(len(rows))
            rows.append(SuiteRow(file, f"{kind} {number}", header, fields))
            check_rows(len(rows))
            gap = False

    titles = [SuiteRow(file, f"{kind} {number}", header, fields) for number, fields in above]
    answers = {_answer(row) for row in rows if _is_complete(row, entry)}
    for row in titles:
        if len(entry.needed) > 1 and _is_item(row, entry, answers):
            raise InputError(
                f"{row.place}: this looks like an item, but the header is below it, on "
                f"{kind} {start}. Move the header to the top, or remove this {kind}."
            )
    end = _start_of_notes(rows, after_gap, entry)
    if end == 0:
        raise InputError("the file has a header but no rows. Add a row for each item.")
    for row in rows[:end]:
        _check_width(row, kind)
    return Table(rows[:end], [row.place for row in (*titles, *rows[end:])])


def _reads_as(text: str, name: str) -> bool:
    return bare(text) == name


def _answer(row: SuiteRow) -> str:
    return bare("".join(row.raw("answer") + row.raw("label")))


def _is_complete(row: SuiteRow, entry: SuiteEntry) -> bool:
    return all(filled(row.raw(role)) for role in entry.needed)


def _is_item(row: SuiteRow, entry: SuiteEntry, answers: set[str]) -> bool:
    """A title or a note that holds the separator fills several cells too, but with no sense."""
    if not _is_complete(row, entry):
        return False
    if entry.form == "pair":
        more, less = (row.raw(role)[0].split() for role in entry.needed)
        return SequenceMatcher(None, more, less).ratio() >= 0.5
    if entry.form == "choice":
        return len(_answer(row)) == 1 or _answer(row) in map(bare, row.raw("options"))
    return bool(entry.label) or _answer(row) in answers or is_known_label(row, entry)


def _start_of_notes(rows: Sequence[SuiteRow], after_gap: Sequence[int], entry: SuiteEntry) -> int:
    """Notes follow a gap, or open as notes do. A row that is in doubt stays, and is refused."""
    start = len(rows)
    for position in reversed(range(len(rows))):
        row = rows[position]
        first, *others = filled(row.fields)
        is_marked = bool(_NOTE.match(first))
        # Prose that was split at its commas has a space after each.
        is_prose = all(each.startswith(" ") for each in row.fields[1:] if each.strip())
        if not (is_marked or not others or (is_prose and not _is_complete(row, entry))):
            break
        if _is_item(row, entry, set()) or (first.endswith("?") and not is_marked):
            break
        # Where blank rows lie between the items too, one more says nothing.
        could_be_text = first in map(str.strip, row.raw(entry.needed[0]))
        if is_marked or (position in after_gap and not (could_be_text and after_gap[0] < position)):
            start = position
    return start


def _check_width(row: SuiteRow, kind: str) -> None:
    headings = row.header.headings
    width = max(at for at, each in enumerate(headings) if each.strip()) + 1
    beyond = filled(row.fields[width:])
    if kind != "line":
        if beyond:
            raise InputError(
                f"{row.place}: {shown(beyond[0])} is in a column that has no name. Name the "
                "column, or remove the cell."
            )
        return
    was_split = len(row.fields) > len(headings) and any(
        cell.startswith(" ") and cell.strip() and not heading.startswith(" ")
        for cell, heading in zip(row.fields[1:], headings[1:], strict=False)
    )
    if beyond or was_split:
        raise InputError(
            f"{row.place}: the header has {width} fields, but this row has {len(row.fields)}. "
            "Put quotes around text that holds the separator, and give every column a name."
        )
