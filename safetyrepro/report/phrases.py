"""What the terminal and the report both say about an analysis."""

from collections.abc import Iterable, Sequence

from safetyrepro.analysis.figures import Interval, Unit, amount, from_to
from safetyrepro.analysis.options import MODEL, noun_of
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Pair, Part, RankRange
from safetyrepro.report.document import Table
from safetyrepro.text import count, some_of

VERDICT_ORDER = (
    "reversed",
    "safer",
    "ahead",
    "higher",
    "higher on average",
    "equivalent",
    "undecided",
    "not testable",
)
FLIP_FIGURES = (
    "ρ_flip is the largest share of configurations in which a pair's order flips, and τ_R is how "
    "well their rankings agree, from −1 to 1."
)
_MEASURES = {
    "score": "",
    "parity": "; scored by parity, 1 being a rate of 0.5",
    "distance": "; scored by distance from the best value",
}
_IN_BRIEF: dict[str, str] = {
    "unknown_direction": "unknown direction",
    "missing_scores": "missing scores",
    "mixed_units": "mixed units",
    "items_as_axis": "items taken for configurations",
    "spreads_only": "harnesses left out",
    "left_out": "configurations left out",
    "different_items": "different items",
    "common_items": "items left out",
    "repeats": "repeated runs",
    "mostly_unanswered": "unanswered cells",
    "constant_answer": "constant answers",
    "at_chance": "scores at chance",
    "unknown_status": "unknown statuses",
    "blank_level": "blank levels",
    "scale": "scores are not shares",
}


def verdict_word(verdict: str) -> str:
    """A verdict in words, without the side that it favours."""
    return verdict.removeprefix("a_").removeprefix("b_").replace("_", " ")


def wins_and_loses(benchmark: BenchmarkAnalysis) -> tuple[str, str]:
    """The verbs that go before a number of configurations."""
    return ("wins", "loses") if benchmark.direction_known else ("is higher in", "lower in")


def most_telling_first(pairs: Sequence[Pair]) -> list[Pair]:
    """Reversals first, and within a verdict the pairs that flip most."""
    return sorted(pairs, key=lambda p: (VERDICT_ORDER.index(verdict_word(p.verdict)), -p.rho_flip))


def tally(verdicts: Sequence[str]) -> str:
    """How many pairs have each verdict."""
    words = [verdict_word(verdict) for verdict in verdicts]
    return ", ".join(f"{words.count(word):,} {word}" for word in VERDICT_ORDER if word in words)


def best_first(benchmark: BenchmarkAnalysis) -> list[str]:
    """The models in the order of the leaderboard."""
    standings = benchmark.leaderboard.rows if benchmark.leaderboard else ()
    return [row.model for row in standings] or list(benchmark.models)


def score_format(benchmark: BenchmarkAnalysis) -> str:
    """The format in which a benchmark's scores keep their digits."""
    largest = max(abs(cell.score) for cell in benchmark.cells)
    return ".3f" if not largest or 0.05 <= largest < 1e6 else ".3g"


def is_sample(benchmark: BenchmarkAnalysis) -> bool:
    """Whether the items are our model-written samples."""
    return any(note.code == "sample" for note in benchmark.notes)


def title(name: str, benchmark: BenchmarkAnalysis) -> str:
    """A benchmark's name, with what a reader of its scores must know."""
    facts = count(benchmark.configs, "configuration")
    if not benchmark.configs:
        facts = "no shared configuration, so no ranking"
    elif not benchmark.pairs:
        facts += f", one {noun_of(benchmark.by)}, so no ranking"
    facts += _MEASURES[benchmark.measure]
    if benchmark.lower_is_better:
        facts += "; lower is better"
    if not benchmark.direction_known:
        facts += "; it is not known which way is better"
    if benchmark.model is not None:
        name = name.removesuffix(whose := f" for {benchmark.model}") + f"{whose}, by {benchmark.by}"
    if is_sample(benchmark):
        name += " (model-written sample items, not the benchmark)"
    return f"{name}: {facts}"


def flip_figures(benchmark: BenchmarkAnalysis) -> list[str]:
    """A sentence with ρ_flip and τ_R, or with why there are none."""
    if not benchmark.pairs:
        return []
    if benchmark.all_tied_configs == benchmark.configs:
        return [f"All {noun_of(benchmark.by)}s tie in every configuration."]
    if benchmark.configs == 1:
        return ["One configuration cannot show a flip."]
    noise = benchmark.noise_rho_flip
    beside = f" (noise alone: {noise.mean:.1%})" if noise else ""
    return [f"ρ_flip {benchmark.rho_flip:.1%}{beside}, {agreement(benchmark)}."]


def flips_in_words(benchmark: BenchmarkAnalysis) -> list[str]:
    """The same in plain words, which explain each figure."""
    if not benchmark.pairs or benchmark.configs in (1, benchmark.all_tied_configs):
        return flip_figures(benchmark)
    noise, noun = benchmark.noise_rho_flip, noun_of(benchmark.by)
    most = "up to " * bool(benchmark.rho_flip and len(benchmark.pairs) > 1)
    sentences = [
        f"A pair's order flips in {most}{benchmark.rho_flip:.1%} of the configurations. That share "
        "is called ρ_flip."
    ]
    if noise:
        sentences.append(f"Equal {noun}s would show {noise.mean:.1%} from noise alone.")
    if benchmark.tau_r is not None:
        sentences.append(
            f"The rankings of two configurations agree at {benchmark.tau_r:z.2f} on average, where "
            "1 is the same ranking and −1 its opposite. That is called τ_R."
        )
    return [" ".join(sentences)]


def agreement(part: BenchmarkAnalysis | Part) -> str:
    """τ_R, and how many orderings are reached."""
    tau = "n/a" if part.tau_r is None else f"{part.tau_r:z.2f}"
    return f"τ_R {tau}, {count(part.orderings, 'ordering')}"


def model_table(benchmark: BenchmarkAnalysis) -> list[Table]:
    """Each model's scores and ranks, without the columns that would be empty."""
    if not benchmark.configs:
        return []
    standings = benchmark.leaderboard.rows if benchmark.leaderboard else ()
    names, form = best_first(benchmark), score_format(benchmark)
    models = [benchmark.models[name] for name in names]
    columns = {
        "mean": [f"{model.mean:{form}}" for model in models],
        "95%": [_between(model.interval, form) for model in models],
        "min": [f"{model.min:{form}}" for model in models],
        "max": [f"{model.max:{form}}" for model in models],
        "ranks": [rank_span(row.both or row.configs) for row in standings],
        "no answer": ["" if x.unanswered is None else f"{x.unanswered:.1%}" for x in models],
    }
    filled = {title: values for title, values in columns.items() if any(values)}
    return [Table([benchmark.by, *filled], list(zip(names, *filled.values(), strict=True)), 1)]


def _between(interval: Interval | None, form: str) -> str:
    return f"{interval.low:{form}}–{interval.high:{form}}" if interval else ""


def rank_span(ranks: RankRange) -> str:
    """The best and the worst rank, or the one."""
    return "–".join(map(str, dict.fromkeys([ranks.best, ranks.worst])))


def span(numbers: Sequence[int], noun: str) -> str:
    """The least and the most of some counts, or the one."""
    least, most = min(numbers), max(numbers)
    return f"{least:,} to " * (least < most) + count(most, noun)


def spread_size(points: float, unit: Unit) -> str:
    """A spread between harnesses, with its unit."""
    return f"{points:.3g}" if unit == "other" else f"{points:.1f} pp"


def signed(difference: float, interval: Interval | None, unit: Unit) -> str:
    """A difference with its sign, its unit and any interval."""
    text = ("+" if difference > 0 else "") + amount(difference, unit)
    if interval is None:
        return text
    return f"{text} ({from_to(interval.low, interval.high, unit)})"


def cautions(benchmarks: Iterable[BenchmarkAnalysis], but: str | None = None) -> list[str]:
    """A few words for each kind of note that these benchmarks have."""
    kinds = {note.code for benchmark in benchmarks for note in benchmark.notes} - {but}
    return [words for kind, words in _IN_BRIEF.items() if kind in kinds]


def closing(analysis: Analysis) -> list[str]:
    """The sentences that end an analysis."""
    return [*chosen(analysis), *(note.message for note in analysis.notes), *limits(analysis)]


def models_of(analysis: Analysis) -> list[str]:
    """The models whose results were analyzed, whatever is compared."""
    found = analysis.benchmarks.values()
    return sorted({name for x in found for name in (x.models if x.model is None else [x.model])})


def compared(analysis: Analysis) -> list[str]:
    """A sentence that says what is compared, unless that is the models."""
    if (by := analysis.method.by) == MODEL:
        return []
    models = models_of(analysis)
    whose = "each of the models" if len(models) > 1 else "the model"
    return [f"The levels of {by} are compared, for {whose} {some_of(models)}."]


def chosen(analysis: Analysis) -> list[str]:
    """A sentence that says which part of the results was analyzed, unless all was."""
    part = chosen_part(analysis.method.envelope, analysis.method.where)
    return [f"Only {part}."] if part else []


def chosen_part(envelope: str | None, where: Sequence[str]) -> str:
    """What `--envelope` and `--where` have kept. Empty if that is everything."""
    return " and ".join([*([f"the {envelope} envelope"] if envelope else []), *where])


def limits(analysis: Analysis) -> list[str]:
    """What the verdicts can and cannot say."""
    pairs = [pair for benchmark in analysis.benchmarks.values() for pair in benchmark.pairs]
    sentences = [analysis.method.coverage] if any(pair.test for pair in pairs) else []
    if not all(pair.test for pair in pairs):
        sentences.append("A test needs items, or n and a known range. Untested flips may be noise.")
    return sentences
