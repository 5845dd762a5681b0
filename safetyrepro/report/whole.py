"""Gathers everything that a report says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from safetyrepro.analysis import Options
from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.analysis.results import Analysis
from safetyrepro.compare.stored import comparisons_of
from safetyrepro.errors import located
from safetyrepro.export.no_text import with_prose_as_prompts, without_text
from safetyrepro.export.redacting import (
    public_comparison,
    with_names,
    with_public_issues,
    with_public_names,
    with_records,
)
from safetyrepro.gates.trend import Trend, trend_of
from safetyrepro.importing.opening import analyze_results
from safetyrepro.report.claims import Claims, alerts_of, claims_of, warning_parts
from safetyrepro.report.document import Block, Section
from safetyrepro.report.envelope import Scope, envelope_parts, scopes_of
from safetyrepro.report.harnesses import package_parts, spread_findings
from safetyrepro.report.items import Records, item_sections
from safetyrepro.report.trend import trend_findings, trend_parts
from safetyrepro.report.verdicts import with_summaries
from safetyrepro.results.card_model import Card
from safetyrepro.results.cells import Results
from safetyrepro.tables.rows import UNNAMED_BENCHMARK, read_rows
from safetyrepro.text import count


@dataclass(frozen=True)
class Report:
    """Of the latest results. A section is made when a format first asks for it."""

    name: str
    scopes: Sequence[Scope]
    comparisons: Sequence[Comparison | Absent]
    card: Card | None
    trend: Trend | None
    caveats: Sequence[str]
    complaints: Sequence[str]
    """About single logs."""
    records: Records
    text: bool
    """Whether it may hold prompts and replies."""

    @property
    def analysis(self) -> Analysis:
        return self.scopes[0].analysis

    @property
    def extent(self) -> str:
        return " · ".join(_extent(self.analysis, self.card))

    @cached_property
    def claims(self) -> Claims:
        return claims_of(self.analysis)

    @property
    def alerts(self) -> list[str]:
        """What must be read before any figure."""
        return list(alerts_of(self.analysis, self.caveats, len(self.complaints), self.card))

    @property
    def further_findings(self) -> list[str]:
        trend = trend_findings(self.trend) if self.trend else []
        return [*trend, *spread_findings(self.analysis)]

    @cached_property
    def envelopes(self) -> list[tuple[Scope, list[Block]]]:
        listed = {section.anchor for section in self.items}
        return [(scope, envelope_parts(scope, self.analysis, listed)) for scope in self.scopes]

    @cached_property
    def packages(self) -> list[Block]:
        return package_parts(self.analysis, self.comparisons, self.records, text=self.text)

    @cached_property
    def items(self) -> list[Section]:
        return item_sections(self.scopes, self.records, text=self.text)

    @cached_property
    def over_time(self) -> list[Block]:
        return trend_parts(self.trend) if self.trend else []

    @property
    def warnings(self) -> list[Block]:
        return warning_parts(self.analysis, [*self.caveats, *self.complaints])


def report_of(sets: Sequence[Results], options: Options, *, text: bool) -> Report:
    sets, options = _without_keys_or_paths(sets, options, text)
    shown = [_text_in_its_place(each, options, text) for each in sets]
    trend = trend_of([each for each, _ in shown], options) if len(sets) > 1 else None
    results, on_text = shown[trend.sets[-1].index if trend else 0]
    whole = with_summaries(analyze_results(results, options))
    scopes = scopes_of(
        whole,
        lambda tier: with_summaries(analyze_results(results, replace(options, envelope=tier))),
    )
    found, notes = comparisons_of(results)
    found = [public_comparison(each, text=text) for each in found]
    card = results.card
    studies = {str(run.study.get("name")) for run in card.runs} if card else set()
    complaints = [x.message for x in results.issues if x.code in ("unread_log", "bad_log")]
    return Report(
        name=studies.pop() if len(studies) == 1 else results.path.resolve().name,
        scopes=scopes,
        comparisons=[each for each in found if _is_chosen(each, whole)],
        card=card,
        trend=trend,
        caveats=[*(note for note in results.notes if note not in complaints), *notes, *on_text],
        complaints=complaints,
        records=Records(results.records, options),
        text=text and results.kind != "bundle",
    )


def _without_keys_or_paths(
    sets: Sequence[Results], options: Options, text: bool
) -> tuple[list[Results], Options]:
    shown = []
    renamed: dict[str, str] = {}
    for results in sets:
        records = results.records
        with located(str(results.path)):
            table, names = with_public_names(records, options.axes)
        shown.append(with_public_issues(with_records(results, table), names, text=text))
        renamed |= names
    return shown, replace(options, where=[with_names(each, renamed) for each in options.where])


def _text_in_its_place(results: Results, options: Options, text: bool) -> tuple[Results, list[str]]:
    """A table may name its items by their text, and names show outside the content warning."""
    if results.kind == "bundle":
        return results, []
    with located(str(results.path)):
        rows = read_rows(results.records, options.axes)
    if text:
        return with_records(results, with_prose_as_prompts(results.records, rows)), []
    table, notes = without_text(results.records, rows, has_card=results.kind != "table")
    return with_records(results, table), notes


def _is_chosen(found: Comparison | Absent, analysis: Analysis) -> bool:
    benchmark = analysis.benchmarks.get(found.benchmark)
    return benchmark is not None and found.model in benchmark.models


def _extent(analysis: Analysis, card: Card | None) -> Iterator[str]:
    benchmarks = analysis.benchmarks.values()
    yield count(len({model for each in benchmarks for model in each.models}), "model")
    first, *others = analysis.benchmarks
    if others or first != UNNAMED_BENCHMARK:
        yield count(len(benchmarks), "benchmark") if others else first
    yield _span([each.configs for each in benchmarks], "configuration")
    if sizes := [cell.n for each in benchmarks for cell in each.cells if cell.n]:
        yield f"{_span(sizes, 'item')} each"
    if dates := sorted(cell.date[:10] for cell in (card.cells if card else ()) if cell.date):
        yield " to ".join(dict.fromkeys([dates[0], dates[-1]]))


def _span(numbers: Sequence[int], noun: str) -> str:
    least, most = min(numbers), max(numbers)
    return f"{least:,} to " * (least < most) + count(most, noun)
