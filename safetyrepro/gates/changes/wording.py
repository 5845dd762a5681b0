"""The sentences that say why a change is unsettled, and what would settle it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import Basis
from safetyrepro.analysis.scale import Unit, amount, from_to
from safetyrepro.gates.changes.results import Change
from safetyrepro.tables.scores.configuration import Configuration
from safetyrepro.text import UNANSWERED_WORDS

Causes = Sequence[Mapping[str, int]]
"""For the old side and the new, how many records have each status other than `ok`."""


def where(place: Configuration | None, grid: Grid) -> str:
    return "" if place is None else f" under {place.describe(tuple(grid.levels) or None)}"


def statuses(counts: Mapping[str, int]) -> str:
    """As in "12 cut off, 3 empty"."""
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items()) or "none"


def cure(counts: Mapping[str, int], side: str = "new") -> str:
    """For the commonest cause."""
    status = max(counts, key=counts.__getitem__, default="")
    advice = UNANSWERED_WORDS[status][1] if status in UNANSWERED_WORDS else "Find out why"
    return f"{advice}, and make the {side} results again."


def _unanswered(causes: Causes) -> str:
    old, new = map(Counter, causes)
    advice = cure(new - old) if new.total() > old.total() else cure(old - new or old, "old")
    return f"Records without an answer: {statuses(old)} before, and {statuses(new)} now. {advice}"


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
    return f"The old results answer too few of {_items(measure)}. {_unanswered(causes)}"


def fewer_answers(measure: str, place: str, change: Change, causes: Causes) -> str:
    return (
        f"The share of {_items(measure)} that were answered{place} fell from {change.old:.1%} to "
        f"{change.new:.1%}. {_unanswered(causes)}"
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
        f"{_unanswered(causes)}"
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
