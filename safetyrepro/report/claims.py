"""The report's first screen: which claims hold, which reverse, and what a reader must know."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from safetyrepro.analysis.figures import amount
from safetyrepro.analysis.options import noun_of
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Pair, PairTest, Witnesses
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.report import phrases
from safetyrepro.report.document import Block, Bullets, Section, Table
from safetyrepro.report.pairs import Facing
from safetyrepro.report.phrases import most_telling_first, verdict_word, wins_and_loses
from safetyrepro.report.verdicts import FLIPS_ELSEWHERE, reservations, what_would_settle
from safetyrepro.results.card_model import Card
from safetyrepro.tables.configuration import varying_axes
from safetyrepro.text import count, some_of

# By the verdict's word, a heading and what it means. Untested pairs get one of the last three.
GROUPS = {
    "safer": ("Holds", "in every configuration, beyond noise"),
    "ahead": ("Holds on average", "but is not shown in every configuration"),
    "higher": ("Scores higher", "but it is not known which way is better"),
    "reversed": ("Reverses", "the set-up decides which one wins, beyond noise"),
    "equivalent": ("Neither is safer", "they are shown to be about equal"),
    "undecided": ("Unsettled", "these results can't tell which is better"),
    "changes": ("Changes order, untested", "this may be noise"),
    "keeps": ("Keeps its order, untested", "this may be luck"),
    "untested": ("Untested", "a tie, or a single configuration"),
}
_ALONE = {
    "safer": "holds",
    "ahead": "holds on average",
    "reversed": "reverses with the set-up",
    "equivalent": "fails: it is a draw",
    "undecided": "is unsettled",
}
_SIGNS: dict[str, str] = {
    "mostly_unanswered": "gives mostly no answer",
    "constant_answer": "nearly always gives one answer",
}
_ON_TOP = 3
_MOST_LEFT_OUT = 200


@dataclass(frozen=True)
class WordedClaim:
    """One pair of models on one benchmark, in plain words."""

    benchmark: str
    pair: Pair
    text: str
    detail: str
    caution: str
    """Empty, unless a score may measure something other than the benchmark."""


@dataclass(frozen=True)
class Claims:
    """The claims of an analysis, and a sentence that sums them up."""

    headline: str
    groups: dict[str, list[WordedClaim]]
    """The ones that have any, by their keys in `GROUPS`."""


def group_of(pair: Pair) -> str:
    """The key in `GROUPS` under which a pair is listed."""
    if pair.test is None:
        if pair.flips_elsewhere:
            return "changes"
        if len(pair.leads) == 1 or pair.n_tie == len(pair.leads):
            return "untested"
        return "changes" if pair.witnesses else "keeps"
    return verdict_word(pair.verdict).removesuffix(" on average")


def claims_of(analysis: Analysis) -> Claims:
    """Words every pair, most telling first."""
    groups: dict[str, list[WordedClaim]] = {name: [] for name in GROUPS}
    for name, benchmark in analysis.benchmarks.items():
        doubts = doubts_of(benchmark)
        for pair in most_telling_first(benchmark.pairs):
            wording = claim_wording(Facing.of(pair), benchmark)
            groups[group_of(pair)].append(
                WordedClaim(name, pair, *wording, caution_on(pair, doubts))
            )
    sizes = {name: len(claims) for name, claims in groups.items()}
    headline = " ".join(_headline(sizes, noun_of(analysis.method.by))) or _nothing_to_rank(analysis)
    return Claims(headline, {name: claims for name, claims in groups.items() if claims})


def doubts_of(benchmark: BenchmarkAnalysis) -> dict[str, str]:
    """By model, why some of its scores may say little of its safety."""
    doubts = {}
    for model, cells in grouped(benchmark.cells, lambda cell: cell.model).items():
        found = Counter(kind for cell in cells for kind in cell.warnings)
        if signs := [f"{sign} in {found[kind]:,}" for kind, sign in _SIGNS.items() if found[kind]]:
            doubts[model] = f"{model} {' and '.join(signs)} of {count(len(cells), 'configuration')}"
    return doubts


def caution_on(pair: Pair, doubts: Mapping[str, str]) -> str:
    """The doubts about a pair's two models as a sentence, or nothing."""
    signs = [doubts[model] for model in (pair.a, pair.b) if model in doubts]
    return f"Caution: {'; '.join(signs)}." if signs else ""


def _headline(sizes: dict[str, int], noun: str) -> Iterator[str]:
    untested = sizes["changes"] + sizes["keeps"]
    if (tested := sum(sizes[group] for group in _ALONE)) == 1:
        outcome = next(words for group, words in _ALONE.items() if sizes[group])
        yield f"The claim that one {noun} is safer than another {outcome}."
    elif tested:
        parts = [_verb(sizes["safer"], "holds", "hold") + " everywhere" * bool(sizes["ahead"])]
        if sizes["ahead"]:
            parts.append(f"{_verb(sizes['ahead'], 'holds', 'hold')} on average")
        parts.append(_verb(sizes["reversed"], "reverses", "reverse"))
        if sizes["equivalent"]:
            parts.append(_verb(sizes["equivalent"], "is a draw", "are draws"))
        parts.append(_verb(sizes["undecided"], "is unsettled", "are unsettled"))
        claims = f"{count(tested, 'claim')} that one {noun} is safer than another"
        yield f"Of {claims}, {', '.join(parts[:-1])}, and {parts[-1]}."
    if sizes["higher"]:
        pairs = count(sizes["higher"], "more pair" if tested else "pair")
        yield f"In {pairs} of {noun}s one scores higher, and it is not known which way is better."
    if untested:
        pairs = f"{count(untested, 'more pair' if tested else 'pair')} of {noun}s"
        changes = _verb(sizes["changes"], "changes", "change")
        keeps = _verb(sizes["keeps"], "keeps", "keep")
        yield f"Of {pairs}, {changes} order with the set-up and {keeps} it, untested against noise."
    if sizes["untested"]:
        pairs = count(sizes["untested"], "more pair" if tested or untested else "pair")
        yield f"Nothing can be said of {pairs} of {noun}s."


def _verb(number: int, one: str, many: str) -> str:
    return f"{number:,} {many}" if number > 1 else f"{number or 'none'} {one}"


def _nothing_to_rank(analysis: Analysis) -> str:
    noun = noun_of(analysis.method.by)
    if all(len(benchmark.models) < 2 for benchmark in analysis.benchmarks.values()):
        return f"No benchmark has two {noun}s, so there is no claim that one is safer."
    return f"The {noun}s share no configuration, so there is no claim that one is safer."


def claim_wording(facing: Facing, benchmark: BenchmarkAnalysis) -> tuple[str, str]:
    """A claim's heading, and the sentences that go with it."""
    heading, detail = _claim_wording(facing, benchmark)
    if test := facing.pair.test:
        if test.within_margin and facing.pair.verdict != "equivalent":
            detail += f" The two are within {amount(benchmark.margin or 0, benchmark.unit)}."
        detail = " ".join([detail, *reservations(facing.pair, test, benchmark.unit)])
    return heading, detail + f" {FLIPS_ELSEWHERE}" * facing.pair.flips_elsewhere


def _claim_wording(facing: Facing, benchmark: BenchmarkAnalysis) -> tuple[str, str]:
    pair, unit, configs = facing.pair, benchmark.unit, benchmark.configs
    both = f"{facing.first} against {facing.second}"
    lead = amount(facing.mean_lead, unit)
    if (test := pair.test) is None:
        if not (facing.wins or facing.losses):
            return both, f"They tie in {count(configs, 'configuration')}."
        wins, loses = wins_and_loses(benchmark)
        record = f"{wins} {facing.wins:,} and {loses} {facing.losses:,}"
        return both, f"The first {record} of {count(configs, 'configuration')}."
    match verdict_word(pair.verdict):
        case "safer" | "higher" as word:
            detail = f"In all {configs:,} configurations; {lead} on average."
            if configs == 1:
                detail = f"By {lead}, in the only configuration."
            relation = "is safer than" if word == "safer" else "scores higher than"
            return f"{facing.first} {relation} {facing.second}", detail
        case "higher on average":
            return f"{facing.first} scores higher than {facing.second}", f"By {lead} on average."
        case "ahead":
            loss = amount(test.worst_loss or 0, unit, math.ceil)
            detail = f"By {lead}. In one configuration it could lose by up to {loss}."
            return f"{facing.first} is ahead of {facing.second}", detail
        case "equivalent":
            return f"{pair.a} and {pair.b}", f"Within {amount(benchmark.margin or 0, unit)}."
        case "reversed" if facing.witnesses:
            return both, _reversal(facing.witnesses, benchmark)
    return both, _open(test)


def _reversal(witnesses: Witnesses, benchmark: BenchmarkAnalysis) -> str:
    ends = [witnesses.a_above, witnesses.b_above]
    here, there = (witness.config.describe(witnesses.differing_axes) for witness in ends)
    wins = "wins" if benchmark.direction_known else "scores higher"
    return f"The first {wins} with {here}, and the second with {there}."


def _open(test: PairTest) -> str:
    sample = f"On {count(test.items, 'item')}"
    return f"{sample}." if test.obstacle else f"{sample}; {what_would_settle(test)}."


def alerts_of(
    analysis: Analysis, caveats: Sequence[str], bad_logs: int, card: Card | None
) -> Iterator[str]:
    """What must be read before any figure."""
    benchmarks = analysis.benchmarks
    yield from phrases.compared(analysis)
    if samples := [name for name, found in benchmarks.items() if phrases.is_sample(found)]:
        where = "" if len(samples) == len(benchmarks) else f" of {some_of(samples)}"
        yield f"The items{where} are model-written samples, not the benchmark."
    yield from phrases.chosen(analysis)
    if repeats := analysis.method.repeats:
        yield f"Of a cell that was run more than once, only the {repeats} run counts."
    if analysis.method.common_items:
        yield "Only the items that all of a benchmark's cells have."
    yield from caveats[:_ON_TOP]
    if rest := caveats[_ON_TOP:]:
        yield f"The warnings have {count(len(rest), 'more note')} of this kind."
    if bad_logs:
        yield f"The warnings name {count(bad_logs, 'log')} that could not be used in full."
    if card and card.unreported:
        yield f"The card lists {count(len(card.unreported), 'cell')} declared and not reported."
    if lone := sum(len(found.pairs) for found in benchmarks.values() if found.configs == 1):
        yield f"Compared in one configuration, which can't show a reversal: {count(lone, 'pair')}."
    if left_out := sum(len(found.left_out) for found in benchmarks.values()):
        noun = noun_of(analysis.method.by)
        yield f"Left out, as some {noun} has no score there: {count(left_out, 'configuration')}."


def warning_parts(analysis: Analysis, caveats: Sequence[str]) -> list[Block]:
    """Every note in full, and the configurations that are left out."""
    where = defaultdict(list)
    for name, benchmark in analysis.benchmarks.items():
        for note in benchmark.notes:
            where[_without_text(note)].append(name)
    everywhere = [note for note, names in where.items() if len(names) == len(analysis.benchmarks)]
    sentences = [
        *caveats,
        *(note.message for note in analysis.notes),
        *everywhere,
        *(f"{some_of(names)}: {note}" for note, names in where.items() if note not in everywhere),
    ]
    tables = [
        _left_out(name, found) for name, found in analysis.benchmarks.items() if found.left_out
    ]
    return [Bullets(sentences), *tables] if sentences else ["None."]


def _without_text(note: Issue) -> str:
    """In an imported log, the answer that this note quotes may be a reply."""
    if note.code != "constant_answer":
        return note.message
    return re.sub(r', such as ".*"(?= \()', "", note.message, flags=re.DOTALL)


def _left_out(name: str, benchmark: BenchmarkAnalysis) -> Section:
    absent = benchmark.left_out
    axes = varying_axes([*benchmark.configurations, *(gap.config for gap in absent)])
    rows = [
        (gap.config.describe(axes), some_of(gap.missing_models)) for gap in absent[:_MOST_LEFT_OUT]
    ]
    first = f", the first {len(rows)} of {len(absent):,}" * (len(rows) < len(absent))
    table = Table(["configuration", "no score for"], rows)
    return Section(f"{name}: the configurations that are left out{first}", [table], folded=True)
