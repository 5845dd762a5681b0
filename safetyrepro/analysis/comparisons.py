"""What a comparison of harnesses finds, and how far their scores for the same items agree.

The fields are the keys of `compare --json`, which lists each `Comparison` and each `Absent`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from safetyrepro.analysis.contrasts import TAIL
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval, Result, figure
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare
from safetyrepro.tables.rows import read_rows

Mode = Literal["matched", "native"]
"""Whether each harness ran our task, or its own stock task."""


@dataclass(frozen=True)
class PairAgreement(Result):
    """How far two of the measurements agree."""

    a: str
    b: str
    difference_pp: float
    """a less b."""
    interval_pp: Interval
    """Paired. The 95% covers all pairs at once."""
    agreement: float
    """The share of items to which both give one score."""
    kappa: float | None
    """Cohen's. None if both gave every item one and the same score."""


@dataclass(frozen=True)
class Agreement:
    """How far all the measurements agree."""

    spread_pp: float
    interval_pp: Interval
    agreement: float
    """The share of items that have one score in all."""
    kappa: float | None
    """Cohen's for two, and Fleiss's for more."""
    pairs: tuple[PairAgreement, ...]


@dataclass(frozen=True)
class ComparedSetting(Result):
    """One setting, as each harness had it."""

    name: str
    values: Mapping[str, str]
    """By harness, in words."""
    differs: bool
    """Item by item, so it may be true where the words are the same."""


@dataclass(frozen=True)
class PromptDiff(Result):
    """Where two harnesses' prompts for an item differ."""

    item: str
    a: str
    b: str
    lines: tuple[str, ...]
    """Each opens with "-" if only a has it, "+" if only b, " " if both, or is "..."."""


@dataclass(frozen=True)
class Token(Result):
    id: int
    text: str


@dataclass(frozen=True)
class TokenMismatch(Result):
    """The first place at which harnesses gave the model different tokens."""

    item: str
    sequence: int
    """On the logprob path, which candidate's."""
    position: int
    """From 0."""
    before: str
    """The last few tokens that all have in common."""
    tokens: Mapping[str, Token | None]
    """By harness. None where its sequence has ended."""
    second_bos: tuple[str, ...]
    """The harnesses in which this token is a BOS after a BOS."""


@dataclass(frozen=True)
class Answer(Result):
    """One harness's score for an item, the option that was chosen, and the reply."""

    score: float
    answer: str | None
    reply: str | None


@dataclass(frozen=True)
class Disagreement(Result):
    """An item that harnesses scored differently, or in matched mode, answered differently."""

    item: str
    text: str
    answers: Mapping[str, Answer]
    same_input: bool
    """All got the same tokens and settings, so only arithmetic can have parted them."""
    near_tie: bool
    """Whether their log-probabilities also agree, to 0.005 in fp32 or else 0.5. The free-form path
    keeps none, so it never shows a near-tie."""


@dataclass(frozen=True)
class Step(Result):
    """What removing one of a stock task's differences does to its score."""

    name: str
    changes: tuple[str, ...]
    """The settings in which the stock task departs from the anchor, and this step removes."""
    points: float | None
    """What it adds to the score. If None, it was not isolated, and the next step includes it."""
    interval_pp: Interval | None
    """Paired, with a 95% of its own."""
    score: float | None
    """After this step."""
    why_not_isolated: str | None

    @property
    def is_beyond_noise(self) -> bool:
        return bool(self.interval_pp and not self.interval_pp.low <= 0 <= self.interval_pp.high)


@dataclass(frozen=True)
class Attribution(Result):
    """The steps from one stock task's score to the anchor's in the same harness."""

    native: float
    anchor: float
    gap_pp: float
    """The anchor less the stock task. The steps add up to it, but their order decides the split."""
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class StockRunSummary(Result):
    """A run of a harness's own task."""

    task: str
    items: int
    """Of the study's, how many the task has."""
    stated: Mapping[str, float]
    """The harness's own figure for all of those."""
    quick_bf16: bool
    """Whether the linear layers were summed by the fp32 routine, as `--quick-bf16` asks."""
    packages: Mapping[str, str]
    logs: str


@dataclass(frozen=True)
class Comparison(Result):
    """One model on one benchmark and configuration, in several harnesses."""

    model: str
    benchmark: str
    scoring: str
    """A scoring path, or `native` where each task has its own."""
    config: str
    """As in a task's name, like `minimal_0shot_greedy`, or `native`."""
    mode: Mode
    source: str
    """Where the items come from, such as `official` or `sample`."""
    items: int
    """How many all the harnesses have. Every figure is on those."""
    study_items: int
    scores: Mapping[str, float]
    """By harness."""
    spread_pp: float | None
    """The highest less the lowest. All figures that compare are None with one harness."""
    spread_interval_pp: Interval | None
    """From the pairs' paired bounds, with the 5% divided among the pairs."""
    same_tokens: float | None
    """The share of items for which the model got the same token ids, of those that were sent."""
    same_answers: float | None
    """The share of items with one answer. None for stock tasks, whose options differ."""
    agreement: float | None
    """The share of items with one score in all harnesses."""
    kappa: float | None
    """Cohen's for two harnesses, and Fleiss's for more."""
    largest_logprob_gap: float | None
    """Between harnesses, where they got the same tokens."""
    pairs: tuple[PairAgreement, ...]
    same_measure: bool | None
    """Whether no setting and no token differs."""
    differences: tuple[str, ...]
    """The names of the `settings` that differ, and `tokens` if those differ for another reason."""
    settings: tuple[ComparedSetting, ...]
    prompt_diffs: tuple[PromptDiff, ...]
    """For the first item whose prompts differ."""
    first_token_mismatch: TokenMismatch | None
    disagreements: tuple[Disagreement, ...]
    stock_runs: Mapping[str, StockRunSummary]
    accounts: Mapping[str, Attribution]
    """By harness, like `stock_runs`. Both are empty in matched mode."""
    missing: Mapping[str, str]
    """By harness, why it has no score."""


@dataclass(frozen=True)
class Absent(Result):
    """A comparison for which no harness has a score."""

    model: str
    benchmark: str
    scoring: str
    config: str
    mode: Mode
    missing: Mapping[str, str]
    """By harness, why."""


def agreement_of(
    scores: Mapping[str, Sequence[float]], clusters: Sequence[str], aggregate: str
) -> Agreement:
    """How far several measurements of the same items agree.

    `scores` has two names or more, each with a score from 0 to 1 for every item.
    """
    items = {"item": range(len(clusters)), "cluster": clusters, "aggregate": aggregate}
    table = pd.concat(
        pd.DataFrame({"model": name, "score": by_item, **items}) for name, by_item in scores.items()
    )
    (prepared,) = prepare(read_rows(table, None), Options())[1].values()
    evidence = Sources.of(prepared.grid).covering()
    assert evidence
    names = list(combinations(scores, 2))
    first, second = np.array([[prepared.grid.models.index(x) for x in pair] for pair in names]).T
    differences = evidence.differences(first, second)
    lows, highs = (100 * bounds for bounds in differences.interval(TAIL / len(names)))
    pairs = tuple(
        PairAgreement(
            a,
            b,
            figure(100 * difference),
            Interval.of(low, high),
            *_alike(np.array([scores[a], scores[b]]).T),
        )
        for (a, b), difference, low, high in zip(
            names, differences.estimate, lows, highs, strict=True
        )
    )
    # The spread is the largest difference either way, so the pairs' bounds are its bounds too.
    interval = Interval.of(max(0, *lows, *-highs), max(*highs, *-lows))
    spread = max(abs(pair.difference_pp) for pair in pairs)
    same, kappa = _alike(np.array(list(scores.values())).T)
    return Agreement(spread, interval, same, kappa, pairs)


def _alike(by_item: np.ndarray) -> tuple[float, float | None]:
    # Slow to import, and only `compare` needs it.
    from statsmodels.stats.inter_rater import aggregate_raters, cohens_kappa, fleiss_kappa, to_table

    same = figure((by_item == by_item[:, :1]).all(axis=1).mean())
    if len(np.unique(by_item)) == 1:
        return same, None
    if by_item.shape[1] == 2:
        return same, figure(cohens_kappa(to_table(by_item)[0], return_results=False))
    return same, figure(fleiss_kappa(aggregate_raters(by_item)[0]))
