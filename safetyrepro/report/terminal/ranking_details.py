"""Whole rankings in words: orderings, envelopes, groups and the leaderboard's stability."""

from rich.text import Text

from safetyrepro.analysis.results import BenchmarkAnalysis, Group, Leaderboard, Part, RankRange
from safetyrepro.report.terminal.blocks import Block, figure_table, titled
from safetyrepro.report.wording.phrases import agreement, rank_span, tally
from safetyrepro.text import count

_ORDERINGS_SHOWN = 6


def orderings(benchmark: BenchmarkAnalysis) -> Block:
    if not benchmark.pairs or benchmark.all_tied_configs == benchmark.configs:
        return []
    lines = []
    for ordering in benchmark.reached_orderings[:_ORDERINGS_SHOWN]:
        line = f"{' > '.join(ordering.models)} in {ordering.configs:,} of {benchmark.configs:,}"
        if example := ordering.config.describe(benchmark.varying_axes):
            line += f" ({'such as ' if ordering.configs > 1 else ''}{example})"
        lines.append(line)
    if others := benchmark.orderings - len(lines):
        lines.append(f"The JSON has {count(others, 'more ordering')}.")
    first = "best model" if benchmark.direction_known else "highest score"
    block = titled(f"Orderings, {first} first:", lines)
    block = block or [Text("Every configuration has a tie, so there is no ordering.")]
    if benchmark.all_tied_configs:
        tied = count(benchmark.all_tied_configs, "configuration")
        block.append(Text(f"τ_R leaves out {tied} in which all models tie."))
    return block


def envelopes(benchmark: BenchmarkAnalysis) -> Block:
    return titled(
        "By envelope:",
        (
            f"{name}, {count(part.configs, 'configuration')}: {_figures(part)}"
            for name, part in benchmark.envelopes.items()
            if part.pairs
        ),
    )


def groups(benchmark: BenchmarkAnalysis) -> Block:
    return titled("By group of models:", map(_group, benchmark.groups))


def _group(group: Group) -> str:
    text = f"{group.by} {group.name} ({', '.join(group.models)}): {_figures(group)}"
    if group.larger_is_better is not None:
        text += f" Larger is better in {group.larger_is_better:,} of {group.configs:,}."
    return text


def _figures(part: Part) -> str:
    verdicts = tally([pair.verdict for pair in part.pairs])
    return f"ρ_flip {part.rho_flip:.1%}, {agreement(part)}; {verdicts}."


def stability(leaderboard: Leaderboard | None) -> list[Block]:
    if leaderboard is None:
        return []
    rows = [
        (row.model, row.rank, *map(_ranks, (row.items, row.configs, row.both)))
        for row in leaderboard.rows
    ]
    table = figure_table(["model"], ["rank", "items", "configurations", "both"], rows)
    title = Text("Ranks in 95% of resamples, and how often the model keeps its own:")
    own, *others = leaderboard.rules
    moves = [
        f"{name.replace('_', ' ')}: "
        + (", ".join(f"{move.model} {move.rank} → {move.to}" for move in moved) or "none")
        for name in others
        for moved in [leaderboard.rules[name].moved]
    ]
    rules = f"Rows that move under another rule than the {own.replace('_', ' ')}:"
    return [[title, table], titled(rules, moves)]


def _ranks(ranks: RankRange | None) -> str:
    return "n/a" if ranks is None else f"{rank_span(ranks)} ({ranks.keeps_rank:.0%})"
