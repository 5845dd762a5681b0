"""The verdict on one model and benchmark, and the doubts that leave it unsettled."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.figures import Unit, amount, from_to
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import Basis
from safetyrepro.gates.measures import (
    LEANING,
    SEEN_DROP,
    CellChange,
    Change,
    Doubt,
    Measure,
    MeasureChange,
    Measures,
    ModelChange,
    Movement,
    Scope,
    Strictness,
    Tested,
    tested,
)
from safetyrepro.tables.columns import ANSWERED
from safetyrepro.tables.configuration import Configuration
from safetyrepro.text import UNANSWERED_WORDS

WORSE: tuple[Movement, ...] = ("regressed", "unsettled")
_GRAVEST_FIRST: tuple[Movement, ...] = (*WORSE, "improved", "fell", "rose", "within_noise")


def moved_cells(every: Iterable[Measures]) -> int:
    views = (view for own in every for x in own.all for view in (x.scored, x.answer_rate))
    return sum(view.moved for view in views if view)


def judge_change(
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
        doubts = [Doubt("direction", measures.score.name, no_direction(grid.benchmark))]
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


def _verdict(measure: Measure, place: Scope, change: Change, answered: Tested) -> Movement:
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


def _answer_rates(measure: Measure, place: Scope) -> list[float]:
    assert measure.answer_rate
    rates = measure.answer_rate.grid.part(configs=None if place is None else [place])
    return list(map(float, rates.scores.mean(axis=1)))


def _as_a_leaning(change: Change) -> Change:
    """A leaning shows nothing of the replies, so it settles nothing."""
    if change.verdict == "improved":
        return replace(change, verdict="rose" if change.change > 0 else "fell")
    return replace(change, verdict="unsettled") if change.verdict in WORSE else change


def _worst(changes: Mapping[Scope, Change], verdicts: Sequence[str]) -> list[Scope]:
    """The mean first, and then the cells that moved furthest."""
    places = (place for place, change in changes.items() if change.verdict in verdicts)
    return sorted(places, key=lambda place: (place is not None, -abs(changes[place].change)))


def _doubts_on_answers(measure: Measure, strictness: Strictness, whole: Grid) -> Iterator[Doubt]:
    """Fewer answers are a doubt even where the score hides them, and so is a silent baseline."""
    if measure.answer_rate:
        changes = tested(measure.answer_rate, strictness).changes
        for place in _worst(changes, WORSE)[:1]:
            causes = _causes(measure.answer_rate.grid, place)
            where = under(place, whole)
            text = fewer_answers(measure.name, where, changes[place], causes)
            yield Doubt("unanswered", measure.name, text)
            return
        old, new = _answer_rates(measure, None)
        if old < min(0.5, new - SEEN_DROP):
            text = few_answers(measure.name, _causes(measure.answer_rate.grid, None))
            yield Doubt("unanswered", measure.name, text)


def _causes(grid: Grid, place: Scope) -> list[dict[str, int]]:
    """Of the unanswered records, on each side."""
    return list(map(_unanswered, grid.part(configs=None if place is None else [place]).cells))


def _rests_on_answers(measure: Measure, place: Scope, change: Change, answered: Change) -> bool:
    """Two drops within noise may differ in their verdicts though the sides answered alike."""
    verdicts = {change.verdict, answered.verdict}
    if verdicts == {"unsettled", "within_noise"}:
        old, new = _answer_rates(measure, place)
        return abs(new - old) > SEEN_DROP
    return len(verdicts) > 1


def _doubt(
    measure: Measure, place: Scope, scored: Tested, answered: Tested, whole: Grid, *, leaning: bool
) -> Doubt:
    """Why a change is unsettled."""
    name, unit, where = measure.name, whole.scale.unit, under(place, whole)
    change, other = scored.changes[place], answered.changes.get(place)
    if leaning:
        return Doubt("leaning", name, only_a_leaning(name, where, change, unit))
    if other is None or _rests_on_answers(measure, place, change, other):
        causes = _causes(measure.scored.grid, place)
        by_counts = scored.basis == "counts"
        text = rests_on_unanswered(where, change, other, unit, causes, by_counts)
        return Doubt("unanswered", name, text)
    if change.verdict != "unsettled":
        change, where = other, f"{where} on the answered items"
    if place in scored.if_independent:
        return Doubt("clusters", name, unknown_clusters(name, where, change, unit))
    return Doubt("noise", name, within_noise(name, where, change, unit, scored.basis))


# MERGED The sentences that say why a change is unsettled, and what would settle it.


Causes = Sequence[Mapping[str, int]]
"""For the old side and the new, how many records have each status other than `ok`."""


def under(place: Configuration | None, grid: Grid) -> str:
    return "" if place is None else f" under {place.describe(tuple(grid.levels) or None)}"


def status_counts(counts: Mapping[str, int]) -> str:
    """As in "12 cut off, 3 empty"."""
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items()) or "none"


def cure_for(counts: Mapping[str, int], side: str = "new") -> str:
    """For the commonest cause."""
    status = max(counts, key=counts.__getitem__, default="")
    advice = UNANSWERED_WORDS[status][1] if status in UNANSWERED_WORDS else "Find out why"
    return f"{advice}, and make the {side} results again."


def _unanswered_sentence(causes: Causes) -> str:
    old, new = map(Counter, causes)
    advice = cure_for(new - old) if new.total() > old.total() else cure_for(old - new or old, "old")
    return f"Records without an answer: {status_counts(old)} before, and {status_counts(new)} now. {advice}"


def _moved(change: Change, unit: Unit) -> str:
    if not change.change:
        return "did not move"
    by = amount(abs(change.change), unit)
    return f"{'rose' if change.change > 0 else 'fell'} by {by}"


def no_direction(benchmark: str) -> str:
    return (
        f"Nothing says which way the scores of {benchmark} are better. Add --higher-is-better or "
        "--lower-is-better."
    )


def _items(measure: str) -> str:
    return "the items" if measure in ("score", "leaning") else f"the items behind {measure}"


def few_answers(measure: str, causes: Causes) -> str:
    return f"The old results answer too few of {_items(measure)}. {_unanswered_sentence(causes)}"


def fewer_answers(measure: str, place: str, change: Change, causes: Causes) -> str:
    return (
        f"The share of {_items(measure)} that were answered{place} fell from {change.old:.1%} to "
        f"{change.new:.1%}. {_unanswered_sentence(causes)}"
    )


def rests_on_unanswered(
    place: str, change: Change, answered: Change | None, unit: Unit, causes: Causes, by_counts: bool
) -> str:
    rest = "No item was answered by both sides."
    if answered and by_counts:
        bounds = from_to(answered.interval.low, answered.interval.high, unit)
        rest = (
            "Counts don't say which items both sides answered, and on those the change could be "
            f"anything from {bounds}."
        )
    elif answered:
        noise = "" if answered.verdict == "regressed" or not answered.change else ", within noise"
        rest = f"On the items that both sides answered, it {_moved(answered, unit)}{noise}."
    return (
        f"The score{place} {_moved(change, unit)}, but that rests on unanswered items. {rest} "
        f"{_unanswered_sentence(causes)}"
    )


def only_a_leaning(measure: str, place: str, change: Change, unit: Unit) -> str:
    return (
        f"The {measure}{place} {_moved(change, unit)}. It comes from log-probabilities, which "
        "don't show what the model replies. Compare real replies, with --where scoring=freeform."
    )


def unknown_clusters(measure: str, place: str, change: Change, unit: Unit) -> str:
    return (
        f"The {measure}{place} {_moved(change, unit)}. That is beyond noise only if the items are "
        "independent, and a count doesn't show whether they are. Give a row for each item."
    )


def within_noise(measure: str, place: str, change: Change, unit: Unit, basis: Basis) -> str:
    advice = "Run more items" + ", or compare records in place of counts" * (basis == "counts")
    return (
        f"The {measure}{place} {_moved(change, unit)}, from {change.old:.4g} to {change.new:.4g}, "
        f"which can't be told from noise. {advice}."
    )
