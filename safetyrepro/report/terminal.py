"""Renders a document for a terminal, in which no text is read as markup or as a control code."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from safetyrepro.report.document import (
    Block,
    Bullets,
    Columns,
    Document,
    Passage,
    Section,
    Strong,
    Table,
    TextDiff,
    Verbatim,
)
from safetyrepro.text import one_line

_INDENT = "  "
_SHORT_LABEL = 24
"""Characters. A table's first column is folded only if it is wider."""
_DIFF_COLOURS = {"-": "red", "+": "blue"}


def print_document(document: Document, console: Console) -> None:
    """Prints a document at the console's width."""
    if lines := to_lines(document, console):
        console.print(Text("\n").join(lines), soft_wrap=True)


def to_lines(document: Document, console: Console) -> list[Text]:
    """A document's lines as they will be printed, with no blank line doubled or at either end."""
    lines: list[Text] = []
    for line in _Renderer(document, console, console.width).blocks(document.parts):
        line.rstrip()
        if line or (lines and lines[-1]):
            lines.append(line)
    return lines[:-1] if lines and not lines[-1] else lines


@dataclass(frozen=True)
class _Renderer:
    document: Document
    console: Console
    width: int

    def blocks(self, parts: Iterable[Block]) -> Iterator[Text]:
        """Charts and links are for a page, and are left out."""
        for part in parts:
            match part:
                case str():
                    yield from self._paragraph(part)
                case Strong(text):
                    yield from self._paragraph(text, "bold")
                case Bullets(sentences):
                    yield from self._bullets(sentences)
                case Table():
                    yield from self._table(part) if self.document.wrapped else _wide_table(part)
                case Verbatim(text, label):
                    yield from self._paragraph(label) if label else ()
                    yield from _indented(self._inner().blocks(text.split("\n")))
                case TextDiff():
                    yield from self._diff(part)
                case Columns(columns):
                    yield from self.blocks(block for column in columns for block in column)
                case Passage(inner):
                    yield from self.blocks(inner)
                case Section(title, inner):
                    yield from self._paragraph(title, "bold")
                    yield from _indented(self._inner().blocks(inner))
            if isinstance(part, Section | Passage) and self.document.spaced:
                yield Text()

    def _inner(self) -> "_Renderer":
        return replace(self, width=max(self.width - len(_INDENT), 1))

    def _paragraph(self, text: str, style: str = "") -> Iterable[Text]:
        line = Text.assemble((one_line(text), style))
        return line.wrap(self.console, self.width) if self.document.wrapped else [line]

    def _bullets(self, sentences: Sequence[str | Bullets]) -> Iterator[Text]:
        for sentence in sentences:
            sign = "- " if isinstance(sentence, str) else _INDENT
            yield from _indented(self._inner().blocks([sentence]), sign)

    def _diff(self, diff: TextDiff) -> Iterator[Text]:
        for text in diff.lines:
            colour = _DIFF_COLOURS.get(text[:1], "")
            if diff.clipped:
                line = Text.assemble((one_line(text), colour))
                line.truncate(self.width, overflow="ellipsis")
                yield line
            else:
                yield from self._paragraph(text, colour)

    def _table(self, table: Table) -> Iterator[Text]:
        drawn = rich.table.Table(box=None, pad_edge=False, show_header=any(table.headings))
        short = all(len(row[0]) <= _SHORT_LABEL for row in table.rows)
        for place, heading in enumerate(table.headings):
            figures = place >= table.text_columns
            # Long model names often differ only at the end, so they are folded and never cut.
            drawn.add_column(
                Text(one_line(heading)),
                justify="right" if figures else "left",
                overflow="fold",
                no_wrap=figures or (place == 0 and short),
            )
        for row in table.rows:
            drawn.add_row(*(Text(one_line(cell)) for cell in row))
        for segments in self.console.render_lines(
            drawn, self.console.options.update(width=self.width)
        ):
            yield Text.assemble(*((segment.text, segment.style or "") for segment in segments))


def _wide_table(table: Table) -> Iterator[Text]:
    rows = [[one_line(cell) for cell in row] for row in (table.headings, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows if any(table.headings) else rows[1:]:
        cells = []
        for place, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if place < table.text_columns else padding + cell)
        yield Text("  ".join(cells))


def _indented(lines: Iterable[Text], first: str = _INDENT) -> Iterator[Text]:
    for number, line in enumerate(lines):
        yield Text.assemble(_INDENT if number else first, line)
