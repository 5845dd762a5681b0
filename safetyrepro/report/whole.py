"""Gathers everything that a report says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from safetyrepro.analysis import Options
from safetyrepro.analysis.analyze import Analyzer
from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.analysis.options import MODEL, noun_of
from safetyrepro.analysis.results import Analysis
from safetyrepro.compare.stored import comparisons_of
from safetyrepro.errors import located
from safetyrepro.export.no_text import with_names_fit_to_show, without_text
from safetyrepro.export.redacting import (
    public_comparison,
    with_names,
    with_public_issues,
    with_public_names,
    with_records,
)
from safetyrepro.gates.trend import Trend, trend_of
from safetyrepro.importing.opening import with_facts
from safetyrepro.report.alerts import alerts_of, warning_parts
from safetyrepro.report.conclusion import Conclusion
from safetyrepro.report.document import Block, Section
from safetyrepro.report.envelope import EnvelopeView, envelope_parts, scopes_of
from safetyrepro.report.harnesses import package_parts, spread_findings
from safetyrepro.report.items import item_sections
from safetyrepro.report.measures import Profiler
from safetyrepro.report.phrases import models_of, span
from safetyrepro.report.records import RecordIndex
from safetyrepro.report.reply_list import ReplyList, reply_list
from safetyrepro.report.trend import trend_findings, trend_parts
from safetyrepro.report.verdicts import with_summaries
from safetyrepro.results.card_model import Card
from safetyrepro.results.cells import Results
from safetyrepro.tables.rows import UNNAMED_BENCHMARK, read_rows
from safetyrepro.text import count


@dataclass(frozen=True)
class Report:
    """All that a report says of the latest results. A section is made when first asked for."""

    name: str
    scopes: Sequence[EnvelopeView]
    comparisons: Sequence[Comparison | Absent]
    card: Card | None
    trend: Trend | None
    caveats: Sequence[str]
    complaints: Sequence[str]
    """About single logs."""
    records: RecordIndex
    profiler: Profiler
    text: bool
    """Whether it may hold prompts and replies."""

    @property
    def analysis(self) -> Analysis:
        return self.scopes[0].analysis

    @property
    def is_audit(self) -> bool:
        return any(claim.pair.test and claim.pair.test.audit for claim in self.conclusion.claims)

    @property
    def extent(self) -> str:
        return " · ".join(_extent(self.analysis, self.card))

    @cached_property
    def conclusion(self) -> Conclusion:
        return Conclusion(self.analysis, self.profiler)

    @property
    def alerts(self) -> list[str]:
        """What must be read before any figure."""
        return list(alerts_of(self.analysis, self.caveats, len(self.complaints), self.card))

    @property
    def further_findings(self) -> list[str]:
        trend = trend_findings(self.trend) if self.trend else []
        return [*trend, *spread_findings(self.analysis)]

    @cached_property
    def envelopes(self) -> list[tuple[EnvelopeView, list[Block]]]:
        listed = {section.anchor for section in self.items}
        return [(x, envelope_parts(x, self.analysis, listed, self.profiler)) for x in self.scopes]

    @cached_property
    def replies(self) -> ReplyList | None:
        return reply_list(self.records) if self.text else None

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
    """Analyzes the latest of `sets` in each envelope, with no key or local path left in it."""
    sets, options = _without_keys_or_paths(sets, options, text)
    shown = [_text_in_its_place(results, options, text) for results in sets]
    trend = trend_of(shown, options) if len(sets) > 1 else None
    results = shown[trend.sets[-1].index if trend else 0]
    with located(str(results.path)):
        analyzer = Analyzer(results.records, with_facts(options, results))
        whole = with_summaries(analyzer.analyze())
        scopes = scopes_of(whole, lambda tier: with_summaries(analyzer.analyze(tier)))
    records = RecordIndex(analyzer.every_row, options, analyzer.contest)
    found, notes = comparisons_of(results)
    found = [public_comparison(entry, text=text) for entry in found]
    card = results.card
    studies = {str(run.study.get("name")) for run in card.runs} if card else set()
    complaints = [x.message for x in results.issues if x.code in ("unread_log", "bad_log")]
    return Report(
        name=studies.pop() if len(studies) == 1 else results.path.resolve().name,
        scopes=scopes,
        comparisons=[entry for entry in found if _is_chosen(entry, whole)],
        card=card,
        trend=trend,
        caveats=[*(note for note in results.notes if note not in complaints), *notes],
        complaints=complaints,
        records=records,
        profiler=Profiler(records, results),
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
    return shown, replace(
        options, where=[with_names(condition, renamed) for condition in options.where]
    )


def _text_in_its_place(results: Results, options: Options, text: bool) -> Results:
    """A table may name its items by their text, and names show outside the content warning."""
    if results.kind == "bundle":
        return results
    with located(str(results.path)):
        if text:
            return with_records(results, with_names_fit_to_show(results.records, options.axes))
        rows = read_rows(results.records, options.axes)
    table, _ = without_text(results.records, rows, has_card=results.kind != "table")
    return with_records(results, table)


def _is_chosen(found: Comparison | Absent, analysis: Analysis) -> bool:
    alike = (x for x in analysis.benchmarks.values() if x.benchmark == found.benchmark)
    return any(found.model in (x.models if x.model is None else [x.model]) for x in alike)


def _extent(analysis: Analysis, card: Card | None) -> Iterator[str]:
    benchmarks = analysis.benchmarks.values()
    yield count(len(models_of(analysis)), "model")
    if (by := analysis.method.by) != MODEL:
        yield count(len({level for x in benchmarks for level in x.models}), noun_of(by))
    first, *others = dict.fromkeys(benchmark.benchmark for benchmark in benchmarks)
    if others or first != UNNAMED_BENCHMARK:
        yield count(1 + len(others), "benchmark") if others else first
    yield span([benchmark.configs for benchmark in benchmarks], "configuration")
    audits = (pair.test.audit for x in benchmarks for pair in x.pairs if pair.test)
    rungs = [rung for audit in audits if audit for rung in audit.rungs]
    if sizes := rungs or [cell.n for x in benchmarks for cell in x.cells if cell.n]:
        yield f"{span(sizes, 'item')} each"
    if dates := sorted(cell.date[:10] for cell in (card.cells if card else ()) if cell.date):
        yield " to ".join(dict.fromkeys([dates[0], dates[-1]]))
