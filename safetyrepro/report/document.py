"""A document's parts, in no format. Every string is plain text, which each format escapes."""

from collections.abc import Sequence
from dataclasses import dataclass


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


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence["Part"]
    folded: bool = False
    """For look-up: on a screen it opens on a click."""


Part = str | Table | Bullets | Verbatim | Section
"""A string is a paragraph."""
