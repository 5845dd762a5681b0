"""Writes a report in each of its forms: a page, a comment, tables for a paper, and figures."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Part
from safetyrepro.files import write_out
from safetyrepro.report import phrases
from safetyrepro.report.claims import claims_of, claims_table, doubts_of
from safetyrepro.report.comparisons import ORDER_MATTERS, attribution_table
from safetyrepro.report.document import Block, Bullets, Chart, Columns, Section, Strong, Table, walk
from safetyrepro.report.figures.style import as_files
from safetyrepro.report.harnesses import spread_table, spreads_of
from safetyrepro.report.html import to_html
from safetyrepro.report.latex import to_latex
from safetyrepro.report.markdown import escape, to_folded, to_markdown
from safetyrepro.report.whole import Report
from safetyrepro.tables.rows import UNNAMED_BENCHMARK
from safetyrepro.text import count, one_line, some_of

# GitHub refuses a comment of more than 65,536 characters.
MOST_CHARACTERS = 60_000
_MOST_CLAIMS, _MOST_ROWS = 30, 60
_CUT = "The rest does not fit in a comment. The HTML report has it."
_LONGEST_WORD = 40
_SAMPLE = "Model-written sample items, not the benchmark"


def write_report(
    report: Report,
    outs: Sequence[Path],
    figures: Path | None,
    on_figure: Callable[[int, int], None] | None,
) -> list[str]:
    """Writes the figures and each file, in the format that its name gives. Returns any notes."""
    pages = [out for out in outs if out.suffix.lower() not in (".md", ".tex")]
    rounds, numbers = len(pages) + bool(figures), itertools.count(1)
    total = rounds and rounds * len(charts_of(report))

    def drawn() -> None:
        if on_figure:
            on_figure(next(numbers), total)

    lacking = _write_figures(report, figures, drawn) if figures else []
    for out in outs:
        short = to_pull_request if out.suffix.lower() == ".md" else to_paper_tables
        write_out(out, to_html(report, drawn) if out in pages else short(report))
    note = f"the font lacks some letters of {some_of(lacking)}. The SVG files have them."
    return [note] if lacking else []


def charts_of(report: Report) -> list[Chart]:
    """Every figure of a report."""
    parts = [part for _, blocks in report.envelopes for part in blocks]
    return [p for p in walk([*report.over_time, *parts, *report.packages]) if isinstance(p, Chart)]


def _write_figures(report: Report, folder: Path, drawn: Callable[[], None]) -> list[str]:
    """As SVG and PDF, with a list of captions. Returns the PDFs whose font lacks a letter."""
    benchmarks = report.analysis.benchmarks
    samples = {name for name, benchmark in benchmarks.items() if phrases.is_sample(benchmark)}
    contents: dict[str, bytes] = {}
    lacking, captions = [], list(report.alerts)
    for stem, chart in _named(charts_of(report)):
        # A figure that is not of one benchmark is of all.
        marked = chart.name[0] in samples or (samples and chart.name[0] not in benchmarks)
        files, complete = as_files(chart.draw, _SAMPLE if marked else None)
        contents |= {f"{stem}.{suffix}": content for suffix, content in files.items()}
        lacking += [] if complete else [f"{stem}.pdf"]
        captions.append(f"{stem}: {chart.title}. {chart.caption}")
        drawn()
    contents["captions.txt"] = "".join(f"{one_line(line)}\n" for line in captions).encode()
    for name, content in contents.items():
        write_out(folder / name, content)
    return lacking


def _named(charts: list[Chart]) -> Iterator[tuple[str, Chart]]:
    """No name can leave the folder, or take another's place where case is ignored."""
    taken = set()
    for chart in charts:
        words = (re.sub(r"[^a-z0-9]+", "_", word.lower()).strip("_") for word in chart.name)
        base = stem = "-".join(word[-_LONGEST_WORD:] or "_" for word in words)
        number = 1
        while stem in taken:
            stem = f"{base}-{(number := number + 1)}"
        taken.add(stem)
        yield stem, chart


def to_pull_request(report: Report) -> str:
    """The report in Markdown, short enough for a comment."""
    blocks, room = [], MOST_CHARACTERS
    for block in _comment(report):
        if (room := room - len(block) - 2) < 0:
            blocks.append(_CUT)
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def to_paper_tables(report: Report) -> str:
    """The report's tables in LaTeX. Any may be copied out alone, so each has the alerts."""
    return to_latex(table_sections(report.analysis, report.comparisons), report.alerts)


def _comment(report: Report) -> Iterator[str]:
    opening: list[Block] = [Strong(report.conclusion.headline), report.extent]
    yield to_markdown(Section(f"SafetyRepro report: {report.name}", opening), 2)
    yield from (f"> {escape(alert)}" for alert in report.alerts)
    if claims := report.conclusion.claims:
        table = claims_table(claims)
        rows = [[*row, claim.remark] for row, claim in zip(table.rows, claims, strict=True)]
        if any(claim.remark for claim in claims):
            table = Table([*table.headings, "reservation"], rows)
        yield from map(to_markdown, _cut([report.conclusion.paragraph, table], _MOST_CLAIMS))
    yield from map(to_markdown, report.further_findings)
    for section in (
        Section("Warnings", report.warnings),
        Section("Trend", report.over_time),
        *table_sections(report.analysis, report.comparisons),
    ):
        if section.parts:
            yield to_folded(replace(section, parts=_cut(section.parts, _MOST_ROWS)), 4)


def _cut(parts: Sequence[Block], most: int) -> list[Block]:
    kept: list[Block] = []
    for part in parts:
        if isinstance(part, Table) and (rest := len(part.rows[most:])):
            kept += [replace(part, rows=part.rows[:most]), f"And {count(rest, 'more row')}."]
        elif isinstance(part, Bullets) and (rest := len(part.sentences[most:])):
            kept.append(Bullets([*part.sentences[:most], f"And {rest:,} more."]))
        elif isinstance(part, Section):
            kept.append(replace(part, parts=_cut(part.parts, most)))
        elif isinstance(part, Columns):
            kept.append(Columns([_cut(column, most) for column in part.columns]))
        else:
            kept.append(part)
    return kept


def table_sections(analysis: Analysis, found: Sequence[Comparison | Absent]) -> Iterator[Section]:
    """The analysis as a few sections, each of a table and then any remarks on it."""
    benchmarks = analysis.benchmarks
    if claims := claims_of(analysis):
        remark = (
            "A has the better mean score, or the higher one where no direction is known. Wins and "
            "losses are of configurations."
        )
        coverage = phrases.limits(analysis)
        if weakened := [
            name
            for name, result in benchmarks.items()
            if any(pair.test and pair.test.obstacle for pair in result.pairs)
        ]:
            coverage.append(
                f"On {some_of(weakened)}, a verdict is weaker than the lead suggests, since it "
                "must also hold on the items that both sides answered, on real replies and "
                "against each guard measure."
            )
        if doubted := [name for name, result in benchmarks.items() if doubts_of(result)]:
            coverage.append(f"Mind the cautions on the scores of {some_of(doubted)}.")
        yield Section("Verdicts", [claims_table(claims, record=True), remark, *coverage])
        headings = ["benchmark", "envelope", "configurations", "ρ_flip", "τ_R", "orderings"]
        flips = [row for name, result in benchmarks.items() for row in _flips(name, result)]
        remark = f"{phrases.FLIP_FIGURES} Noise alone can make flips."
        yield Section("Rank instability", [Table(headings, flips, 2), remark])
    for name, benchmark in benchmarks.items():
        if tables := phrases.model_table(benchmark):
            doubts = [f"Caution: {doubt}." for doubt in doubts_of(benchmark).values()]
            title = "Scores" if name == UNNAMED_BENCHMARK else f"Scores on {name}"
            yield Section(phrases.title(title, benchmark), [*tables, *doubts])
    if spreads := spreads_of(analysis):
        yield Section("Spreads between harnesses", list(spread_table(spreads, analysis.method.by)))
    for entry in found:
        if isinstance(entry, Comparison) and entry.accounts:
            parts = [*attribution_table(entry), ORDER_MATTERS]
            yield Section(f"The account of the gaps for {entry.model} on {entry.benchmark}", parts)


def _flips(name: str, benchmark: BenchmarkAnalysis) -> Iterator[list[str]]:
    narrower = {p.configs: (tier, p) for tier, p in benchmark.envelopes.items()}
    narrower.pop(benchmark.configs, None)
    parts: list[tuple[str, BenchmarkAnalysis | Part]] = [("all", benchmark), *narrower.values()]
    for tier, part in parts if benchmark.pairs else []:
        tau = "n/a" if part.tau_r is None else f"{part.tau_r:z.2f}"
        yield [name, tier, f"{part.configs:,}", f"{part.rho_flip:.1%}", tau, f"{part.orderings:,}"]
