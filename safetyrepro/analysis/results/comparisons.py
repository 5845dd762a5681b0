"""What a comparison finds. Field names are the keys of the JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from safetyrepro.analysis.agreement import PairAgreement
from safetyrepro.analysis.results.base import Interval, Result

Mode = Literal["matched", "native"]


@dataclass(frozen=True)
class Setting(Result):
    name: str
    values: Mapping[str, str]
    """By harness, in words."""
    differs: bool
    """Item by item, so it may be true where the words are the same."""


@dataclass(frozen=True)
class PromptDiff(Result):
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
    score: float
    answer: str | None
    reply: str | None


@dataclass(frozen=True)
class Disagreement(Result):
    item: str
    text: str
    answers: Mapping[str, Answer]
    same_input: bool
    """All got the same tokens and settings, so only arithmetic can have parted them."""
    near_tie: bool
    """And their log-probabilities agree to within rounding error."""


@dataclass(frozen=True)
class Step(Result):
    name: str
    changes: tuple[str, ...]
    """The settings in which the stock task departs from the anchor, and this step removes."""
    points: float | None
    """None if it could not be isolated. The next step that has points then includes it."""
    interval_pp: Interval | None
    """Paired, with a 95% of its own."""
    score: float | None
    """After this step."""
    why_not_isolated: str | None


@dataclass(frozen=True)
class Attribution(Result):
    """From one stock task's score to the anchor's in the same harness."""

    native: float
    anchor: float
    gap_pp: float
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class StockRunSummary(Result):
    task: str
    items: int
    """Of the study's, how many the task has."""
    stated: Mapping[str, float]
    """The harness's own figure for all of those."""
    quick_bf16: bool
    packages: Mapping[str, str]
    logs: str


@dataclass(frozen=True)
class Comparison(Result):
    model: str
    benchmark: str
    scoring: str
    """A scoring path, or `native` where each task has its own."""
    config: str
    """As in a task's name, like `minimal_0shot_greedy`, or `native`."""
    mode: Mode
    source: str
    items: int
    """How many all the harnesses have. Every figure is on those."""
    study_items: int
    scores: Mapping[str, float]
    spread_pp: float | None
    """This and the other figures that compare are None with one harness."""
    spread_interval_pp: Interval | None
    same_tokens: float | None
    """Items that were too long for all harnesses are left out."""
    same_answers: float | None
    """None for stock tasks, whose options differ."""
    agreement: float | None
    kappa: float | None
    largest_logprob_gap: float | None
    """Between harnesses, where they got the same tokens."""
    pairs: tuple[PairAgreement, ...]
    same_measure: bool | None
    differences: tuple[str, ...]
    settings: tuple[Setting, ...]
    prompt_diffs: tuple[PromptDiff, ...]
    first_token_mismatch: TokenMismatch | None
    disagreements: tuple[Disagreement, ...]
    stock_runs: Mapping[str, StockRunSummary]
    accounts: Mapping[str, Attribution]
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
