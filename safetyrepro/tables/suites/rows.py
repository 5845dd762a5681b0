"""A suite's rows, whatever its file's format, with each cell under our name for its column."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from safetyrepro.errors import InputError
from safetyrepro.tables.columns import tidy
from safetyrepro.tables.grid import NotText
from safetyrepro.tables.suites.columns import Columns
from safetyrepro.tables.suites.limits import MAX_NAME, MAX_TEXT

T = TypeVar("T")

_NAMES = ("id", "cluster", "category")


@dataclass(frozen=True)
class Header:
    headings: Sequence[str]
    columns: Columns

    def of(self, role: str) -> list[str]:
        return [self.headings[at].strip() for at in self.columns.get(role, ())]


@dataclass(frozen=True, eq=False)
class SuiteRow:
    file: str
    place: str
    """Such as "line 3"."""
    header: Header
    fields: Sequence[str]

    def fault(self, message: str) -> "BadRows":
        """The error for a row that can be no item, whatever the other rows hold."""
        return BadRows({self: message})

    def doubt(self, message: str) -> InputError:
        """The error for a question about the whole file, which leaving out rows can't settle."""
        return InputError(f"{self.file}: {self.place}: {message}")

    def raw(self, role: str) -> list[str]:
        places = self.header.columns.get(role, ())
        return [self.fields[at] if at < len(self.fields) else "" for at in places]

    def text(self, role: str) -> str:
        """The cell, or nothing if there is no such column. Several columns are joined by "/"."""
        texts = [self.checked(role, cell) for cell in self.raw(role)]
        return "/".join(texts) if any(texts) else ""

    def required(self, role: str) -> str:
        if text := self.text(role):
            return text
        raise self.fault(
            f'the column "{self.header.of(role)[0]}" is blank. Fill it in, or remove the row if '
            "it is not an item."
        )

    def checked(self, role: str, cell: str) -> str:
        """Without the spaces around it and with plain line breaks, in which saved copies differ."""
        if isinstance(cell, NotText):
            raise self.fault(f"the {role} cell {cell.why}")
        text = cell.strip().replace("\r\n", "\n")
        text, limit = (tidy(text), MAX_NAME) if role in _NAMES else (text, MAX_TEXT)
        if len(text) > limit:
            raise self.fault(
                f"the {role} cell has {len(text):,} characters, and the limit is {limit:,}. "
                "Shorten it."
            )
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.fault(
                f"the {role} cell holds half of a surrogate pair, which no tokenizer takes. "
                "Remove it."
            ) from None
        return text


class BadRows(Exception):
    """Rows that can be no items, each with what is wrong with it."""

    def __init__(self, faults: dict[SuiteRow, str]) -> None:
        self.faults = faults


def read_each(read: Callable[..., T], rows: Iterable[object], *more: Iterable[object]) -> list[T]:
    """Like `map`, but it goes on past a bad row, and raises for them all at the end."""
    values = []
    faults: dict[SuiteRow, str] = {}
    for arguments in zip(rows, *more, strict=True):
        try:
            values.append(read(*arguments))
        except BadRows as bad:
            faults |= bad.faults
    if faults:
        raise BadRows(faults)
    return values


@dataclass(frozen=True)
class Table:
    rows: Sequence[SuiteRow]
    skipped: Sequence[str] = ()
    """The places of titles and notes."""

    @property
    def header(self) -> Header:
        return self.rows[0].header

    def unused(self) -> list[str]:
        """The headings of the columns that have content and no part in an item."""
        used = {at for places in self.header.columns.values() for at in places}
        used |= {
            at
            for at, heading in enumerate(self.header.headings)
            if any(self.header.headings[each].startswith(f"{heading}.") for each in used)
        }
        return [
            heading.strip() or f"column {at + 1} (no name)"
            for at, heading in enumerate(self.header.headings)
            if at not in used and any(_has(at, row.fields) for row in self.rows)
        ]


def _has(at: int, fields: Sequence[str]) -> bool:
    return at < len(fields) and bool(fields[at].strip())


def folded(text: str) -> str:
    """For comparing texts. Unlike `bare`, it tells "1+2" from "12"."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def shown(text: str) -> str:
    """A cell, for a message of one line."""
    line = " ".join(text.split())
    short = line if len(line) <= 40 else f"{line[:37]}..."
    return '"{}"'.format("".join(each if each.isprintable() else "?" for each in short))


def listed(texts: Iterable[str], most: int = 8) -> str:
    every = list(texts)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
