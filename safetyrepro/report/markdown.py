"""Renders blocks as Markdown, in which users' and models' text stays text, also on GitHub."""

import re
from collections.abc import Iterable, Iterator

from safetyrepro.report.document import (
    Block,
    Bullets,
    Columns,
    Passage,
    Section,
    Strong,
    Table,
    TextDiff,
    Verbatim,
)
from safetyrepro.text import one_line, printable

_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$#]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore inside a word is no emphasis.
    r"|^[-+=]"
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
# GitHub makes these a mention, a link or an emoji even when they are escaped.
_LIVE = re.compile(r"(@(?=\w)|\\#(?=\d)|:(?=//|[\w+-]+:)|(?i:www)(?=\.))")
_WORD_JOINER = "&#8288;"


def escape(value: object) -> str:
    """Text as Markdown shows it, for a heading, a sentence, a list's item or a table's cell."""
    text = _MARKUP.sub(r"\\\g<0>", one_line(value).strip())
    return _LIVE.sub(rf"\1{_WORD_JOINER}", _LIST_NUMBER.sub(r"\1\\\2", text))


def to_markdown(part: Block, level: int = 1) -> str:
    """A block whose heading, if it has one, is of this level. Charts and links are left out."""
    match part:
        case str():
            return escape(part)
        case Strong(text):
            return f"**{escape(text)}**"
        case Bullets():
            return "\n".join(_bullets(part))
        case Table():
            return _table(part)
        case Verbatim(text, label):
            return "\n\n".join(filter(None, [escape(label), _fenced(text, "text")]))
        case TextDiff(lines):
            return _fenced("\n".join(lines), "diff")
        case Columns(columns):
            return _joined((block for column in columns for block in column), level)
        case Passage(parts):
            return _joined(parts, level)
        case Section(title, parts):
            return f"{'#' * level} {escape(title)}\n\n{_joined(parts, level + 1)}".rstrip("\n")
    return ""


def to_folded(section: Section, level: int) -> str:
    """A section that opens on a click. Between blank lines, its title too is read as Markdown."""
    body = _joined(section.parts, level)
    return f"<details><summary>\n\n{escape(section.title)}\n\n</summary>\n\n{body}\n\n</details>"


def _joined(parts: Iterable[Block], level: int) -> str:
    return "\n\n".join(filter(None, (to_markdown(part, level) for part in parts)))


def _bullets(bullets: Bullets) -> Iterator[str]:
    for sentence in bullets.sentences:
        if isinstance(sentence, str):
            yield f"- {escape(sentence)}"
        else:
            yield from (f"  {line}" for line in _bullets(sentence))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _table(table: Table) -> str:
    rule = ["---"] * table.text_columns + ["--:"] * (len(table.headings) - table.text_columns)
    lines = [map(escape, table.headings), rule, *(map(escape, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
