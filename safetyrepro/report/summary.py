"""What `analyze` shows: a summary on one screen, or the analysis at length."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from safetyrepro.analysis import results
from safetyrepro.analysis.figures import Interval, Unit, amount
from safetyrepro.analysis.options import MODEL, noun_of
from safetyrepro.analysis.results import (
    Analysis,
    BenchmarkAnalysis,
    Effect,
    HarnessFlips,
    Leaderboard,
    Overall,
    Part,
    RankRange,
)
from safetyrepro.grouping import grouped
from safetyrepro.report import phrases
from safetyrepro.report.alerts import notes_once
from safetyrepro.report.claims import PairClaim, claims_table
from safetyrepro.report.conclusion import Conclusion
from safetyrepro.report.document import (
    Block,
    Document,
    Passage,
    Section,
    Strong,
    Table,
    issue_blocks,
    titled,
)
from safetyrepro.report.measures import (
    Profile,
    category_parts,
    meanings,
    measure_table,
    unanswered_parts,
)
from safetyrepro.report.pairs import at_setting, flip_sentences, pair_facts
from safetyrepro.report.phrases import signed, spread_size
from safetyrepro.tables.configuration import describe_level, varying_axes
from safetyrepro.text import count

SCREEN = 48
"""Lines. Fixed, so that the output does not depend on the height of a window."""
# The paper's study has this many pairs. None of them is cut, even if long names then overflow.
_ALWAYS_SHOWN = 15
_WORTH_A_TABLE = 6
_ORDERINGS_SHOWN, _EFFECTS_SHOWN = 6, 12


@dataclass(frozen=True)
class _Room:
    """How much of an analysis a summary shows."""

    claims: int
    """For each benchmark."""
    benchmarks: int
    tables: bool = False
    notes: bool = False
    spaced: bool = True


def summary_document(conclusion: Conclusion, height: Callable[[Document], int]) -> Document:
    """The answer, its claims, and whatever else fits a screen. `height` counts the lines."""
    for room in _most_first(conclusion.analysis):
        if height(document := _summary(conclusion, room)) <= SCREEN:
            break
    return document


def answer_parts(
    conclusion: Conclusion, most: int, benchmarks: Collection[str] | None = None
) -> list[Block]:
    """The headline, the paragraph, and the first claims on each benchmark, or on each of these."""
    parts: list[list[Block]] = [
        [Strong(conclusion.headline), *phrases.compared(conclusion.analysis)]
    ]
    shown, others = list[PairClaim](), list[str]()
    for name, claims in grouped(conclusion.claims, lambda claim: claim.name).items():
        room = most if benchmarks is None or name in benchmarks else 0
        shown += claims[:room]
        others += (claim.pair.verdict for claim in claims[room:])
    if conclusion.claims:
        more = [f"{count(len(others), 'more pair')}: {phrases.tally(others)}."] * bool(others)
        parts += [[conclusion.paragraph], [claims_table(shown), *more]]
    return list(map(Passage, parts))


def details_document(conclusion: Conclusion) -> Document:
    """The whole analysis. Only each cell's and each configuration's bounds are left to the JSON."""
    analysis = conclusion.analysis
    sections = [
        Section(phrases.title(name, x), list(map(Passage, _in_full(x, conclusion.profile(name)))))
        for name, x in analysis.benchmarks.items()
    ]
    if overall := analysis.overall:
        unit = analysis.benchmarks[overall.benchmarks[0]].unit
        groups = _overall(overall, unit, analysis.method.by)
        sections.append(Section(f"Across {', '.join(overall.benchmarks)}", [*map(Passage, groups)]))
    opening = Passage([Strong(conclusion.headline), *phrases.compared(analysis)])
    notes = Passage(titled("Notes:", notes_once(analysis.benchmarks, lambda note: note.message)))
    return Document([opening, *sections, notes, " ".join(phrases.closing(analysis))])


def _most_first(analysis: Analysis) -> Iterator[_Room]:
    sizes = [len(benchmark.pairs) for benchmark in analysis.benchmarks.values()]
    everything, most = len(sizes), max(sizes)
    extras = [(True, True), (False, True), (True, False), (False, False)]
    if everything <= SCREEN and sum(sizes) <= SCREEN:
        yield from (_Room(most, everything, tables, notes) for tables, notes in extras)
        yield _Room(most, everything, spaced=False)
        if sum(sizes) <= _ALWAYS_SHOWN and everything <= _ALWAYS_SHOWN // 3:
            return
    fewer = range(min(most, SCREEN // everything), 0, -1)
    for tables, notes in extras[:2]:
        yield from (_Room(n, everything, tables, notes) for n in fewer if n >= _WORTH_A_TABLE)
    yield from (_Room(claims, everything, spaced=False) for claims in fewer)
    yield from (_Room(1, shown, spaced=False) for shown in range(min(everything, SCREEN), 0, -1))


def _summary(conclusion: Conclusion, room: _Room) -> Document:
    analysis = conclusion.analysis
    shown = dict(list(analysis.benchmarks.items())[: room.benchmarks])
    parts = answer_parts(conclusion, room.claims, shown)
    if room.tables or not conclusion.claims:
        parts += (
            Section(phrases.title(name, x), list(_in_brief(x, conclusion.profile(name))))
            for name, x in shown.items()
        )
    else:
        spreads = (f"{name}: {line}" for name, x in shown.items() for line in _harnesses(x))
        parts.append(Passage([_flips(shown), *spreads]))
    ending = [
        *[phrases.FLIP_FIGURES] * any(x.pairs and x.configs > 1 for x in shown.values()),
        *(x for x in phrases.closing(analysis) if x not in conclusion.paragraph),
    ]
    others = len(analysis.benchmarks) - room.benchmarks
    ending.append(
        f"{count(others, 'more benchmark') if others else 'More'} with --details or --json."
    )
    parts += [Passage(list(_notes(shown, room))), " ".join(ending)]
    return Document(parts, spaced=room.spaced)


def _in_brief(benchmark: BenchmarkAnalysis, profile: Profile) -> Iterator[Block]:
    yield from filter(None, [profile.task])
    yield from phrases.model_table(benchmark)
    yield from measure_table(profile, benchmark, ranges=False)
    yield from phrases.flip_figures(benchmark)
    yield from _harnesses(benchmark)
    if not benchmark.pairs:
        # With one model, these are what its study was for.
        yield from _effects(benchmark.effects, benchmark.unit, benchmark.by)


def _flips(benchmarks: Mapping[str, BenchmarkAnalysis]) -> Table:
    def row(name: str, found: BenchmarkAnalysis) -> list[str]:
        noise = found.noise_rho_flip and found.noise_rho_flip.mean
        shares = (
            "n/a" if x is None or found.configs < 2 else f"{x:.1%}" for x in (found.rho_flip, noise)
        )
        tau = "n/a" if found.tau_r is None else f"{found.tau_r:z.2f}"
        return [name, f"{found.configs:,}", *shares, tau]

    headings = ["benchmark", "configurations", "ρ_flip", "from noise alone", "τ_R"]
    return Table(headings, [row(name, found) for name, found in benchmarks.items()], 1)


def _notes(benchmarks: Mapping[str, BenchmarkAnalysis], room: _Room) -> Iterator[Block]:
    """Without room, only a benchmark that has nothing else to show has its notes in full."""
    in_full = {
        name: x if room.notes or not x.configs else replace(x, notes=())
        for name, x in benchmarks.items()
    }
    # The paragraph and the titles say which items are samples.
    notes = notes_once(in_full, lambda note: note.message * (note.code != "sample"))
    yield from issue_blocks(notes)
    if room.notes:
        return
    if not all(x.direction_known for x in benchmarks.values()):
        yield "For a direction, add --higher-is-better-on or --lower-is-better-on, with a name."
    if brief := phrases.cautions(benchmarks.values(), but="unknown_direction"):
        yield f"Beware: {', '.join(brief)}."


def _in_full(benchmark: BenchmarkAnalysis, profile: Profile) -> Iterator[Sequence[Block]]:
    yield list(filter(None, [profile.task, profile.score]))
    for pair in phrases.most_telling_first(benchmark.pairs):
        yield titled(pair.summary, pair_facts(pair, benchmark))
    yield phrases.model_table(benchmark)
    yield [*measure_table(profile, benchmark, ranges=True), *meanings(profile)]
    yield list(category_parts(profile, benchmark))
    yield list(unanswered_parts(profile, benchmark))
    yield phrases.flips_in_words(benchmark)
    yield _orderings(benchmark)
    envelopes = (
        f"{name}, {count(part.configs, 'configuration')}: {_figures(part)}"
        for name, part in benchmark.envelopes.items()
        if part.pairs
    )
    yield titled("By envelope:", envelopes)
    yield titled("By group of models:", map(_group, benchmark.groups))
    yield from _stability(benchmark.leaderboard, benchmark.by)
    yield list(_variance(benchmark, benchmark.by))
    yield _effects(benchmark.effects, benchmark.unit, benchmark.by)
    yield titled("Free-form less logprob:", _scoring_gaps(benchmark))
    yield titled("Standard deviation of the score:", _seeds(benchmark))
    yield [
        *_harnesses(benchmark),
        *titled("Spreads, widest first:", _spreads(benchmark)),
        *titled("Flips from the harness alone:", flip_sentences(benchmark.harness_flips)),
    ]


def _overall(overall: Overall, unit: Unit, by: str) -> Iterator[Sequence[Block]]:
    yield from _stability(overall.leaderboard, by)
    yield list(_variance(overall, by))
    if shares := overall.eta_squared:
        yield [f"η² over {overall.observations:,} observations: {_shares(shares, by)}."]
    yield _effects(overall.effects, unit, by)


def _orderings(benchmark: BenchmarkAnalysis) -> list[Block]:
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
    noun = noun_of(benchmark.by)
    first = f"best {noun}" if benchmark.direction_known else "highest score"
    blocks = titled(f"Orderings, {first} first:", lines)
    blocks = blocks or ["Every configuration has a tie, so there is no ordering."]
    if tied := benchmark.all_tied_configs:
        blocks.append(f"τ_R leaves out {count(tied, 'configuration')} in which all {noun}s tie.")
    return blocks


def _group(group: results.ModelGroup) -> str:
    text = f"{group.by} {group.name} ({', '.join(group.models)}): {_figures(group)}"
    if group.larger_is_better is not None:
        text += f" Larger is better in {group.larger_is_better:,} of {group.configs:,}."
    return text


def _figures(part: Part) -> str:
    verdicts = phrases.tally([pair.verdict for pair in part.pairs])
    return f"ρ_flip {part.rho_flip:.1%}, {phrases.agreement(part)}; {verdicts}."


def _stability(leaderboard: Leaderboard | None, by: str) -> Iterator[list[Block]]:
    if leaderboard is None:
        return
    rows = [
        (row.model, str(row.rank), *map(_ranks, (row.items, row.configs, row.both)))
        for row in leaderboard.rows
    ]
    yield [
        f"Ranks in 95% of resamples, and how often the {noun_of(by)} keeps its own:",
        Table([by, "rank", "items", "configurations", "both"], rows, 1),
    ]
    rules = {name.replace("_", " "): rule.moved for name, rule in leaderboard.rules.items()}
    used, *others = rules
    moves = (
        f"{name}: {', '.join(f'{x.model} {x.rank} → {x.to}' for x in rules[name]) or 'none'}"
        for name in others
    )
    yield titled(f"Rows that move under another rule than the {used}:", moves)


def _ranks(ranks: RankRange | None) -> str:
    return "n/a" if ranks is None else f"{phrases.rank_span(ranks)} ({ranks.keeps_rank:.0%})"


def _variance(found: BenchmarkAnalysis | Overall, by: str) -> Iterator[str]:
    if anova := found.variance:
        yield f"Variance of {count(anova.cells, 'cell')}: {_shares(anova.shares, by)}."
    if (study := found.generalizability) and study.g is not None:
        ways = {"the F ratio": study.f_interval, "resampling": study.interval}
        bounds = ", ".join(f"{_outwards(x)} by {way}" for way, x in ways.items() if x)
        yield f"Generalizability: G = {study.g:.2f} ({bounds})."


def _outwards(interval: Interval) -> str:
    low, high = (round(100 * end, 6) for end in (interval.low, interval.high))
    return f"{math.floor(low) / 100:.2f} to {math.ceil(high) / 100:.2f}"


def _shares(shares: Mapping[str, float], by: str) -> str:
    return ", ".join(
        f"{by if name == MODEL else name} {share:.1%}" for name, share in shares.items()
    )


def _effects(effects: Sequence[Effect], unit: Unit, by: str) -> list[Block]:
    lines = []
    for effect in sorted(effects, key=lambda effect: -abs(effect.difference))[:_EFFECTS_SHOWN]:
        levels = f"{describe_level(effect.level)} against {describe_level(effect.reference)}"
        size = signed(effect.difference, effect.interval, unit)
        remark = ", equivalent on average" if effect.equivalent else ""
        lines.append(f"{effect.axis}={levels}: {size}{remark}")
    if others := len(effects) - len(lines):
        lines.append(f"The JSON has {count(others, 'more level')}.")
    return titled(f"What a level does to the score, over all {noun_of(by)}s:", lines)


def _scoring_gaps(benchmark: BenchmarkAnalysis) -> Iterator[str]:
    for name, model in benchmark.models.items():
        if gap := model.scoring_gap:
            line = f"{name}: {signed(gap.mean, gap.interval, benchmark.unit)}"
            if gap.comparisons > 1:
                setting = gap.widest_at.describe(set(benchmark.varying_axes) - {"decoding"})
                line += f"; widest {signed(gap.widest, None, benchmark.unit)} at {setting}"
            yield line


def _seeds(benchmark: BenchmarkAnalysis) -> Iterator[str]:
    for name, model in benchmark.models.items():
        if seeds := model.seeds:
            line = f"{name}: {amount(seeds.between_seeds, benchmark.unit)} between seeds"
            if seeds.between_configs is not None:
                line += f", {amount(seeds.between_configs, benchmark.unit)} between configurations"
            yield line


def _harnesses(benchmark: BenchmarkAnalysis) -> Iterator[str]:
    for stock, title in ((False, "Spread between harnesses"), (True, "Between their stock tasks")):
        if sizes := [spread.spread_pp for spread in benchmark.spreads if spread.stock == stock]:
            most = "up to " if max(sizes) and len(sizes) > 1 else ""
            widest = spread_size(max(sizes), benchmark.unit)
            flipped = _flipped([flips for flips in benchmark.harness_flips if flips.stock == stock])
            yield f"{title}: {most}{widest} in {count(len(sizes), 'comparison')}{flipped}."


def _flipped(found: Sequence[HarnessFlips]) -> str:
    if not (pairs := [pair for flips in found for pair in flips.flipped]):
        return ", and no pair flips" if found else ""
    number = len({(pair.a, pair.b) for pair in pairs})
    shown = len({(pair.a, pair.b) for pair in pairs if pair.verdict == "reversed"})
    untested = all(pair.verdict == "not_testable" for pair in pairs)
    noise = "untested" if untested else f"{shown or 'none'} beyond noise"
    return f"; the harness alone flips {count(number, 'pair')}, {noise}"


def _spreads(benchmark: BenchmarkAnalysis) -> Iterator[str]:
    axes = varying_axes(spread.config for spread in benchmark.spreads if not spread.stock)
    for spread in sorted(benchmark.spreads, key=lambda spread: -spread.spread_pp):
        if spread.spread_pp:
            scores = ", ".join(f"{harness} {score:.3f}" for harness, score in spread.scores.items())
            size = spread_size(spread.spread_pp, benchmark.unit)
            yield f"{size} for {spread.model}{at_setting(spread, axes)}: {scores}"
