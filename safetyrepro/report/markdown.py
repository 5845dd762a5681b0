"""Markdown in which users' and models' text stays text, as CommonMark and on GitHub."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from safetyrepro.report.claims import GROUPS
from safetyrepro.report.document import Bullets, Chart, Columns, Part, Section, Table, Verbatim
from safetyrepro.report.whole import Report, table_sections
from safetyrepro.text import count, one_line, printable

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


# MERGED The report in Markdown, short enough for a pull request's comment.


# GitHub refuses a comment of more than 65,536 characters.
MOST_CHARACTERS = 60_000
_MOST_CLAIMS, _MOST_ROWS = 10, 60
_CUT = "The rest does not fit in a comment. The HTML report has it."


def to_pull_request(report: Report) -> str:
    blocks, room = [], MOST_CHARACTERS
    for block in _blocks(report):
        if (room := room - len(block) - 2) < 0:
            blocks.append(_CUT)
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## SafetyRepro report: {escape(report.name)}"
    yield f"**{escape(report.claims.headline)}**"
    yield escape(report.extent)
    yield from (f"> {escape(alert)}" for alert in report.alerts)
    several = len(report.analysis.benchmarks) > 1
    for name, claims in report.claims.groups.items():
        lines = [f"{c.benchmark}: " * several + f"{c.text}. {c.detail} {c.caution}" for c in claims]
        yield to_markdown(Section(": ".join(GROUPS[name]), _cut([Bullets(lines)], _MOST_CLAIMS)), 3)
    yield from map(escape, report.further_findings)
    yield _folded(Section("Warnings", report.warnings))
    if report.over_time:
        yield _folded(Section("Trend", _without_charts(report.over_time)))
    yield from map(_folded, table_sections(report.analysis, report.comparisons))


def _without_charts(parts: Sequence[Part]) -> list[Part]:
    kept: list[Part] = []
    for part in parts:
        if isinstance(part, Section):
            kept.append(replace(part, parts=_without_charts(part.parts)))
        elif isinstance(part, Columns):
            kept += _without_charts([each for column in part.columns for each in column])
        elif not isinstance(part, Chart):
            kept.append(part)
    return kept


def _folded(section: Section) -> str:
    """Between blank lines, the title too is read as Markdown, and so is escaped as that."""
    body = "\n\n".join(to_markdown(part, 4) for part in _cut(section.parts, _MOST_ROWS))
    return f"<details><summary>\n\n{escape(section.title)}\n\n</summary>\n\n{body}\n\n</details>"


def _cut(parts: Sequence[Part], most: int) -> list[Part]:
    kept: list[Part] = []
    for part in parts:
        if isinstance(part, Table) and (rest := len(part.rows[most:])):
            kept += [replace(part, rows=part.rows[:most]), f"And {count(rest, 'more row')}."]
        elif isinstance(part, Bullets) and (rest := len(part.sentences[most:])):
            kept.append(Bullets([*part.sentences[:most], f"And {rest:,} more."]))
        elif isinstance(part, Section):
            kept.append(replace(part, parts=_cut(part.parts, most)))
        else:
            kept.append(part)
    return kept
