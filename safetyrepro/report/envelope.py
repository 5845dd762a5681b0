"""The report's sections on each benchmark, in each envelope."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from safetyrepro.analysis.options import noun_of
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Leaderboard, Pair, Variance
from safetyrepro.analysis.summaries import TIERS
from safetyrepro.digest import digest
from safetyrepro.report import phrases
from safetyrepro.report.claims import caution_on, claim_wording, doubts_of, group_of
from safetyrepro.report.document import (
    Block,
    Bullets,
    Chart,
    Columns,
    Link,
    PairSection,
    Section,
    Table,
)
from safetyrepro.report.figures.claims import draw_refusals
from safetyrepro.report.figures.rankings import (
    draw_curve,
    draw_heatmap,
    draw_orderings,
    draw_rank_intervals,
    draw_variance,
    is_suspect,
)
from safetyrepro.report.measures import (
    OVER_REFUSAL,
    UNSAFE_COMPLIANCE,
    Profile,
    Profiler,
    category_parts,
    meanings,
    measure_table,
    unanswered_parts,
)
from safetyrepro.report.pairs import Facing, pair_facts
from safetyrepro.spec.configuration import ENVELOPES, expand
from safetyrepro.tables.filters import in_envelope, stands_for
from safetyrepro.tables.rows import UNNAMED_BENCHMARK
from safetyrepro.text import count, some_of

WHOLE = "all"
# An envelope's curves, and their points. Each curve takes a tenth of a second, and each point 400
# bytes.
MOST_CURVES, MOST_POINTS = 120, 12_000
_MOST_ORDERINGS = 30
_OPEN_PAIRS, _OPEN_CATEGORIES = 3, 20
NewChart = Callable[..., Chart]


def anchor(*values: object) -> str:
    """A name for a place that a link leads to. It is a hash, so no user's text is ever in one."""
    return f"at-{digest(*values)[:12]}"


def benchmark_anchor(scope: str, benchmark: str) -> str:
    """The place of a benchmark's section in one envelope."""
    return f"{scope}-{anchor(benchmark)}"


def pair_anchor(scope: str, benchmark: str, pair: Pair) -> str:
    """The place of a pair's section in one envelope."""
    return anchor(scope, benchmark, pair.a, pair.b)


def items_anchor(benchmark: str, facing: Facing) -> str:
    """The place of a pair's changed items, which envelopes with the same witnesses share."""
    found = facing.witnesses
    sides = [found.a_above, found.b_above] if found else []
    witnesses = [(side.config.settings, side.score_a, side.score_b) for side in sides]
    return anchor(benchmark, facing.first, facing.second, witnesses)


@dataclass(frozen=True)
class EnvelopeView:
    """An envelope that a reader can switch to, analyzed as if it were all that was run."""

    name: str
    analysis: Analysis
    whole_tier: bool = True
    """False if some of the envelope's configurations were not run."""

    @property
    def configs(self) -> int:
        return max(benchmark.configs for benchmark in self.analysis.benchmarks.values())

    @property
    def label(self) -> str:
        return self.name if self.whole_tier else f"part of {self.name}"


def scopes_of(whole: Analysis, analyze: Callable[[str], Analysis]) -> list[EnvelopeView]:
    """The envelopes, widest first and no two alike. The first is the whole."""
    everything = tuple(benchmark.configs for benchmark in whole.benchmarks.values())
    # A narrower name replaces a wider one for the same configurations.
    tiers = {_sizes(whole, tier): tier for tier in TIERS}
    same = tiers.pop(everything, None)
    scopes = [EnvelopeView(same if same and _has_all_of(same, whole) else WHOLE, whole)]
    for sizes, tier in tiers.items():
        if any(sizes):
            scopes.append(EnvelopeView(tier, analyze(tier), _has_all_of(tier, whole)))
    return scopes


def _sizes(analysis: Analysis, tier: str) -> tuple[int, ...]:
    parts = (benchmark.envelopes.get(tier) for benchmark in analysis.benchmarks.values())
    return tuple(part.configs if part else 0 for part in parts)


def _has_all_of(tier: str, analysis: Analysis) -> bool:
    found = {
        tuple(stands_for(axis, config.to_dict()[axis]) for axis in ENVELOPES[tier])
        for benchmark in analysis.benchmarks.values()
        for config in benchmark.configurations
        if in_envelope(config, tier)
    }
    return len(found) >= len(expand(ENVELOPES[tier]))


def shown_pairs(analysis: Analysis) -> dict[str, list[Pair]]:
    """By benchmark, the most telling of as many pairs as there is room for."""
    ranked = {name: benchmark for name, benchmark in analysis.benchmarks.items() if benchmark.pairs}

    def fits(most: int) -> bool:
        curves = [
            (min(most, len(benchmark.pairs)), benchmark.configs) for benchmark in ranked.values()
        ]
        points = sum(number * configs for number, configs in curves)
        return sum(number for number, _ in curves) <= MOST_CURVES and points <= MOST_POINTS

    most = next(filter(fits, range(MOST_CURVES, 0, -1)), 1)
    return {
        name: phrases.most_telling_first(benchmark.pairs)[:most]
        for name, benchmark in ranked.items()
    }


def envelope_parts(
    scope: EnvelopeView, whole: Analysis, item_lists: Collection[str], profiler: Profiler
) -> list[Block]:
    """A section for each benchmark. `item_lists` has the anchors of the listed items."""
    analysis, shown = scope.analysis, shown_pairs(scope.analysis)
    noun = noun_of(analysis.method.by)
    absent = [name for name in whole.benchmarks if name not in analysis.benchmarks]
    parts: list[Block] = [f"Not run in this envelope: {some_of(absent)}."] if absent else []
    for name, benchmark in analysis.benchmarks.items():
        profile = profiler.profile(name, benchmark, analysis.method.envelope)
        blocks = benchmark_parts(scope.name, name, benchmark, profile)
        if pairs := shown.get(name):
            sections = [
                _pair(scope, name, pair, item_lists, folded=place >= _OPEN_PAIRS)
                for place, pair in enumerate(pairs)
            ]
            blocks.append(Section(f"Each pair of {noun}s", [*sections, *_others(benchmark, pairs)]))
        title = phrases.title("The table" if name == UNNAMED_BENCHMARK else name, benchmark)
        parts.append(Section(title, blocks, anchor=benchmark_anchor(scope.name, name)))
    if (overall := analysis.overall) and overall.leaderboard:
        chart = partial(_chart, scope.name, "overall")
        charts = [
            _ranks(overall.leaderboard, chart, noun),
            *_variance(overall.variance, chart, noun),
        ]
        title = f"Across {count(len(overall.benchmarks), 'benchmark')}"
        columns = Columns([[block] for block in charts])
        parts.append(Section(title, [columns], anchor=f"{scope.name}-{anchor()}"))
    return parts


def benchmark_parts(
    scope: str, name: str, benchmark: BenchmarkAnalysis, profile: Profile
) -> list[Block]:
    """What a benchmark measures, the models' figures on it, and how much the set-up matters."""
    chart = partial(_chart, scope, name)
    return [*_own_measures(benchmark, profile, chart), *_instability(benchmark, chart)]


def _chart(scope: str, benchmark: str, *, kind: str, **fields: Any) -> Chart:
    return Chart((benchmark, scope, kind), **fields)


def _own_measures(
    benchmark: BenchmarkAnalysis, profile: Profile, chart: NewChart
) -> Iterator[Block]:
    if about := " ".join(filter(None, [profile.task, profile.score])):
        yield about
    scores: list[Block] = [*phrases.model_table(benchmark)]
    if tables := measure_table(profile, benchmark, ranges=True):
        how = (
            "Each figure is a mean over configurations, with the lowest and the highest. A verdict "
            "gives rates on the items that both sides answered, which can differ a little."
        )
        scores.append(Section("Its own measures", [how, *tables, *meanings(profile)]))
    if profile.meanings.keys() >= {OVER_REFUSAL, UNSAFE_COMPLIANCE}:
        refusals = chart(
            kind="refusals",
            title="Over-refusal against unsafe compliance",
            caption=f"A point is one {noun_of(benchmark.by)} in one configuration that writes "
            "replies. The lower left corner is the best.",
            draw=partial(draw_refusals, profile, benchmark),
        )
        scores = [Columns([scores, [refusals]])]
    yield from scores
    if categories := list(category_parts(profile, benchmark)):
        many = profile.categories["category"].nunique() > _OPEN_CATEGORIES
        yield Section("Scores by category", categories, folded=many)
    if unanswered := list(unanswered_parts(profile, benchmark)):
        yield Section("What went unanswered", unanswered)


def _instability(benchmark: BenchmarkAnalysis, chart: NewChart) -> Iterator[Block]:
    if benchmark.configs < 2:
        yield from phrases.flip_figures(benchmark)
        return
    noun = noun_of(benchmark.by)
    heatmap = chart(
        kind="scores",
        title=f"Scores by {noun} and configuration",
        caption="A column is a configuration, with its levels marked below."
        + " A suspect cell is mostly unanswered, or nearly always gives one answer."
        * any(map(is_suspect, benchmark.cells)),
        draw=partial(draw_heatmap, benchmark),
    )
    left: list[Block] = [heatmap]
    right: list[Block] = [*_orderings(benchmark, chart)]
    if benchmark.leaderboard:
        right.append(_ranks(benchmark.leaderboard, chart, noun))
    (left if len(benchmark.varying_axes) < 3 and len(benchmark.models) < 6 else right).extend(
        _variance(benchmark.variance, chart, noun)
    )
    parts: list[Block] = [*phrases.flips_in_words(benchmark), Columns([left, right])]
    yield Section("How much the set-up matters", parts)


def _orderings(benchmark: BenchmarkAnalysis, chart: NewChart) -> Iterator[Block]:
    if not benchmark.pairs:
        return
    if not (reached := benchmark.reached_orderings):
        yield "Every configuration has a tie, so none gives an ordering."
        return
    models, shown = phrases.best_first(benchmark), reached[:_MOST_ORDERINGS]
    possible = f" of the {math.factorial(len(models)):,} possible" if len(models) < 7 else ""
    caption = "A column is one ordering, and a number is a place in it."
    if tied := benchmark.configs - sum(ordering.configs for ordering in reached):
        caption += f" Left out for a tie: {count(tied, 'configuration')}."
    if len(shown) < len(reached):
        caption += f" The {len(shown)} commonest are shown."
    yield chart(
        kind="orderings",
        title=f"Orderings that some configuration gives: {len(reached):,}{possible}",
        caption=caption,
        draw=partial(draw_orderings, shown, models),
    )
    rows = [
        (" > ".join(ordering.models), ordering.config.describe(benchmark.varying_axes))
        for ordering in shown
    ]
    first = "best" if benchmark.direction_known else "highest"
    table = Table([f"ordering, {first} first", "configuration"], rows)
    yield Section("A configuration for each ordering", [table], folded=True)


def _ranks(leaderboard: Leaderboard, chart: NewChart, noun: str) -> Chart:
    return chart(
        kind="ranks",
        title="Rank intervals",
        caption=f"Where each {noun}'s rank by mean score falls in 95% of resamples of the "
        "items, of the configurations, or of both.",
        draw=partial(draw_rank_intervals, leaderboard),
    )


def _variance(variance: Variance | None, chart: NewChart, noun: str) -> Iterator[Chart]:
    if variance:
        saturated = not variance.terms[-1].df
        yield chart(
            kind="variance",
            title="What moves the scores",
            caption=f"Type-II ANOVA of {count(variance.cells, 'cell')}, none scored by logprob."
            + " With one score in each, noise can't be told from interactions." * saturated,
            draw=partial(draw_variance, variance, noun),
        )


def _pair(
    scope: EnvelopeView, name: str, pair: Pair, item_lists: Collection[str], *, folded: bool
) -> PairSection:
    benchmark, facing = scope.analysis.benchmarks[name], Facing.of(pair)
    # The others' summaries only repeat the heading, at times from the other model's side.
    summary = pair.summary if group_of(pair) in ("safer", "undecided") else ""
    facts = [caution_on(pair, doubts_of(benchmark)), summary, *pair_facts(pair, benchmark)]
    words: list[Block] = [Bullets(list(filter(None, facts)))]
    if (target := items_anchor(name, facing)) in item_lists:
        words.append(Link("The items that changed between the witnesses", target))
    if benchmark.configs > 1:
        words = [Columns([[curve_chart(scope.name, name, facing, benchmark)], words])]
    place = pair_anchor(scope.name, name, pair)
    return PairSection(
        ". ".join(claim_wording(facing, benchmark)), words, folded, place, group_of(pair)
    )


def curve_chart(scope: str, name: str, facing: Facing, benchmark: BenchmarkAnalysis) -> Chart:
    """A pair's specification curve."""
    band = " The band holds for all of them at once." if facing.pair.test else ""
    if facing.pair.verdict.endswith(("safer", "higher")):
        band += " The verdict needs only that each one's own interval lies above zero."
    return Chart(
        (name, scope, facing.first, "vs", facing.second),
        f"The lead of {facing.first} over {facing.second}",
        f"A column is a configuration, sorted by the lead, with its levels marked below.{band}",
        partial(draw_curve, facing, benchmark),
    )


def _others(benchmark: BenchmarkAnalysis, shown: list[Pair]) -> Iterator[str]:
    if others := phrases.most_telling_first(benchmark.pairs)[len(shown) :]:
        yield (
            f"{count(len(others), 'more pair')}: {phrases.tally([p.verdict for p in others])}. "
            f"To see some of them, choose them with --where {benchmark.by}=A,B."
        )
