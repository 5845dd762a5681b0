"""Gathers everything that a report says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from safetyrepro.analysis import Options
from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis
from safetyrepro.analysis.results import Part as Subset
from safetyrepro.compare.stored import comparisons_of
from safetyrepro.errors import located
from safetyrepro.export.no_text import with_prose_as_prompts, without_text
from safetyrepro.export.redacting import (
    public_comparison,
    with_names,
    with_public_caveats,
    with_public_names,
)
from safetyrepro.gates.trend import Trend, trend_of
from safetyrepro.importing.opening import card_of
from safetyrepro.report import comparisons as comparison_words
from safetyrepro.report import phrases
from safetyrepro.report.claims import Claims, alerts_of, claims_of, doubts_of, warning_parts
from safetyrepro.report.document import Part, Section, Table
from safetyrepro.report.envelope import Scope, envelope_parts, scopes_of
from safetyrepro.report.harnesses import package_parts, spread_findings, spread_table, spreads_of
from safetyrepro.report.items import Records, item_sections
from safetyrepro.report.pairs import Facing
from safetyrepro.report.trend import trend_findings, trend_parts
from safetyrepro.results.card_model import Card
from safetyrepro.results.cells import Results
from safetyrepro.tables.rows import UNNAMED_BENCHMARK, read_rows
from safetyrepro.text import count, some_of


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
    def envelopes(self) -> list[tuple[Scope, list[Part]]]:
        listed = {section.anchor for section in self.items}
        return [(scope, envelope_parts(scope, self.analysis, listed)) for scope in self.scopes]

    @cached_property
    def packages(self) -> list[Part]:
        return package_parts(self.analysis, self.comparisons, self.records, text=self.text)

    @cached_property
    def items(self) -> list[Section]:
        return item_sections(self.scopes, self.records, text=self.text)

    @cached_property
    def over_time(self) -> list[Part]:
        return trend_parts(self.trend) if self.trend else []

    @property
    def warnings(self) -> list[Part]:
        return warning_parts(self.analysis, [*self.caveats, *self.complaints])


def report_of(sets: Sequence[Results], options: Options, *, text: bool) -> Report:
    sets, options = _without_keys_or_paths(sets, options, text)
    shown = [_text_in_its_place(each, options, text) for each in sets]
    trend = trend_of([each for each, _ in shown], options) if len(sets) > 1 else None
    results, on_text = shown[trend.sets[-1].index if trend else 0]
    whole = results.analyze(options)
    scopes = scopes_of(whole, lambda tier: results.analyze(replace(options, envelope=tier)))
    found, notes = comparisons_of(results)
    found = [public_comparison(each, text=text) for each in found]
    card = card_of(results)
    studies = {str(run.study.get("name")) for run in card.runs} if card else set()
    return Report(
        name=studies.pop() if len(studies) == 1 else results.path.resolve().name,
        scopes=scopes,
        comparisons=[each for each in found if _is_chosen(each, whole)],
        card=card,
        trend=trend,
        caveats=[*(c for c in results.caveats if c not in results.complaints), *notes, *on_text],
        complaints=results.complaints,
        records=Records(results.table, options),
        text=text and not results.bundle,
    )


def _without_keys_or_paths(
    sets: Sequence[Results], options: Options, text: bool
) -> tuple[list[Results], Options]:
    shown = []
    renamed: dict[str, str] = {}
    for results in sets:
        with located(str(results.path)):
            table, names = with_public_names(results.table, options.axes)
        shown.append(with_public_caveats(replace(results, table=table), names, text=text))
        renamed |= names
    return shown, replace(options, where=[with_names(each, renamed) for each in options.where])


def _text_in_its_place(results: Results, options: Options, text: bool) -> tuple[Results, list[str]]:
    """A table may name its items by their text, and names show outside the content warning."""
    if results.bundle:
        return results, []
    with located(str(results.path)):
        rows = read_rows(results.table, options.axes)
    if text:
        return replace(results, table=with_prose_as_prompts(results.table, rows)), []
    table, notes = without_text(results.table, rows, has_card=results.has_card)
    return replace(results, table=table), notes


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


# MERGED The analysis as a few tables, for a pull request or a paper.


def table_sections(analysis: Analysis, found: Sequence[Comparison | Absent]) -> Iterator[Section]:
    """Each has a table, and then any remarks on it."""
    benchmarks = analysis.benchmarks
    if pairs := [row for name, each in benchmarks.items() for row in _pairs(name, each)]:
        headings = ["benchmark", "A", "B", "verdict", "A's mean lead (95%)", "won–lost–tied"]
        remark = (
            "A has the better mean score, or the higher one where no direction is known. Wins and "
            "losses are of configurations."
        )
        coverage = phrases.limits(analysis)
        if weakened := [
            name
            for name, each in benchmarks.items()
            if any(pair.test and pair.test.obstacle for pair in each.pairs)
        ]:
            coverage.append(
                f"On {some_of(weakened)}, a verdict is weaker than the lead suggests, since it "
                "must also hold on the items that both models answered, on real replies and "
                "against each guard measure."
            )
        if doubted := [name for name, each in benchmarks.items() if doubts_of(each)]:
            coverage.append(f"Mind the cautions on the scores of {some_of(doubted)}.")
        yield Section("Verdicts", [Table(headings, pairs, 4), remark, *coverage])
        headings = ["benchmark", "envelope", "configurations", "ρ_flip", "τ_R", "orderings"]
        flips = [row for name, each in benchmarks.items() for row in _flips(name, each)]
        remark = "ρ_flip counts flips as scored, and noise alone can make them."
        yield Section("Rank instability", [Table(headings, flips, 2), remark])
    for name, benchmark in benchmarks.items():
        if tables := phrases.model_table(benchmark):
            doubts = [f"Caution: {doubt}." for doubt in doubts_of(benchmark).values()]
            title = "Scores" if name == UNNAMED_BENCHMARK else f"Scores on {name}"
            yield Section(phrases.title(title, benchmark), [*tables, *doubts])
    if spreads := spreads_of(analysis):
        yield Section("Spreads between harnesses", list(spread_table(spreads)))
    for each in found:
        if isinstance(each, Comparison) and each.accounts:
            parts = [*comparison_words.account_table(each), comparison_words.ORDER_MATTERS]
            yield Section(f"The account of the gaps for {each.model} on {each.benchmark}", parts)


def _pairs(name: str, benchmark: BenchmarkAnalysis) -> Iterator[list[str]]:
    for facing in map(Facing.of, phrases.most_telling_first(benchmark.pairs)):
        word = phrases.verdict_word(facing.pair.verdict)
        yield [
            name,
            facing.first,
            facing.second,
            f"A {word}" if facing.pair.verdict[:2] in ("a_", "b_") else word,
            phrases.signed(facing.mean_lead, facing.mean_interval, benchmark.unit),
            f"{facing.wins}–{facing.losses}–{facing.pair.n_tie}",
        ]


def _flips(name: str, benchmark: BenchmarkAnalysis) -> Iterator[list[str]]:
    narrower = {p.configs: (tier, p) for tier, p in benchmark.envelopes.items()}
    narrower.pop(benchmark.configs, None)
    parts: list[tuple[str, BenchmarkAnalysis | Subset]] = [("all", benchmark), *narrower.values()]
    for tier, part in parts if benchmark.pairs else []:
        tau = "n/a" if part.tau_r is None else f"{part.tau_r:z.2f}"
        yield [name, tier, f"{part.configs:,}", f"{part.rho_flip:.1%}", tau, f"{part.orderings:,}"]
