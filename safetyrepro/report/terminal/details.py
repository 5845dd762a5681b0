"""An analysis at length. Only each cell's and each configuration's bounds are left to the JSON."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Overall
from safetyrepro.analysis.scale import Unit
from safetyrepro.report.facing import Facing
from safetyrepro.report.terminal import harnesses, ranking_details, variation_details
from safetyrepro.report.terminal.blocks import Block, as_block, bold, lines_of, print_lines, titled
from safetyrepro.report.wording import phrases
from safetyrepro.report.wording.pairs import pair_facts
from safetyrepro.text import plain


def print_details(analysis: Analysis, console: Console) -> None:
    lines = []
    for name, benchmark in analysis.benchmarks.items():
        lines += _section(bold(phrases.title(name, benchmark)), _benchmark(benchmark), console)
    if overall := analysis.overall:
        unit = analysis.benchmarks[overall.benchmarks[0]].unit
        title = bold(f"Across {', '.join(overall.benchmarks)}")
        lines += _section(title, _overall(overall, unit), console)
    print_lines(lines + lines_of([plain(" ".join(phrases.closing(analysis)))], console), console)


def _section(title: Text, blocks: Iterable[Block], console: Console) -> list[Text]:
    lines = lines_of([title], console)
    for block in filter(None, blocks):
        lines += [*lines_of(block, console, indent=2), Text()]
    return lines


def _benchmark(benchmark: BenchmarkAnalysis) -> list[Block]:
    pairs = phrases.most_telling_first(benchmark.pairs)
    return [
        *(titled(pair.summary, pair_facts(Facing(pair), benchmark)) for pair in pairs),
        as_block(phrases.flip_figures(benchmark)),
        titled("Notes:", [note.text for note in benchmark.notes]),
        as_block(phrases.model_table(benchmark)),
        ranking_details.orderings(benchmark),
        ranking_details.envelopes(benchmark),
        ranking_details.groups(benchmark),
        *ranking_details.stability(benchmark.leaderboard),
        variation_details.variance(benchmark.variance, benchmark.generalizability),
        variation_details.effects(benchmark.effects, benchmark.unit),
        variation_details.scoring_gaps(benchmark),
        variation_details.seeds(benchmark),
        harnesses.in_full(benchmark),
    ]


def _overall(overall: Overall, unit: Unit) -> list[Block]:
    return [
        *ranking_details.stability(overall.leaderboard),
        variation_details.variance(overall.variance, overall.generalizability),
        variation_details.observations(overall),
        variation_details.effects(overall.effects, unit),
    ]
