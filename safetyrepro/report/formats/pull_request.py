"""The report in Markdown, short enough for a pull request's comment."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from safetyrepro.report.content.claims import GROUPS
from safetyrepro.report.content.tables import table_sections
from safetyrepro.report.content.whole import Report
from safetyrepro.report.document import Bullets, Chart, Columns, Part, Section, Table
from safetyrepro.report.formats.markdown import escape, to_markdown
from safetyrepro.text import count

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
