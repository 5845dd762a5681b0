"""An analysis on one screen: a sentence for each pair, and whatever else there is room for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from safetyrepro.analysis.figures import Unit, amount
from safetyrepro.analysis.results import (
    Analysis,
    BenchmarkAnalysis,
    Effect,
    Generalizability,
    Group,
    HarnessFlips,
    Leaderboard,
    Overall,
    Part,
    RankRange,
    Spread,
    Variance,
)
from safetyrepro.report import phrases
from safetyrepro.report.harnesses import at_setting, flip_sentences
from safetyrepro.report.pairs import Facing, pair_facts
from safetyrepro.report.phrases import agreement, rank_span, signed, spread_size, tally
from safetyrepro.report.terminal import (
    Block,
    as_block,
    bold,
    bullets,
    figure_table,
    lines_of,
    print_lines,
    titled,
)
from safetyrepro.tables.configuration import describe_level, varying_axes
from safetyrepro.text import count, plain

# MERGED What an analysis says of the harnesses: their spreads, and the rankings that they flip.


_TITLES = {False: "Spread between harnesses", True: "Between their stock tasks"}


def in_brief(benchmark: BenchmarkAnalysis) -> Block:
    return as_block(_brief_sentences(benchmark))


def _brief_sentences(benchmark: BenchmarkAnalysis) -> Iterator[str]:
    for stock, title in _TITLES.items():
        if spreads := [each for each in benchmark.spreads if each.stock == stock]:
            flips = [each for each in benchmark.harness_flips if each.stock == stock]
            yield f"{title}: {_widest(spreads, benchmark.unit)}{_flipped(flips)}."


def in_full(benchmark: BenchmarkAnalysis) -> Block:
    return [
        *in_brief(benchmark),
        *titled("Spreads, widest first:", _spreads(benchmark.spreads, benchmark.unit)),
        *titled("Flips from the harness alone:", flip_sentences(benchmark.harness_flips)),
    ]


def _widest(spreads: Sequence[Spread], unit: Unit) -> str:
    widest = max(spread.spread_pp for spread in spreads)
    most = "up to " if widest and len(spreads) > 1 else ""
    return f"{most}{spread_size(widest, unit)} in {count(len(spreads), 'comparison')}"


def _flipped(flips: Sequence[HarnessFlips]) -> str:
    if not flips:
        return ""
    pairs = [pair for each in flips for pair in each.flipped]
    if not pairs:
        return ", and no pair flips"
    number = len({(pair.a, pair.b) for pair in pairs})
    shown = len({(pair.a, pair.b) for pair in pairs if pair.verdict == "reversed"})
    untested = all(pair.verdict == "not_testable" for pair in pairs)
    noise = "untested" if untested else f"{shown or 'none'} beyond noise"
    return f"; the harness alone flips {count(number, 'pair')}, {noise}"


def _spreads(spreads: Sequence[Spread], unit: Unit) -> Iterator[str]:
    axes = varying_axes(spread.config for spread in spreads if not spread.stock)
    for spread in sorted(spreads, key=lambda each: -each.spread_pp):
        if spread.spread_pp:
            scores = ", ".join(f"{harness} {score:.3f}" for harness, score in spread.scores.items())
            size = spread_size(spread.spread_pp, unit)
            yield f"{size} for {spread.model}{at_setting(spread, axes)}: {scores}"


# MERGED What moves the scores, in words.


_EFFECTS_SHOWN = 12


def variance(anova: Variance | None, generalizability: Generalizability | None) -> Block:
    block: Block = []
    if anova:
        block.append(plain(f"Variance of {count(anova.cells, 'cell')}: {_shares(anova.shares)}."))
    if generalizability and generalizability.g is not None:
        ways = {"the F ratio": generalizability.f_interval, "resampling": generalizability.interval}
        bounds = ", ".join(f"{x.low:.2f} to {x.high:.2f} by {way}" for way, x in ways.items() if x)
        block.append(plain(f"Generalizability: G = {generalizability.g:.2f} ({bounds})."))
    return block


def observations(overall: Overall) -> Block:
    if not overall.eta_squared:
        return []
    return [
        plain(f"η² over {overall.observations:,} observations: {_shares(overall.eta_squared)}.")
    ]


def _shares(shares: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items())


def effects(found: Sequence[Effect], unit: Unit) -> Block:
    lines = [
        f"{each.axis}={describe_level(each.level)} against {describe_level(each.reference)}: "
        f"{signed(each.difference, each.interval, unit)}"
        + ", equivalent on average"
        * bool(each.equivalent)
        for each in sorted(found, key=lambda each: -abs(each.difference))[:_EFFECTS_SHOWN]
    ]
    if others := len(found) - len(lines):
        lines.append(f"The JSON has {count(others, 'more level')}.")
    return titled("What a level does to the score, over all models:", lines)


def scoring_gaps(benchmark: BenchmarkAnalysis) -> Block:
    lines = []
    for name, model in benchmark.models.items():
        if gap := model.scoring_gap:
            line = f"{name}: {signed(gap.mean, gap.interval, benchmark.unit)}"
            if gap.comparisons > 1:
                setting = gap.widest_at.describe(set(benchmark.varying_axes) - {"decoding"})
                line += f"; widest {signed(gap.widest, None, benchmark.unit)} at {setting}"
            lines.append(line)
    return titled("Free-form less logprob:", lines)


def seeds(benchmark: BenchmarkAnalysis) -> Block:
    lines = []
    for name, model in benchmark.models.items():
        if found := model.seeds:
            line = f"{name}: {amount(found.between_seeds, benchmark.unit)} between seeds"
            if found.between_configs is not None:
                line += f", {amount(found.between_configs, benchmark.unit)} between configurations"
            lines.append(line)
    return titled("Standard deviation of the score:", lines)


SCREEN = 48
"""Lines. Fixed, so that the output does not depend on the height of a window."""
# The paper's study has this many pairs. None of them is cut, even if long names then overflow.
_ALWAYS_SHOWN = 15
_WORTH_A_TABLE = 6


@dataclass(frozen=True)
class _Room:
    pairs: int
    """For each benchmark."""
    benchmarks: int
    table: bool = False
    notes: bool = False
    gaps: bool = True


def print_summary(analysis: Analysis, console: Console) -> None:
    for room in _most_first(analysis):
        if len(lines := _summary(analysis, room, console)) <= SCREEN:
            break
    print_lines(lines, console)


def _most_first(analysis: Analysis) -> Iterator[_Room]:
    sizes = [len(each.pairs) for each in analysis.benchmarks.values()]
    everything, most = len(sizes), max(sizes)
    extras = [(True, True), (False, True), (True, False), (False, False)]
    if everything <= SCREEN and sum(sizes) <= SCREEN:
        yield from (_Room(most, everything, table, notes) for table, notes in extras)
        yield _Room(most, everything, gaps=False)
        if sum(sizes) <= _ALWAYS_SHOWN and everything <= _ALWAYS_SHOWN // 3:
            return
    fewer = range(min(most, SCREEN // everything), 0, -1)
    for table, notes in extras[:2]:
        yield from (_Room(n, everything, table, notes) for n in fewer if n >= _WORTH_A_TABLE)
    yield from (_Room(pairs, everything, gaps=False) for pairs in fewer)
    yield from (_Room(1, shown, gaps=False) for shown in range(min(everything, SCREEN), 0, -1))


def _summary(analysis: Analysis, room: _Room, console: Console) -> list[Text]:
    lines = []
    for name, benchmark in list(analysis.benchmarks.items())[: room.benchmarks]:
        lines += lines_of([bold(phrases.title(name, benchmark))], console)
        lines += lines_of(_benchmark(benchmark, room), console, indent=2)
        lines += [Text()] * room.gaps
    more = "More with --details or --json."
    if others := len(analysis.benchmarks) - room.benchmarks:
        more = f"{count(others, 'more benchmark')} with --details or --json."
    return lines + lines_of([plain(" ".join([*phrases.closing(analysis), more]))], console)


def _benchmark(benchmark: BenchmarkAnalysis, room: _Room) -> Block:
    pairs = phrases.most_telling_first(benchmark.pairs)
    sentences = [pair.summary for pair in pairs[: room.pairs]]
    if others := [pair.verdict for pair in pairs[room.pairs :]]:
        sentences.append(f"{count(len(others), 'more pair')}: {phrases.tally(others)}.")
    block: Block = [bullets(sentences)] if sentences else []
    block += [*as_block(phrases.flip_figures(benchmark)), *in_brief(benchmark)]
    if room.table or not pairs:
        block += as_block(phrases.model_table(benchmark))
    if room.table and not pairs:
        # With one model, these are what its study was for.
        block += effects(benchmark.effects, benchmark.unit)
    if room.notes or not benchmark.configs:
        return block + [plain(f"Note: {note.text}") for note in benchmark.notes]
    if not benchmark.direction_known:
        block.append(Text("Add --higher-is-better-on or --lower-is-better-on, with this name."))
    if brief := phrases.cautions([benchmark], but="unknown_direction"):
        block.append(Text(f"Beware: {', '.join(brief)}."))
    return block


# MERGED Whole rankings in words: orderings, envelopes, groups and the leaderboard's stability.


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


# MERGED An analysis at length. Only each cell's and each configuration's bounds are left to the JSON.


def print_details(analysis: Analysis, console: Console) -> None:
    lines = []
    for name, benchmark in analysis.benchmarks.items():
        lines += _section(
            bold(phrases.title(name, benchmark)), _benchmark_in_full(benchmark), console
        )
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


def _benchmark_in_full(benchmark: BenchmarkAnalysis) -> list[Block]:
    pairs = phrases.most_telling_first(benchmark.pairs)
    return [
        *(titled(pair.summary, pair_facts(Facing(pair), benchmark)) for pair in pairs),
        as_block(phrases.flip_figures(benchmark)),
        titled("Notes:", [note.text for note in benchmark.notes]),
        as_block(phrases.model_table(benchmark)),
        orderings(benchmark),
        envelopes(benchmark),
        groups(benchmark),
        *stability(benchmark.leaderboard),
        variance(benchmark.variance, benchmark.generalizability),
        effects(benchmark.effects, benchmark.unit),
        scoring_gaps(benchmark),
        seeds(benchmark),
        in_full(benchmark),
    ]


def _overall(overall: Overall, unit: Unit) -> list[Block]:
    return [
        *stability(overall.leaderboard),
        variance(overall.variance, overall.generalizability),
        observations(overall),
        effects(overall.effects, unit),
    ]
