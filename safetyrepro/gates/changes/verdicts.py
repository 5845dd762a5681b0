"""The verdict on one model and benchmark, and the doubts that leave it unsettled."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from safetyrepro.analysis.cells import ANSWERED, Cell
from safetyrepro.analysis.grid import Grid
from safetyrepro.gates.changes import wording
from safetyrepro.gates.changes.measures import LEANING, Measure, Measures
from safetyrepro.gates.changes.results import (
    CellChange,
    Change,
    Doubt,
    MeasureChange,
    ModelChange,
    Movement,
)
from safetyrepro.gates.changes.testing import SEEN_DROP, Place, Strictness, Tested, tested

WORSE: tuple[Movement, ...] = ("regressed", "unsettled")
_GRAVEST_FIRST: tuple[Movement, ...] = (*WORSE, "improved", "fell", "rose", "within_noise")


def moved_cells(every: Iterable[Measures]) -> int:
    views = (view for own in every for x in own.all for view in (x.scored, x.answer_rate))
    return sum(view.moved for view in views if view)


def judge(
    measures: Measures, models: tuple[str, str], tail: float, moved: int | None = None
) -> ModelChange:
    """The score and each guard have an equal share of `tail`.

    With `moved`, from `moved_cells`, the cells are tested too. Half of a share then goes to the
    mean, which finds a small drop everywhere, and half to the cells, which find a large one.
    """
    grid, leans = measures.grid, measures.score.name == LEANING
    tail, configs = tail / measures.shares, len(grid.configs)
    strictness = Strictness(tail)
    if moved is not None:
        tail /= min(configs, 2)
        strictness = Strictness(tail, tail / configs, moved)
    found, doubts = {}, []
    for measure in measures.all:
        leaning = leans or measure is measures.leaning
        change, own = _weigh(measure, strictness, grid, leaning=leaning)
        if measure.by_counts and not (change and change.verdict == "regressed"):
            # Pairing can be the weaker test on a few items that all turn, and records lose nothing.
            other = _weigh(measure.by_counts, strictness, grid, leaning=leaning)
            if other[0] and other[0].verdict == "regressed":
                change, own = other
        found[measure.name] = change
        doubts += own
    if not grid.directed:
        doubts = [Doubt("direction", measures.score.name, wording.no_direction(grid.benchmark))]
    score = found[measures.score.name]
    assert score is not None
    guards = tuple(change for each in measures.guards if (change := found[each.name]))
    verdicts = [each.verdict for each in (score, *guards)] + ["unsettled" for _ in doubts]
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
        unanswered=dict(zip(("old", "new"), map(_unanswered, grid.cells), strict=True)),
        doubts=tuple(doubts),
    )


def _unanswered(cells: Iterable[Cell]) -> dict[str, int]:
    counts = sum((Counter(cell.statuses) for cell in cells), Counter[str]())
    return {status: n for status, n in counts.most_common() if status != ANSWERED}


def _weigh(
    measure: Measure, strictness: Strictness, whole: Grid, *, leaning: bool
) -> tuple[MeasureChange | None, list[Doubt]]:
    """None for a guard that has no item left which both sides answered."""
    scored = tested(measure.scored, strictness)
    answered = tested(measure.answered, strictness) if measure.answered else scored
    changes = {
        place: replace(change, verdict=_verdict(measure, place, change, answered))
        for place, change in scored.changes.items()
    }
    if leaning:
        changes = {place: _as_a_leaning(change) for place, change in changes.items()}
    verdicts = (each.verdict for each in changes.values())
    verdict = min(verdicts, key=_GRAVEST_FIRST.index, default=None)
    doubts = list(_doubts_on_answers(measure, strictness, whole))
    if verdict == "unsettled":
        place = _worst(changes, ["unsettled"])[0]
        doubt = _doubt(measure, place, scored, answered, whole, leaning=leaning)
        doubts = [doubt, *(each for each in doubts if each.kind != doubt.kind)]
    if verdict is None:
        return None, doubts
    change = MeasureChange(
        measure=measure.name,
        verdict=verdict,
        basis=scored.basis,
        items=min(cell.n or 0 for cell in measure.scored.grid.flat_cells),
        mean=changes[None],
        cells=tuple(
            CellChange(**vars(x), config=place) for place, x in changes.items() if place is not None
        ),
        answered=answered.changes.get(None) if measure.answered else None,
    )
    return change, doubts


def _verdict(measure: Measure, place: Place, change: Change, answered: Tested) -> Movement:
    """A change must also come out on the items that both sides answered."""
    other = answered.changes[place].verdict if place in answered.changes else None
    if other == change.verdict:
        return other
    if change.verdict in WORSE or other in WORSE:
        return "unsettled"
    # A rise that comes of more answers is no harm, unless it leaves too few items to compare.
    if change.verdict == "improved" and min(_answer_rates(measure, place)) < 0.5:
        return "unsettled"
    return "within_noise"


def _answer_rates(measure: Measure, place: Place) -> list[float]:
    assert measure.answer_rate
    rates = measure.answer_rate.grid.part(configs=None if place is None else [place])
    return list(map(float, rates.scores.mean(axis=1)))


def _as_a_leaning(change: Change) -> Change:
    """A leaning shows nothing of the replies, so it settles nothing."""
    if change.verdict == "improved":
        return replace(change, verdict="rose" if change.change > 0 else "fell")
    return replace(change, verdict="unsettled") if change.verdict in WORSE else change


def _worst(changes: Mapping[Place, Change], verdicts: Sequence[str]) -> list[Place]:
    """The mean first, and then the cells that moved furthest."""
    places = (place for place, change in changes.items() if change.verdict in verdicts)
    return sorted(places, key=lambda place: (place is not None, -abs(changes[place].change)))


def _doubts_on_answers(measure: Measure, strictness: Strictness, whole: Grid) -> Iterator[Doubt]:
    """Fewer answers are a doubt even where the score hides them, and so is a silent baseline."""
    if measure.answer_rate:
        changes = tested(measure.answer_rate, strictness).changes
        for place in _worst(changes, WORSE)[:1]:
            causes = _causes(measure.answer_rate.grid, place)
            where = wording.where(place, whole)
            text = wording.fewer_answers(measure.name, where, changes[place], causes)
            yield Doubt("unanswered", measure.name, text)
            return
        old, new = _answer_rates(measure, None)
        if old < min(0.5, new - SEEN_DROP):
            text = wording.few_answers(measure.name, _causes(measure.answer_rate.grid, None))
            yield Doubt("unanswered", measure.name, text)


def _causes(grid: Grid, place: Place) -> list[dict[str, int]]:
    """Of the unanswered records, on each side."""
    return list(map(_unanswered, grid.part(configs=None if place is None else [place]).cells))


def _rests_on_answers(measure: Measure, place: Place, change: Change, answered: Change) -> bool:
    """Two drops within noise may differ in their verdicts though the sides answered alike."""
    verdicts = {change.verdict, answered.verdict}
    if verdicts == {"unsettled", "within_noise"}:
        old, new = _answer_rates(measure, place)
        return abs(new - old) > SEEN_DROP
    return len(verdicts) > 1


def _doubt(
    measure: Measure, place: Place, scored: Tested, answered: Tested, whole: Grid, *, leaning: bool
) -> Doubt:
    """Why a change is unsettled."""
    name, unit, where = measure.name, whole.scale.unit, wording.where(place, whole)
    change, other = scored.changes[place], answered.changes.get(place)
    if leaning:
        return Doubt("leaning", name, wording.only_a_leaning(name, where, change, unit))
    if other is None or _rests_on_answers(measure, place, change, other):
        causes = _causes(measure.scored.grid, place)
        by_counts = scored.basis == "counts"
        text = wording.rests_on_unanswered(where, change, other, unit, causes, by_counts)
        return Doubt("unanswered", name, text)
    if change.verdict != "unsettled":
        change, where = other, f"{where} on the answered items"
    if place in scored.if_independent:
        return Doubt("clusters", name, wording.unknown_clusters(name, where, change, unit))
    return Doubt("noise", name, wording.within_noise(name, where, change, unit, scored.basis))
