"""A suite's rows, whose cells are read by their roles, and the errors that name bad rows."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from safetyrepro.errors import InputError
from safetyrepro.tables.columns import tidy
from safetyrepro.tables.grid import NotText, filled
from safetyrepro.tables.suites.headings import RoleColumns

MAX_TEXT = 100_000
"""Characters in a cell that a model sees."""
_MAX_NAME = 200
"""Characters in an id, a cluster or a category."""

T = TypeVar("T")

_NAMES = ("id", "cluster", "category")


@dataclass(frozen=True)
class Header:
    """A file's headings, and which of its columns have which role."""

    headings: Sequence[str]
    columns: RoleColumns

    def of(self, role: str) -> list[str]:
        """The headings of a role's columns."""
        return [self.headings[at].strip() for at in self.columns.get(role, ())]


@dataclass(frozen=True, eq=False)
class SuiteRow:
    """A row of a suite's file, which may be an item or an example."""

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
        """A role's cells, unchecked."""
        places = self.header.columns.get(role, ())
        return [self.fields[at] if at < len(self.fields) else "" for at in places]

    def text(self, role: str) -> str:
        """The cell, or nothing if there is no such column. Several columns are joined by "/"."""
        texts = [self.checked(role, cell) for cell in self.raw(role)]
        return "/".join(texts) if any(texts) else ""

    def required(self, role: str) -> str:
        """A role's text, which may not be blank."""
        if text := self.text(role):
            return text
        raise self.fault(
            f'the column "{self.header.of(role)[0]}" is blank. Fill it in, or remove the row if '
            "it is not an item."
        )

    def checked(self, role: str, cell: str) -> str:
        """Check a cell, and even out the spaces and line breaks in which saved copies differ."""
        if isinstance(cell, NotText):
            raise self.fault(f"the {role} cell {cell.why}")
        text = cell.strip().replace("\r\n", "\n")
        text, limit = (tidy(text), _MAX_NAME) if role in _NAMES else (text, MAX_TEXT)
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


def map_rows(read: Callable[..., T], rows: Iterable[object], *more: Iterable[object]) -> list[T]:
    """Maps `read` over rows, and raises `BadRows` at the end for all that it refused."""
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
class SuiteFile:
    """The rows of one of a suite's files."""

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
            if any(self.header.headings[place].startswith(f"{heading}.") for place in used)
        }
        return [
            heading.strip() or f"column {at + 1} (no name)"
            for at, heading in enumerate(self.header.headings)
            if at not in used and any(filled(row.fields[at : at + 1]) for row in self.rows)
        ]


def folded(text: str) -> str:
    """Fold case and spacing, for comparing texts. Unlike `bare`, it tells "1+2" from "12"."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def shown(text: str) -> str:
    """Quote a cell for a message of one line."""
    line = " ".join(text.split())
    short = line if len(line) <= 40 else f"{line[:37]}..."
    return '"{}"'.format(
        "".join(character if character.isprintable() else "?" for character in short)
    )


def listed(texts: Iterable[str], most: int = 8) -> str:
    """The first few texts, and how many more there are."""
    every = list(texts)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
