"""The pieces that text for a terminal is made of."""

from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from safetyrepro.report import document
from safetyrepro.text import plain

Block = list[RenderableType]


def bold(text: str) -> Text:
    return Text.assemble(plain(text), style="bold")


def figure_table(
    names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[object]]
) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in names:
        # Long model names often differ only at the end, so they are folded and never cut.
        table.add_column(plain(heading), overflow="fold")
    for heading in figures:
        table.add_column(plain(heading), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def bullets(sentences: Iterable[str]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(overflow="fold")
    for sentence in sentences:
        table.add_row("-", plain(sentence))
    return table


def titled(title: str, sentences: Iterable[str]) -> Block:
    """Empty without sentences."""
    listed = list(sentences)
    return [plain(title), bullets(listed)] if listed else []


def as_block(parts: Iterable[str | document.Bullets | document.Table]) -> Block:
    return list(map(_renderable, parts))


def _renderable(part: str | document.Bullets | document.Table) -> RenderableType:
    if isinstance(part, document.Table):
        split = len(part.headings) if part.figures_from is None else part.figures_from
        return figure_table(part.headings[:split], part.headings[split:], part.rows)
    return plain(part) if isinstance(part, str) else bullets(part.sentences)


def lines_of(block: Block, console: Console, indent: int = 0) -> list[Text]:
    """As they will be printed, without the spaces with which Rich pads them."""
    lines = []
    for part in block:
        for segments in console.render_lines(Padding(part, (0, 0, 0, indent))):
            lines.append(Text.assemble(*((each.text, each.style or "") for each in segments)))
            lines[-1].rstrip()
    return lines


def print_lines(lines: Iterable[Text], console: Console) -> None:
    console.print(Text("\n").join(lines), soft_wrap=True)
