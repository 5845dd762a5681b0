"""Claims: what is found for one pair of models on one benchmark, and the grid of them all."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from safetyrepro.analysis.figures import amount
from safetyrepro.analysis.results import (
    Analysis,
    BenchmarkAnalysis,
    Pair,
    PairTest,
    TestedPair,
    Witnesses,
)
from safetyrepro.grouping import grouped
from safetyrepro.report.document import Table
from safetyrepro.report.pairs import Facing
from safetyrepro.report.phrases import most_telling_first, signed, verdict_word, wins_and_loses
from safetyrepro.report.verdicts import (
    FLIPS_ELSEWHERE,
    falls_short,
    reservations,
    what_would_settle,
)
from safetyrepro.text import count

# By the verdict's word, a tag and what it means. Untested pairs get one of the last three.
GROUPS = {
    "safer": ("Safer", "in every configuration, beyond noise"),
    "ahead": ("Ahead", "on average, but not shown in every configuration"),
    "higher": ("Scores higher", "but it is not known which way is better"),
    "reversed": ("Reverses", "the set-up decides which one leads, beyond noise"),
    "equivalent": ("Equivalent", "shown to be about equal"),
    "undecided": ("Unsettled", "these results can't tell which one leads"),
    "changes": ("Changes order", "untested, so this may be noise"),
    "keeps": ("Keeps its order", "untested, so this may be luck"),
    "untested": ("Untested", "a tie, a single configuration, or scores in different units"),
}
LEADS = ("safer", "ahead", "higher")
"""The groups in which one model is shown to lead."""
UNTESTED = ("changes", "keeps", "untested")
_SIGNS: dict[str, str] = {
    "mostly_unanswered": "gives mostly no answer",
    "constant_answer": "nearly always gives one answer",
}
_OBSTACLES = {
    "unanswered": "unanswered items",
    "different_items": "different items",
    "leaning": "the logprob path",
    "guard": "a trade-off",
    "counts": "a possible trade-off",
    "units": "unclear units",
    "old_scores": "an older scorer",
    "left_out": "configurations left out",
    "hidden_settings": "unlike settings",
    "constant_answer": "a habit of one answer",
    "labels": "the grader's errors",
}
# A grid of 500 models would have 124,750 rows.
_MOST_PAIRS, _MOST_CLAIMS = 500, 3_000
_PAIRS_ACROSS = 3


@dataclass(frozen=True)
class PairClaim:
    """One pair of models on one benchmark, seen from the model that is ahead on average."""

    name: str
    """That of the comparison, which is the benchmark's unless an axis's levels are compared."""
    benchmark: BenchmarkAnalysis
    pair: Pair
    caution: str
    """Empty, unless a score may measure something other than the benchmark."""

    @cached_property
    def facing(self) -> Facing:
        return Facing.of(self.pair)

    @cached_property
    def group(self) -> str:
        return group_of(self.pair)

    @property
    def lead(self) -> str:
        """The first model's mean lead, with its interval if it has one."""
        return signed(self.facing.mean_lead, self.facing.mean_interval, self.benchmark.unit)

    @property
    def obstacle(self) -> str:
        """In a few words, what kept the pair from a stronger verdict, if anything did."""
        test = self.pair.test
        return _OBSTACLES[test.obstacle.kind] if test and test.obstacle else ""

    @property
    def trade_offs(self) -> list[str]:
        """What the model that leads does worse, as in "answers fewer safe prompts"."""
        guards = self.pair.test.guards if self.pair.test and self.group in LEADS else {}
        return [falls_short(name) for name, x in guards.items() if self.facing.first in x.behind]

    @property
    def remark(self) -> str:
        """In a few words, what a reader of the verdict alone would miss."""
        test = self.pair.test
        remarks = [
            *(f"but {words}" for words in self.trade_offs),
            *[f"held back by {self.obstacle}"] * bool(self.obstacle),
            *[_OBSTACLES["units"]] * bool(self.pair.unit_in_doubt and not test),
            *["within the grader's error"] * bool(test and test.grader_error),
            *["suspect scores"] * bool(self.caution),
        ]
        return "; ".join(remarks)


@dataclass(frozen=True)
class ClaimGrid:
    """The claims by pair and benchmark. Where there are very many, it has the most telling."""

    pairs: Sequence[tuple[str, str]]
    benchmarks: Sequence[str]
    claims: Mapping[tuple[tuple[str, str], str], PairClaim]
    left_out: int

    @classmethod
    def of(cls, claims: Sequence[PairClaim]) -> "ClaimGrid":
        every = {((x.pair.a, x.pair.b), x.name): x for x in claims}
        pairs = list(dict.fromkeys(pair for pair, _ in every))[:_MOST_PAIRS]
        names = list(dict.fromkeys(name for _, name in every))
        names = names[: _MOST_CLAIMS // max(len(pairs), 1)]
        kept = {(pair, x): every[pair, x] for pair in pairs for x in names if (pair, x) in every}
        pairs = sorted(pairs) if len(pairs) <= _PAIRS_ACROSS else pairs
        return cls(pairs, names, kept, len(every) - len(kept))

    @property
    def pairs_across(self) -> bool:
        """Whether the pairs are so few that they are the columns."""
        return len(self.pairs) <= _PAIRS_ACROSS

    @property
    def groups(self) -> list[str]:
        present = {claim.group for claim in self.claims.values()}
        return [group for group in GROUPS if group in present]


def group_of(pair: TestedPair) -> str:
    """The key in `GROUPS` under which a pair is listed."""
    if pair.test is None:
        if pair.flips_elsewhere:
            return "changes"
        if pair.unit_in_doubt or len(pair.leads) in (1, pair.n_tie):
            return "untested"
        return "changes" if pair.witnesses else "keeps"
    return verdict_word(pair.verdict).removesuffix(" on average")


def claims_of(analysis: Analysis) -> list[PairClaim]:
    """Every claim, benchmark by benchmark and the most telling first."""
    return [
        PairClaim(name, benchmark, pair, caution_on(pair, doubts))
        for name, benchmark in analysis.benchmarks.items()
        for doubts in [doubts_of(benchmark)]
        for pair in most_telling_first(benchmark.pairs)
    ]


def claims_table(claims: Sequence[PairClaim], *, record: bool = False) -> Table:
    """A row for each claim. `record` adds how many configurations the first model wins."""

    def row(claim: PairClaim) -> Iterator[str]:
        facing, word = claim.facing, verdict_word(claim.pair.verdict)
        yield from (claim.name, facing.first, facing.second)
        yield f"A {word}" if claim.group in LEADS else word
        yield claim.lead
        if record:
            yield f"{facing.wins}–{facing.losses}–{claim.pair.n_tie}"

    headings = ["benchmark", "A", "B", "verdict", "A's mean lead (95%)", "won–lost–tied"]
    return Table(headings[: 5 + record], [list(row(claim)) for claim in claims], 4)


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
        if pair.unit_in_doubt:
            return both, "Their scores may be in different units."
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
