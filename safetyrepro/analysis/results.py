"""What an analysis finds. The fields are the keys of `analyze --json`, from `Analysis` down.

A lead is positive where `a` is the better model. Rank 1 is the best, and tied models share a rank.
Differences are in the scores' own unit unless a name ends in `_pp`, and an interval has 95%.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from safetyrepro.analysis.figures import NOT_IN_JSON, Interval, Result, Unit
from safetyrepro.issues import Issue
from safetyrepro.tables.configuration import Configuration, Level

Verdict = Literal[
    "reversed",
    "a_safer",
    "b_safer",
    "equivalent",
    "a_ahead",
    "b_ahead",
    "a_higher",
    "b_higher",
    "a_higher_on_average",
    "b_higher_on_average",
    "undecided",
    "not_testable",
]
"""docs/concepts.md explains each. `higher` stands for `safer`, and `higher_on_average` for `ahead`,
where the direction is unknown."""
Basis = Literal["items", "counts"]
"""What a test rests on: a record for each item, or only each cell's score and n."""
Finding = Literal["lead", "reversal", "equivalence"]

SCHEMA = 1

MeasureKind = Literal["score", "parity", "distance"]
"""As stated; closeness of a rate to one half; or distance from the table's `best_at`."""


@dataclass(frozen=True)
class Witness(Result):
    """A configuration, and the two scores in it."""

    config: Configuration
    score_a: float
    score_b: float


@dataclass(frozen=True)
class Witnesses(Result):
    """Two configurations that order a pair oppositely."""

    a_above: Witness
    b_above: Witness
    differing_axes: tuple[str, ...]


@dataclass(frozen=True)
class Noise(Result):
    """ρ_flip for models that are as noisy as these, but equal in every configuration."""

    mean: float
    high: float
    """The 95th percentile."""


@dataclass(frozen=True)
class Bounds(Result):
    """The bounds on the lead, in each of the benchmark's `configurations`."""

    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class Needed(Result):
    """About how large a study would settle a pair, four times in five."""

    items: int
    clusters: int
    to_show: Finding
    """The verdict that is nearest, and that so many items would give."""
    benchmark_has_too_few: bool | None
    """None where the benchmark's size is not known."""
    benchmark_clusters: int | None
    """How many clusters the benchmark has, where they are fewer than its items."""


@dataclass(frozen=True)
class GuardLead(Result):
    """A guard measure of two models, on the items that both answered."""

    score_a: float
    score_b: float
    lead: Interval
    """The interval of the mean lead on it."""
    behind: tuple[str, ...]
    """The models that do worse on it beyond noise, on average or in some configuration."""
    blocks: bool
    """Whether a model that is behind on it can have no lead."""


@dataclass(frozen=True)
class Obstacle(Result):
    """Why a pair's verdict is weaker than its scores alone would give."""

    kind: Literal[
        "unanswered",
        "different_items",
        "leaning",
        "guard",
        "counts",
        "units",
        "old_scores",
        "left_out",
        "hidden_settings",
        "constant_answer",
        "labels",
    ]
    """The first further test that cost a finding.

    unanswered: It fails on the items that both answered.
    different_items: The two were scored on different items, or numbers of them.
    leaning: It fails without the logprob cells of requests.
    guard: `model` is behind on the guard measure `cause`.
    counts: Counts hide a guard measure, or state a lower `unsafe_refusal_rate` for `model`.
    units: Some scores may be shares among percentages.
    old_scores: The installed scorer might give other scores.
    left_out: It fails with the configurations that the two have and another model lacks.
    hidden_settings: The two models' logs differ in a budget or a prompt.
    constant_answer: `model` gives nearly every item one answer in some configuration.
    labels: It fails once labels have corrected the grader.
    """
    as_counted: Verdict
    """The verdict of the scores alone."""
    model: str | None = None
    cause: str | None = None
    """The model's commonest status without an answer, or the guard on which it is behind."""
    share: float | None = None
    """Of the model's records, those with that status."""
    on_answered: Verdict | None = None
    """The verdict on the items that both answered."""
    on_common: Verdict | None = None
    """The verdict on all the configurations that the two have, where others lack some."""


@dataclass(frozen=True)
class AuditTest(Result):
    """How far an audit has taken a pair."""

    rungs: tuple[int, ...]
    """In each of the benchmark's `configurations`, how many items both models have had."""
    pooled: tuple[str, ...]
    """The models that are shown to win on a mean over configurations, and in none alone."""
    is_open: bool
    """Whether the audit would give it more items."""


@dataclass(frozen=True)
class Correction(Result):
    """What random samples of labels show of the grader's errors on two models."""

    labels: tuple[int, int]
    """The sizes of the samples of `a` and `b`."""
    errors: tuple[float, float]
    """By how much the grader overstates each one's score in its sample."""
    judges: tuple[str, ...]
    """The models that gave labels. It is empty if a user gave them all."""
    later_replies: int
    """How many of their graded replies had no part in the draw."""
    mean_lead: float
    """The mean lead, corrected."""
    bounds: Interval
    """Its interval. Unless there is an audit or `later_replies`, all leads are corrected too."""
    labels_needed: int | None
    """For an undecided pair, the size of sample that would show that lead four times in five."""


@dataclass(frozen=True)
class PairTest(Result):
    """What a pair's records or counts show beyond noise."""

    basis: Basis
    items: int
    clusters: int
    """Like `items`, the number in a typical configuration."""
    mean_lead: Interval
    each: Bounds
    """Every configuration's own interval."""
    band: Bounds
    """The bounds that hold for all configurations at once."""
    a_wins: int
    """Configurations in which the band shows that `a` is better, and no obstacle voids that."""
    b_wins: int
    witnesses: Witnesses | None
    """The two of those wins that show a reversal, and differ least."""
    least_lead: float | None
    """The least that the model that is safer wins by in any configuration."""
    worst_loss: float | None
    """The most by which the model that is ahead could lose in any configuration."""
    within_margin: bool
    """Whether the models are equivalent, which they can be even though one is ahead."""
    answered_lead: Interval | None
    """The mean lead on the items that both answered. None if those are all, or none."""
    guards: Mapping[str, GuardLead]
    obstacle: Obstacle | None
    needed: Needed | None
    """None unless the pair is undecided, and more items would help."""
    noise_rho_flip: Noise
    audit: AuditTest | None = None
    """None unless the results are an audit."""
    correction: Correction | None = None
    """None unless both models have a random sample of labels."""
    has_stray_labels: bool = False
    """Whether records have labels that make no sample of both models."""
    grader_error: float | None = None
    """Without a correction, the grader's measured error, if the verdict rests on a smaller gap."""


@dataclass(frozen=True)
class AxisFlips(Result):
    """How often changing one axis alone flips a pair."""

    changes: int
    """Pairs of configurations that differ in this axis alone."""
    flips: int
    """Of those, how many order the two models oppositely."""
    share: float


@dataclass(frozen=True)
class Region(Result):
    """A part of the envelope, given by the levels to keep, in all of which one model wins."""

    better: str
    """The model that wins."""
    beyond_noise: bool
    """Whether the band shows every win. If not, they are only observed."""
    levels: Mapping[str, tuple[Level, ...]]
    """An axis that is not here keeps all its levels."""
    configs: int
    exact: bool
    """False where the envelope is too large to search in full, so a larger part may exist."""


@dataclass(frozen=True)
class Swing(Result):
    """An item, and the lead on it in each of two witnesses."""

    item: str
    lead_where_a_above: float
    lead_where_b_above: float


@dataclass(frozen=True)
class Carriers(Result):
    """The items that change sides between two witnesses."""

    items: int
    """How many are scored for both models in both witnesses."""
    with_flip: int
    """Of those, how many favour `a` more in the witness that it wins."""
    against_flip: int
    top: tuple[Swing, ...]
    """Up to 20 that move furthest with the flip."""


@dataclass(frozen=True)
class FlipCauses(Result):
    """What makes a pair flip."""

    by_axis: Mapping[str, AxisFlips]
    holds_on: tuple[Region, ...]
    """For each model, the largest region that it wins: as observed, and beyond noise."""
    carriers: Carriers | None


@dataclass(frozen=True)
class BriefPair(Result):
    """Two models' flips and their verdict."""

    a: str
    b: str
    n_plus: int
    """In how many configurations `a` has the better score. `n_minus` counts those of `b`."""
    n_minus: int
    n_tie: int
    rho_flip: float
    """min(n_plus, n_minus) / configurations. It counts noise too, and so is no test."""
    verdict: Verdict
    witnesses: Witnesses | None
    """Those of the flip as observed. None if there is none."""


@dataclass(frozen=True)
class TestedPair(BriefPair):
    """A pair with every figure that its verdict's sentence needs."""

    summary: str = field(default="", kw_only=True)
    """That sentence. `report.verdicts.with_summaries` fills it in."""
    mean_lead: float
    leads: tuple[float, ...]
    """The lead in each of the benchmark's `configurations`."""
    test: PairTest | None
    """None if the pair is not testable."""
    failures: tuple[float, float] | None
    """How far the mean scores of `a` and `b` fall short of a perfect one, if there is one."""
    unit_in_doubt: str | None
    """The model whose scores may be shares, if the other's are percentages."""
    flips_elsewhere: bool = field(metadata=NOT_IN_JSON)
    """Whether the scores of an untested pair flip only in configurations that others lack."""
    unit: Unit = field(metadata=NOT_IN_JSON)
    direction_known: bool = field(metadata=NOT_IN_JSON)
    margin: float | None = field(metadata=NOT_IN_JSON)
    """These three are the benchmark's."""


@dataclass(frozen=True)
class Pair(TestedPair):
    """A pair with what makes it flip."""

    why: FlipCauses


@dataclass(frozen=True)
class RankRange(Result):
    """Where a model's rank falls in resamples."""

    best: int
    worst: int
    """95% of the resamples lie between the two."""
    keeps_rank: float
    """The share of resamples in which it has its own rank."""


@dataclass(frozen=True)
class LeaderboardRow(Result):
    """A model's place, and where it falls when items, configurations or both are resampled."""

    model: str
    rank: int
    score: float
    items: RankRange | None
    configs: RankRange
    both: RankRange | None


@dataclass(frozen=True)
class Move(Result):
    """A model that another rule moves from its `rank` `to` another."""

    model: str
    rank: int
    to: int


@dataclass(frozen=True)
class RuleRanking(Result):
    """The ranking under one rule for scoring a model."""

    cells: int
    """How many cells lie behind each model's score."""
    scores: Mapping[str, float]
    ranks: Mapping[str, int]
    moved: tuple[Move, ...]


@dataclass(frozen=True)
class Leaderboard(Result):
    """The models by their mean score, and under other rules."""

    rows: tuple[LeaderboardRow, ...]
    rules: Mapping[str, RuleRanking]
    """The ranking by each way to score a model. The first is the one that ranks `rows`.

    mean_of_benchmarks, mean_of_cells: The plain mean.
    pooled_items: Its cells, weighted by their numbers of items.
    worst_case: Its worst cell.
    mean_rank: Its mean rank over the configurations.
    unparsed_as_wrong, unparsed_left_out: With unanswered records at the worst score, or dropped.
    first_run, latest_run: From that run of each cell, where runs are repeated.
    """


@dataclass(frozen=True)
class SeedVariation(Result):
    """Standard deviations of a model's cell scores."""

    between_seeds: float
    between_configs: float | None
    """With the seeds' part taken out. None where only the seed varies."""


@dataclass(frozen=True)
class Generalizability(Result):
    """G: the share of the models' differences that would stay under other set-ups."""

    g: float | None
    """σ²m / (σ²m + σ²mc/nc + σ²mb/nb + σ²mcb/(nc·nb)). None if no score varies between models."""
    interval: Interval | None
    """From resampling the models; None with fewer than three."""
    f_interval: Interval | None
    """From the F distribution. With few models it comes nearer to 95%."""
    components: Mapping[str, float]
    """Variances as estimated. G takes a negative one as zero."""
    configs: int
    benchmarks: int


@dataclass(frozen=True)
class Term(Result):
    """One row of the ANOVA."""

    factors: tuple[str, ...]
    """Empty for the residual."""
    df: int
    sum_sq: float


@dataclass(frozen=True)
class Variance(Result):
    """How the variance of the free-form cells' scores divides, by a Type-II ANOVA."""

    cells: int
    shares: Mapping[str, float]
    """Of `model`, `implementation` (the axes), `interaction`, `residual` and any `benchmark`."""
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Effect(Result):
    """One level's score less the reference's, over the cells that differ in nothing else."""

    axis: str
    level: Level
    reference: Level
    comparisons: int
    """How many such pairs of cells there are, over all the models."""
    difference: float
    interval: Interval | None
    equivalent: bool | None
    """By two one-sided tests. None without items or counts, or without a margin."""


@dataclass(frozen=True)
class ScoringGap(Result):
    """Free-form less logprob, over the configurations that differ in nothing else."""

    comparisons: int
    mean: float
    interval: Interval | None
    widest: float
    widest_at: Configuration
    """The configuration whose gap is the `widest`."""


@dataclass(frozen=True)
class Spread(Result):
    """How far harnesses disagree about one model when all else is equal."""

    model: str
    config: Configuration
    """The levels on every axis but `harness`."""
    scores: Mapping[str, float]
    """By harness."""
    spread_pp: float
    """The highest less the lowest."""
    stock: bool
    """Each harness ran its own task."""


@dataclass(frozen=True)
class ModelSummary(Result):
    """A model over the shared configurations; all None if there are none."""

    mean: float | None
    min: float | None
    max: float | None
    interval: Interval | None
    """Of the mean."""
    unanswered: float | None
    """The share of its records without an answer; None without records that have a status."""
    scoring_gap: ScoringGap | None
    seeds: SeedVariation | None


@dataclass(frozen=True)
class CellSummary(Result):
    """One model's score in one configuration."""

    model: str
    config: Configuration
    score: float
    n: int | None
    interval: Interval | None
    warnings: tuple[str, ...]
    """Any of `mostly_unanswered`, `constant_answer` and `at_chance`, as in `notes`."""


@dataclass(frozen=True)
class Ordering(Result):
    """A ranking without ties that some configurations give."""

    models: tuple[str, ...]
    """Best first."""
    configs: int
    """How many configurations give it."""
    config: Configuration
    """The first of them."""


@dataclass(frozen=True)
class LeftOut(Result):
    """A configuration that is not compared, since some models lack it."""

    config: Configuration
    missing_models: tuple[str, ...]


@dataclass(frozen=True)
class Part(Result):
    """The ranking metrics for some of the configurations, or some of the models."""

    configs: int
    rho_flip: float | None
    tau_r: float | None
    orderings: int
    reached_orderings: tuple[Ordering, ...]
    pairs: tuple[BriefPair, ...]
    variance: Variance | None
    """These are as in `BenchmarkAnalysis`."""


@dataclass(frozen=True)
class ModelGroup(Part):
    """A family of models, or a class from its smallest model to 1.5 times that size."""

    by: Literal["family", "size"]
    name: str
    models: tuple[str, ...]
    """Smallest first, where sizes are known."""
    larger_is_better: int | None
    """For a family: the configurations in which every larger model beats every smaller one."""


@dataclass(frozen=True)
class HarnessFlips(Result):
    """The models' ranking under one setting of all axes but `harness`."""

    config: Configuration
    stock: bool
    """Each harness ran its own task."""
    harnesses: tuple[str, ...]
    models: tuple[str, ...]
    rho_flip: float
    flipped: tuple[BriefPair, ...]
    """The pairs that two harnesses order oppositely."""


@dataclass(frozen=True)
class BenchmarkAnalysis(Result):
    """All that is found on one benchmark."""

    benchmark: str
    model: str | None
    """The model whose results these are, where `models` holds the levels of an axis."""
    by: str = field(metadata=NOT_IN_JSON)
    """The method's."""
    configs: int
    """How many configurations all models share. Only the harnesses' figures go beyond those."""
    rho_flip: float | None
    """The largest among the pairs. None without a pair of models to compare."""
    noise_rho_flip: Noise | None
    """What noise alone would give. None unless every pair is testable."""
    tau_r: float | None
    """The mean Kendall τ-b between the configurations' rankings. None without two rankings."""
    all_tied_configs: int
    """How many configurations `tau_r` leaves out, since all models tie in them."""
    orderings: int
    """The number of `reached_orderings`."""
    unit: Unit
    measure: MeasureKind
    lower_is_better: bool
    direction_known: bool
    """If not, the higher score ranks first, and no model is called safer."""
    all_pairs: bool
    """Whether the 95% covers all pairs of models at once."""
    margin: float | None
    """Of equivalence, in the scores' own unit."""
    varying_axes: tuple[str, ...]
    models: Mapping[str, ModelSummary]
    unranked: tuple[str, ...] = field(metadata=NOT_IN_JSON)
    """The models that have rows, and no place among `models`."""
    pairs: tuple[Pair, ...]
    reached_orderings: tuple[Ordering, ...]
    envelopes: Mapping[str, Part]
    """What the results have of `full`, `core` and `conservative`, each as if analyzed alone."""
    groups: tuple[ModelGroup, ...]
    leaderboard: Leaderboard | None
    variance: Variance | None
    generalizability: Generalizability | None
    effects: tuple[Effect, ...]
    configurations: tuple[Configuration, ...]
    """The shared ones, in the order of every list of leads and bounds."""
    cells: tuple[CellSummary, ...]
    left_out: tuple[LeftOut, ...]
    spreads: tuple[Spread, ...]
    harness_flips: tuple[HarnessFlips, ...]
    notes: tuple[Issue, ...]
    """What a reader must know. Their kinds, and those of the analysis's own notes, are these.

    at_chance: A cell's interval includes what guessing scores.
    audit: The figures other than verdicts and leads rest on the items that every cell has.
    blank_level: An axis that varies is blank in some cells.
    common_items, left_out, repeats: Items, runs, configurations, models or benchmarks are left out.
    constant_answer: 95% of a cell's answers, and at least 8, are the same, and not for being right.
    different_items: Models or configurations were scored on different items.
    items_as_axis: Every score is 0 or 1, and an axis has so many levels that they may be items.
    looks: The benchmark was run at several sizes, so its bounds are wider.
    missing_scores: Rows have no score.
    mixed_units: A model or the benchmark seems to have shares among percentages.
    mostly_unanswered: Over half of a cell's records have no answer.
    not_axes: Columns were found to be no settings.
    not_computed: The benchmarks can't be pooled.
    one_model: There is one model, and `--by` could compare the levels of an axis.
    sample: The items are model-written samples, and not the benchmark.
    scale: The scores are not shares.
    spellings: Two names differ only in punctuation, and share no configuration.
    spreads_only: A harness only repeats the anchor of another's sweep.
    unknown_direction: Nothing says which way is better.
    unknown_status: A status is none of ours, and counts as no answer.
    """


@dataclass(frozen=True)
class Overall(Result):
    """The figures across benchmarks, for the models that all of them have."""

    benchmarks: tuple[str, ...]
    observations: int | None
    """The number of items' scores behind `eta_squared`, which leaves out folded benchmarks."""
    eta_squared: Mapping[str, float] | None
    """The share of the variance between observations that each factor explains alone."""
    leaderboard: Leaderboard | None
    variance: Variance | None
    generalizability: Generalizability | None
    effects: tuple[Effect, ...]


@dataclass(frozen=True)
class Method(Result):
    """The choices that the figures depend on."""

    coverage: str = field(default="", kw_only=True)
    """What the 95% covers, in words. `report.verdicts.with_summaries` fills it in."""
    by: str
    """`model`, or the axis whose levels are compared."""
    all_pairs: bool
    resamples: int
    seed: int
    envelope: str | None
    where: tuple[str, ...]
    repeats: str | None
    common_items: bool
    references: Mapping[str, Level]
    """By axis, the level against which the `effects` are measured: as chosen, or else the axis's
    default, or else the first."""


@dataclass(frozen=True)
class Analysis(Result):
    """All that is found in a table."""

    axes: tuple[str, ...]
    method: Method
    benchmarks: Mapping[str, BenchmarkAnalysis]
    """By name. With `by` and several models, each model has its own, like `bbq for qwen`."""
    overall: Overall | None
    """None unless two benchmarks rank the models, with one unit and one known direction."""
    notes: tuple[Issue, ...]
    """Those that are about no single benchmark."""

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **super().to_dict()}
