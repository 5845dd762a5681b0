"""Markdown in which users' and models' text stays text, as CommonMark and on GitHub."""

import re
from collections.abc import Iterable, Sequence

from safetyrepro.report.text import one_line, printable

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


def bullets(sentences: Iterable[object]) -> str:
    return "\n".join(f"- {escape(sentence)}" for sentence in sentences)


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(escape, headings), ["---"] * len(headings), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def block(text: str) -> str:
    """Verbatim, in a fence that nothing in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{printable(text)}\n{fence}"
