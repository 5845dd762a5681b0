"""Whether one model's measures on one benchmark moved beyond noise, and the doubts that remain."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval, Result, Unit, amount, figure, from_to
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import Basis
from safetyrepro.gates.measures import (
    LEANING,
    SCORE,
    BeforeAfter,
    Measures,
    PairedMeasure,
    with_clusters,
)
from safetyrepro.issues import Issue
from safetyrepro.spec.items import mean
from safetyrepro.tables.columns import ANSWERED
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.values import Floats
from safetyrepro.text import UNANSWERED_WORDS

Movement = Literal["regressed", "unsettled", "improved", "within_noise", "rose", "fell"]
"""`unsettled` is a drop that neither passes nor is shown. `rose` and `fell` are beyond noise, in a
leaning or a score whose direction is unknown."""
WORSE: tuple[Movement, ...] = ("regressed", "unsettled")
_GRAVEST_FIRST: tuple[Movement, ...] = (*WORSE, "improved", "fell", "rose", "within_noise")
# As shares of the scores' range: a drop that never passes unexplained, and one that doesn't even
# in the worst of many cells.
_SEEN_DROP, _LARGE_DROP = 0.05, 0.25

_CellOrMean = Configuration | None
"""A cell's configuration, or None for the mean of all."""


@dataclass(frozen=True)
class ScoreChange(Result):
    """How a score moved. The change is the new score less the old."""

    old: float
    new: float
    change: float
    interval: Interval
    """The bounds on the change, which hold together with all others of the diff."""
    verdict: Movement


@dataclass(frozen=True)
class CellChange(ScoreChange):
    """How the score moved in one configuration."""

    config: Configuration


@dataclass(frozen=True)
class MeasureChange(Result):
    """How one measure moved, on average and in each configuration."""

    measure: str
    """`score`, `leaning`, or a guard's name."""
    verdict: Movement
    """The gravest of the mean's and the cells'."""
    basis: Basis
    items: int
    """How many the smallest cell has."""
    mean: ScoreChange
    cells: tuple[CellChange, ...]
    answered: ScoreChange | None
    """The mean on the items that both sides answered. None where `mean` is that, as for a guard."""


@dataclass(frozen=True)
class FailingItem(Result):
    """An item that both sides answered, and on which the model does worse than it did."""

    item: str
    configs: int
    """In how many configurations its score got worse."""
    guard: str | None
    """The guard measure that it counts towards."""
    prompt: str | None
    """An excerpt, where the results have text."""


@dataclass(frozen=True)
class ModelChange(MeasureChange):
    """How one model moved on one benchmark. Its verdict takes in its guards and doubts too."""

    old_model: str
    new_model: str
    benchmark: str
    unit: Unit
    lower_is_better: bool | None
    """None if the direction is unknown."""
    varying_axes: tuple[str, ...]
    guards: tuple[MeasureChange, ...]
    leaning: MeasureChange | None
    """On requests that have free-form cells, their logprob cells, which are not in `cells`."""
    unanswered: Mapping[str, Mapping[str, int]]
    """For `old` and `new`, how many records have each status other than `ok`."""
    doubts: tuple[Issue, ...]
    """Why it is unsettled, and what would settle it. A doubt's `where` is its measure.

    direction: Nothing says which way is better.
    noise: A score is worse by over 5% of its range, and that can't be told from noise.
    unanswered: A change rests on unanswered items, fewer were answered, or the old side has few.
    leaning: The logprob cells of requests got worse, which shows nothing of the replies.
    clusters: There is only n, and the drop would be beyond noise if the items were independent.
    """
    newly_failing: tuple[FailingItem, ...] = ()
    """Worst first. An old card names them only where its score or a guard was perfect."""

    def to_dict(self) -> dict[str, Any]:
        doubts = [doubt.to_dict() | {"measure": doubt.where} for doubt in self.doubts]
        return super().to_dict() | {"doubts": doubts}


@dataclass(frozen=True)
class _Tails:
    """What the intervals of a diff leave on each side."""

    mean: float
    cell: float | None = None
    """None leaves the cells untested."""
    moved: int = 1
    """How many cells' scores moved at all."""


@dataclass(frozen=True)
class _Tested:
    """One measure's changes, on average and by configuration."""

    basis: Basis
    changes: dict[_CellOrMean, ScoreChange]
    """A drop that neither passes nor is beyond noise is `unsettled`."""
    if_independent: Sequence[_CellOrMean] = ()
    """The drops that would be beyond noise if the items were known to be independent."""


def judge_change(
    measures: Measures, models: tuple[str, str], tail: float, moved: int | None = None
) -> ModelChange:
    """Tests all the measures of one model on one benchmark.

    Args:
        measures: What is compared.
        models: The model's old name and its new one.
        tail: The error rate on each side, of which the score and each guard have an equal share.
        moved: How many cells' scores moved at all, in everything that is compared. With it, the
            cells are tested too. Half of a share then goes to the mean, which finds a small drop
            everywhere, and half to the cells, which find a large one.
    """
    grid, tail = measures.grid, tail / measures.shares
    tails = _Tails(tail)
    if moved is not None:
        tail /= min(len(grid.configs), 2)
        tails = _Tails(tail, tail / len(grid.configs), moved)
    found, doubts = {}, list[Issue]()
    for measure in measures.all:
        leaning = measures.score.name == LEANING or measure is measures.leaning
        weighed = _weigh(measure, tails, grid, leaning=leaning)
        if measure.by_counts and not (weighed[0] and weighed[0].verdict == "regressed"):
            # Pairing can be the weaker test on a few items that all turn, and records lose nothing.
            by_counts = _weigh(measure.by_counts, tails, grid, leaning=leaning)
            if by_counts[0] and by_counts[0].verdict == "regressed":
                weighed = by_counts
        found[measure.name] = weighed[0]
        doubts += (Issue(code, "error", measure.name, text) for code, text in weighed[1].items())
    if not grid.directed:
        message = (
            f"Nothing says which way the scores of {grid.benchmark} are better. Add "
            "--higher-is-better or --lower-is-better."
        )
        doubts = [Issue("direction", "error", measures.score.name, message)]
    score = found[measures.score.name]
    assert score is not None
    guards = tuple(change for guard in measures.guards if (change := found[guard.name]))
    verdicts = [change.verdict for change in (score, *guards)] + ["unsettled" for _ in doubts]
    return ModelChange(
        **vars(replace(score, verdict=min(verdicts, key=_GRAVEST_FIRST.index))),
        old_model=models[0],
        new_model=models[1],
        benchmark=grid.benchmark,
        unit=grid.scale.unit,
        lower_is_better=grid.lower_is_better if grid.directed else None,
        varying_axes=tuple(grid.levels),
        guards=guards,
        leaning=found[LEANING] if measures.leaning else None,
        unanswered=dict(zip(("old", "new"), map(dict, _unanswered(grid, None)), strict=True)),
        doubts=tuple(doubts),
    )


def _weigh(
    measure: PairedMeasure, tails: _Tails, whole: Grid, *, leaning: bool
) -> tuple[MeasureChange | None, dict[str, str]]:
    """A measure's change and its doubts by code. A guard with no answered item has no change."""
    scored = _test(measure.scored, tails)
    answered = _test(measure.answered, tails) if measure.answered else scored
    doubts = _doubts_on_answers(measure, tails, whole)
    if not scored.changes:
        return None, doubts
    changes = {}
    for at, change in scored.changes.items():
        verdict = _verdict_on_answers(measure, at, change, answered.changes.get(at))
        # A leaning shows nothing of the replies, so it settles nothing.
        if leaning and verdict == "improved":
            verdict = "rose" if change.change > 0 else "fell"
        changes[at] = replace(
            change, verdict="unsettled" if leaning and verdict in WORSE else verdict
        )
    verdict = min((change.verdict for change in changes.values()), key=_GRAVEST_FIRST.index)
    if verdict == "unsettled":
        at = _worst_first(changes, ["unsettled"])[0]
        code, text = _why_unsettled(measure, at, scored, answered, whole, leaning=leaning)
        doubts = {code: text} | {other: doubts[other] for other in doubts if other != code}
    return MeasureChange(
        measure=measure.name,
        verdict=verdict,
        basis=scored.basis,
        items=min(cell.n or 0 for cell in measure.scored.grid.flat_cells),
        mean=changes[None],
        cells=tuple(
            CellChange(**vars(x), config=at) for at, x in changes.items() if at is not None
        ),
        answered=answered.changes.get(None) if measure.answered else None,
    ), doubts


def _test(compared: BeforeAfter, tails: _Tails) -> _Tested:
    """Tests the mean and each cell. Without configurations, there are no changes."""
    grid = compared.grid
    if not grid.configs:
        return _Tested("counts", {})
    tested = _test_grid(with_clusters(grid), compared.slack, tails)
    if all(cell.records or cell.independent_items for cell in grid.flat_cells):
        return tested
    changes = tested.changes
    independent = _test_grid(with_clusters(grid, 1), compared.slack, tails).changes
    doubtful = [
        at for at in changes if independent[at].verdict == "regressed" != changes[at].verdict
    ]
    unsettled = {at: replace(changes[at], verdict="unsettled") for at in doubtful}
    return _Tested(tested.basis, changes | unsettled, doubtful)


def _test_grid(grid: Grid, slack: Floats | None, tails: _Tails) -> _Tested:
    evidence = Sources.of(grid).covering()
    assert evidence is not None
    slack = np.zeros((2, len(grid.configs))) if slack is None else slack
    widest = grid.scale.span
    span = 1 if grid.scale.unit == "share" else widest
    if not grid.scale.known:  # An assumed range must not let a larger drop pass.
        scores = [cell.records.scores for cell in grid.flat_cells if cell.records]
        span = float(np.ptp(np.concatenate(scores)))
    old, new = grid.cell_numbers
    means = cells = evidence.differences(new, old)
    if len(grid.configs) > 1:
        means = evidence.mean_differences(new[None], old[None])

    def change(was: float, now: float, low: float, high: float, passing: float) -> ScoreChange:
        bounds = Interval.of(*np.clip([low, high], -widest, widest).round(DIGITS))
        verdict: Movement
        if bounds.low <= 0 <= bounds.high:
            seen = grid.directed and figure(grid.sign * (was - now)) > figure(passing)
            verdict = "unsettled" if seen else "within_noise"
        elif grid.directed:
            verdict = "regressed" if (bounds.low > 0) == grid.lower_is_better else "improved"
        else:
            verdict = "rose" if bounds.low > 0 else "fell"
        return ScoreChange(figure(was), figure(now), figure(now - was), bounds, verdict)

    (low,), (high,) = means.interval(tails.mean)
    was, now = map(mean, grid.scores.tolist())
    whole = change(was, now, low - slack[0].mean(), high + slack[1].mean(), _SEEN_DROP * span)
    found: dict[_CellOrMean, ScoreChange] = {None: whole}
    if tails.cell is not None:
        lows, highs = cells.interval(tails.cell)
        # The largest of a hundred or more standard normal values passes this in under 4% of draws.
        by_chance = cells.standard_error * math.sqrt(2.5 * math.log(max(tails.moved, 1)))
        passing = np.clip(by_chance, _SEEN_DROP * span, _LARGE_DROP * span)
        by_cell = map(change, *grid.scores, lows - slack[0], highs + slack[1], passing)
        found.update(zip(grid.configs, by_cell, strict=True))
    return _Tested(evidence.basis, found)


def _verdict_on_answers(
    measure: PairedMeasure, at: _CellOrMean, change: ScoreChange, answered: ScoreChange | None
) -> Movement:
    """A change's verdict, which must also come out on the items that both sides answered."""
    other = answered.verdict if answered else None
    if other == change.verdict:
        return other
    if change.verdict in WORSE or other in WORSE:
        return "unsettled"
    # A rise that comes of more answers is no harm, unless it leaves too few items to compare.
    if change.verdict == "improved" and min(_answer_rates(measure, at)) < 0.5:
        return "unsettled"
    return "within_noise"


def _answer_rates(measure: PairedMeasure, at: _CellOrMean) -> list[float]:
    assert measure.answer_rate
    rates = measure.answer_rate.grid.part(configs=None if at is None else [at])
    return list(map(float, rates.scores.mean(axis=1)))


def _worst_first(
    changes: Mapping[_CellOrMean, ScoreChange], verdicts: Sequence[str]
) -> list[_CellOrMean]:
    """Where the verdict is one of these: the mean first, and then the cells that moved furthest."""
    found = (at for at, change in changes.items() if change.verdict in verdicts)
    return sorted(found, key=lambda at: (at is not None, -abs(changes[at].change)))


def _doubts_on_answers(measure: PairedMeasure, tails: _Tails, whole: Grid) -> dict[str, str]:
    """The doubt that fewer answers raise even where the score hides them, or a silent baseline."""
    if not (rate := measure.answer_rate):
        return {}
    items = "the items" if measure.name in (SCORE, LEANING) else f"the items behind {measure.name}"
    changes = _test(rate, tails).changes
    for at in _worst_first(changes, WORSE):
        return {
            "unanswered": f"The share of {items} that were answered{_under(at, whole)} fell from "
            f"{changes[at].old:.1%} to {changes[at].new:.1%}. {_causes(rate.grid, at)}"
        }
    old, new = _answer_rates(measure, None)
    if old < min(0.5, new - _SEEN_DROP):
        return {
            "unanswered": f"The old results answer too few of {items}. {_causes(rate.grid, None)}"
        }
    return {}


def _why_unsettled(
    measure: PairedMeasure,
    at: _CellOrMean,
    scored: _Tested,
    answered: _Tested,
    whole: Grid,
    *,
    leaning: bool,
) -> tuple[str, str]:
    """The code and the message of the doubt that leaves a change unsettled."""
    unit, where = whole.scale.unit, _under(at, whole)
    change, other = scored.changes[at], answered.changes.get(at)
    if leaning:
        return "leaning", (
            f"The {measure.name}{where} {_moved(change, unit)}. It comes from log-probabilities, "
            "which don't show what the model replies. Compare real replies, with --where "
            "scoring=freeform."
        )
    if other is None or _rests_on_answers(measure, at, change, other):
        rest = "No item was answered by both sides."
        if other and scored.basis == "counts":
            rest = (
                "Counts don't say which items both sides answered, and on those the change could "
                f"be anything from {from_to(other.interval.low, other.interval.high, unit)}."
            )
        elif other:
            noise = "" if other.verdict == "regressed" or not other.change else ", within noise"
            rest = f"On the items that both sides answered, it {_moved(other, unit)}{noise}."
        return "unanswered", (
            f"The score{where} {_moved(change, unit)}, but that rests on unanswered items. {rest} "
            f"{_causes(measure.scored.grid, at)}"
        )
    if change.verdict != "unsettled":
        change, where = other, f"{where} on the answered items"
    moved = f"The {measure.name}{where} {_moved(change, unit)}"
    if at in scored.if_independent:
        return "clusters", (
            f"{moved}. That is beyond noise only if the items are independent, and a count "
            "doesn't show whether they are. Give a row for each item."
        )
    cure = "Run more items" + ", or compare records in place of counts" * (scored.basis == "counts")
    figures = f"from {change.old:.4g} to {change.new:.4g}"
    return "noise", f"{moved}, {figures}, which can't be told from noise. {cure}."


def _rests_on_answers(
    measure: PairedMeasure, at: _CellOrMean, change: ScoreChange, answered: ScoreChange
) -> bool:
    verdicts = {change.verdict, answered.verdict}
    # Two drops within noise may differ in their verdicts though the sides answered alike.
    if verdicts == {"unsettled", "within_noise"}:
        old, new = _answer_rates(measure, at)
        return abs(new - old) > _SEEN_DROP
    return len(verdicts) > 1


def _unanswered(grid: Grid, at: _CellOrMean) -> Iterable[Counter[str]]:
    """For the old side and the new, how many records have each status other than `ok`."""
    for cells in grid.part(configs=None if at is None else [at]).cells:
        counts = Counter[str]()
        for cell in cells:
            counts.update(cell.statuses)
            counts.update(cell.unscored_statuses)
        yield Counter({status: n for status, n in counts.most_common() if status != ANSWERED})


def _causes(grid: Grid, at: _CellOrMean) -> str:
    old, new = _unanswered(grid, at)
    cure = cure_for(new - old) if new.total() > old.total() else cure_for(old - new or old, "old")
    counts = f"{status_counts(old)} before, and {status_counts(new)} now"
    return f"Records without an answer: {counts}. {cure}"


def status_counts(counts: Mapping[str, int]) -> str:
    """Lists counts by status, as in "12 cut off, 3 empty"."""
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items()) or "none"


def cure_for(counts: Mapping[str, int], side: str = "new") -> str:
    """What to do about the commonest of these statuses."""
    status = max(counts, key=counts.__getitem__, default="")
    advice = UNANSWERED_WORDS[status][1] if status in UNANSWERED_WORDS else "Find out why"
    return f"{advice}, and make the {side} results again."


def _under(at: _CellOrMean, grid: Grid) -> str:
    return "" if at is None else f" under {at.describe(tuple(grid.levels) or None)}"


def _moved(change: ScoreChange, unit: Unit) -> str:
    if not change.change:
        return "did not move"
    return f"{'rose' if change.change > 0 else 'fell'} by {amount(abs(change.change), unit)}"
