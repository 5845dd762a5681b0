"""A document's parts, in no format. Every string is plain text, which each format escapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from safetyrepro.report.figures.style import Draw


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures_from: int | None = None
    """The first of the columns that hold numbers, which are set flush right."""


@dataclass(frozen=True)
class Bullets:
    sentences: Sequence[str]


@dataclass(frozen=True)
class Verbatim:
    text: str
    label: str = ""


@dataclass(frozen=True)
class Diff:
    lines: Sequence[str]
    """Each opens with "-", "+" or a space, or is "..."."""


@dataclass(frozen=True)
class Chart:
    """Drawn only by a format that shows it."""

    name: Sequence[str]
    """The words of its file's name."""
    title: str
    caption: str
    draw: "Draw"


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str


@dataclass(frozen=True)
class Columns:
    """Side by side where there is room."""

    columns: Sequence[Sequence["Part"]]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence["Part"]
    folded: bool = False
    """For look-up: on a screen it opens on a click."""
    anchor: str = ""
    """Letters, digits and hyphens of our own."""


@dataclass(frozen=True)
class PairSection(Section):
    """It can always be folded, and is always printed."""

    verdict: str = ""


@dataclass(frozen=True)
class Sensitive(Section):
    """Benchmark text and replies, which show only after a reader has passed a warning."""


Part = str | Table | Bullets | Verbatim | Diff | Chart | Link | Columns | Section
"""A string is a paragraph."""


def walk(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        if isinstance(part, Section):
            yield from walk(part.parts)
        elif isinstance(part, Columns):
            for column in part.columns:
                yield from walk(column)
