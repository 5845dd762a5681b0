"""The tree that everything we show is built as, in no format.

Every string in it is plain text. Only the renderers (`terminal`, `html`, `markdown` and `latex`)
escape, so that a user's or a model's text can't become markup.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue

if TYPE_CHECKING:
    from safetyrepro.report.figures.style import Drawing

_PLACES_LISTED = 6


@dataclass(frozen=True)
class Strong:
    """A paragraph that stands out, such as a conclusion."""

    text: str


@dataclass(frozen=True)
class Table:
    """Rows of text. If every heading is empty, the table has no heading row."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures_from: int | None = None
    """The first of the columns that hold numbers, which are set flush right."""

    @property
    def text_columns(self) -> int:
        return len(self.headings) if self.figures_from is None else self.figures_from


@dataclass(frozen=True)
class Bullets:
    """A list. A list inside it belongs to the sentence before."""

    sentences: Sequence["str | Bullets"]


@dataclass(frozen=True)
class Verbatim:
    """Text that keeps its lines and spaces, such as a prompt."""

    text: str
    label: str = ""


@dataclass(frozen=True)
class TextDiff:
    """The lines of two texts. Each opens with "-", "+" or a space, or is "..."."""

    lines: Sequence[str]
    clipped: bool = False
    """Whether a terminal cuts a long line short, in place of folding it."""


@dataclass(frozen=True)
class Chart:
    """A figure, which is drawn only by a format that shows it."""

    name: Sequence[str]
    """The words of its file's name."""
    title: str
    caption: str
    draw: Callable[[], "Drawing"]


@dataclass(frozen=True)
class Link:
    """A way to another section, for a format that has links."""

    text: str
    anchor: str


@dataclass(frozen=True)
class Columns:
    """Blocks that stand side by side where there is room."""

    columns: Sequence[Sequence["Block"]]


@dataclass(frozen=True)
class Passage:
    """Blocks that belong together, and have no heading."""

    parts: Sequence["Block"]


@dataclass(frozen=True)
class Section:
    """Blocks under a heading."""

    title: str
    parts: Sequence["Block"]
    folded: bool = False
    """For look-up: on a page it opens on a click."""
    anchor: str = ""
    """Letters, digits and hyphens of our own."""


@dataclass(frozen=True)
class PairSection(Section):
    """One pair of models. On a page it can always be folded, and is always printed."""

    verdict: str = ""


@dataclass(frozen=True)
class Sensitive(Section):
    """Benchmark text and replies, which a page shows only after a reader has passed a warning."""


Block = (
    str
    | Strong
    | Table
    | Bullets
    | Verbatim
    | TextDiff
    | Chart
    | Link
    | Columns
    | Passage
    | Section
)
"""A string is a paragraph."""


@dataclass(frozen=True)
class Document:
    """What a command shows, and how a terminal lays it out."""

    parts: Sequence[Block]
    wrapped: bool = True
    """If not, a paragraph or a row is one line at any width, so that grep and wc work."""
    spaced: bool = True
    """Whether a blank line follows each section and passage."""


def titled(title: str, sentences: Iterable[str | Bullets]) -> list[Block]:
    """A list with a line that leads into it, or nothing if the list is empty."""
    listed = list(sentences)
    return [title, Bullets(listed)] if listed else []


def issue_blocks(
    issues: Iterable[Issue | str], title: str = "", *, places: bool = False
) -> list[Block]:
    """Notes, gaps or findings as a reader sees them, with each message once.

    Args:
        issues: A plain string is a note about the whole.
        title: Makes them a list under it. Without one, each is a paragraph that opens "Note:".
        places: Lists under each message its further lines, and the first few `where`s.
    """
    found = (Issue("note", "note", "", x) if isinstance(x, str) else x for x in issues)
    by_message = grouped(found, lambda issue: issue.message)
    if not title:
        return [f"Note: {message}" for message in by_message]
    if not places:
        return titled(title, by_message)
    sentences: list[str | Bullets] = []
    for message, alike in by_message.items():
        first, *below = message.split("\n")
        wheres = [issue.where for issue in alike if issue.where]
        below += wheres[:_PLACES_LISTED]
        if rest := wheres[_PLACES_LISTED:]:
            below.append(f"and {len(rest):,} more, which --json lists")
        sentences += [first, Bullets(below)] if below else [first]
    return titled(title, sentences)


def walk(parts: Sequence[Block]) -> Iterator[Block]:
    """Every block, at any depth, in the order in which it is read."""
    for part in parts:
        yield part
        if isinstance(part, Section | Passage):
            yield from walk(part.parts)
        elif isinstance(part, Columns):
            for column in part.columns:
                yield from walk(column)
