"""What the summary and the details both say about an analysis."""

from collections.abc import Sequence

from rich.text import Text

from safetyrepro.analysis.results import (
    Analysis,
    BenchmarkAnalysis,
    Interval,
    Pair,
    Part,
    RankRange,
)
from safetyrepro.analysis.scale import Unit, amount, from_to
from safetyrepro.analysis.wording import count
from safetyrepro.report.blocks import Block
from safetyrepro.report.figure_table import figure_table
from safetyrepro.report.text import plain

VERDICT_ORDER = ("reversed", "safer", "ahead", "equivalent", "undecided", "not testable")


def verdict_word(verdict: str) -> str:
    return verdict.removeprefix("a_").removeprefix("b_").replace("_", " ")


def most_telling_first(pairs: Sequence[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda p: (VERDICT_ORDER.index(verdict_word(p.verdict)), -p.rho_flip))


def tally(verdicts: Sequence[str]) -> str:
    words = [verdict_word(verdict) for verdict in verdicts]
    return ", ".join(f"{words.count(word):,} {word}" for word in VERDICT_ORDER if word in words)


def heading(name: str, benchmark: BenchmarkAnalysis) -> Text:
    facts = count(benchmark.configs, "configuration")
    if not benchmark.configs:
        facts = "no shared configuration, so no ranking"
    elif not benchmark.pairs:
        facts += ", one model, so no ranking"
    if benchmark.lower_is_better:
        facts += "; lower is better"
    if any(note.kind == "sample" for note in benchmark.notes):
        name += " (model-written sample items, not the benchmark)"
    return Text.assemble(plain(name), f": {facts}", style="bold")


def flip_figures(benchmark: BenchmarkAnalysis) -> Block:
    if not benchmark.pairs:
        return []
    if benchmark.all_tied_configs == benchmark.configs:
        return [Text("All models tie in every configuration.")]
    if benchmark.configs == 1:
        return [Text("One configuration cannot show a flip.")]
    noise = benchmark.noise_rho_flip
    beside = f" (noise alone: {noise.mean:.1%})" if noise else ""
    return [Text(f"ρ_flip {benchmark.rho_flip:.1%}{beside}, {agreement(benchmark)}.")]


def agreement(part: BenchmarkAnalysis | Part) -> str:
    tau = "n/a" if part.tau_r is None else f"{part.tau_r:.2f}"
    return f"τ_R {tau}, {count(part.orderings, 'ordering')}"


def model_table(benchmark: BenchmarkAnalysis) -> Block:
    if not benchmark.configs:
        return []
    standings = benchmark.leaderboard.rows if benchmark.leaderboard else ()
    names = [row.model for row in standings] or list(benchmark.models)
    models = [benchmark.models[name] for name in names]
    largest = max(abs(cell.score) for cell in benchmark.cells)
    form = ".3f" if not largest or 0.05 <= largest < 1e6 else ".3g"
    columns = {
        "mean": [f"{each.mean:{form}}" for each in models],
        "95%": [_between(each.interval, form) for each in models],
        "min": [f"{each.min:{form}}" for each in models],
        "max": [f"{each.max:{form}}" for each in models],
        "ranks": [rank_span(row.both or row.configs) for row in standings],
        "no answer": ["" if x.unanswered is None else f"{x.unanswered:.1%}" for x in models],
    }
    filled = {title: values for title, values in columns.items() if any(values)}
    return [figure_table(["model"], list(filled), zip(names, *filled.values(), strict=True))]


def _between(interval: Interval | None, form: str) -> str:
    return f"{interval.low:{form}}–{interval.high:{form}}" if interval else ""


def rank_span(ranks: RankRange) -> str:
    return "–".join(map(str, dict.fromkeys([ranks.best, ranks.worst])))


def signed(difference: float, interval: Interval | None, unit: Unit) -> str:
    text = ("+" if difference > 0 else "") + amount(difference, unit)
    if interval is None:
        return text
    return f"{text} ({from_to(interval.low, interval.high, unit)})"


def closing(analysis: Analysis) -> list[str]:
    """What was chosen, and what the verdicts can and cannot say."""
    method = analysis.method
    chosen = [*([f"the {method.envelope} envelope"] if method.envelope else []), *method.where]
    sentences = [f"Only {' and '.join(chosen)}."] if chosen else []
    sentences += [note.text for note in analysis.notes]
    pairs = [pair for each in analysis.benchmarks.values() for pair in each.pairs]
    if any(pair.test for pair in pairs):
        sentences.append(method.coverage)
    if not all(pair.test for pair in pairs):
        sentences.append("A test needs items, or n and a known range. Untested flips may be noise.")
    return sentences
