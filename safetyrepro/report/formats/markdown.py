"""Markdown in which users' and models' text stays text, as CommonMark and on GitHub."""

import re

from safetyrepro.report.document import Bullets, Part, Section, Table, Verbatim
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
    """For a heading, a sentence, a list's item or a table's cell."""
    text = _MARKUP.sub(r"\\\g<0>", one_line(value).strip())
    return _LIVE.sub(rf"\1{_WORD_JOINER}", _LIST_NUMBER.sub(r"\1\\\2", text))


def to_markdown(part: Part, level: int = 1) -> str:
    match part:
        case Section(title, parts):
            inner = (to_markdown(each, level + 1) for each in parts)
            return "\n\n".join([f"{'#' * level} {escape(title)}", *filter(None, inner)])
        case Table():
            return _table(part)
        case Bullets(sentences):
            return "\n".join(f"- {escape(sentence)}" for sentence in sentences)
        case Verbatim(text):
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
            return f"{fence}text\n{printable(text)}\n{fence}"
        case str():
            return escape(part)
    raise TypeError(f"Markdown has no {type(part).__name__}")


def _table(table: Table) -> str:
    width = len(table.headings)
    names = width if table.figures_from is None else table.figures_from
    rule = ["---"] * names + ["--:"] * (width - names)
    lines = [map(escape, table.headings), rule, *(map(escape, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
