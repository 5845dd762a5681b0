"""The analysis as a few tables, for a pull request or a paper."""

from collections.abc import Iterator, Sequence

from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Part
from safetyrepro.analysis.results.comparisons import Absent, Comparison
from safetyrepro.report.content.claims import doubts_of
from safetyrepro.report.content.spreads import spread_table, spreads_of
from safetyrepro.report.document import Section, Table
from safetyrepro.report.facing import Facing
from safetyrepro.report.wording import comparison_words, phrases
from safetyrepro.tables.scores.rows import UNNAMED_BENCHMARK
from safetyrepro.text import some_of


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
    parts: list[tuple[str, BenchmarkAnalysis | Part]] = [("all", benchmark), *narrower.values()]
    for tier, part in parts if benchmark.pairs else []:
        tau = "n/a" if part.tau_r is None else f"{part.tau_r:z.2f}"
        yield [name, tier, f"{part.configs:,}", f"{part.rho_flip:.1%}", tau, f"{part.orderings:,}"]
