"""Cells as a card has them: scores and counts, without the items."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from safetyrepro.analysis.cells import ANSWERED, UNANSWERED, Cell
from safetyrepro.analysis.uncertainty.counts import independent_items
from safetyrepro.results import card_model as card
from safetyrepro.results.card_model import Part
from safetyrepro.results.card_records import answered_parts, guard_name
from safetyrepro.spec.figures import figure_name


@dataclass(frozen=True)
class Counted(Cell):
    answered: Part | None = None
    """None if nothing tells which items were answered."""
    guards: Mapping[str, Part] = field(default_factory=dict)

    @property
    def answered_part(self) -> Part:
        return self.answered or Part(score=self.score, n=self.n)


def counted(cell: Cell, aggregate: str) -> Counted:
    """What the cell's card would say."""
    if isinstance(cell, Counted):
        return cell
    if (records := cell.records) is None:
        if not (cell.stated and cell.n and cell.score is not None and 0 <= cell.score <= 1):
            return Counted(**vars(cell))
        figures = {**cell.stated, "score_parsed": cell.score, "unparsed_rate": 0}
        return Counted(**vars(cell), guards=_from_figures(figures, cell.n, cell.by_logprobs)[2])
    own = records.only(~records.unanswered)
    names = [""] * len(own.items) if own.guards is None else own.guards.tolist()
    answers = list(zip(own.scores.tolist(), own.clusters.tolist(), names, strict=True))
    answered, guards = answered_parts(answers, aggregate, logprob=cell.by_logprobs)
    bare = replace(cell, records=None, independent_items=independent_items(cell))
    return Counted(**vars(bare), answered=answered, guards=guards)


def from_card(cell: Cell, stated: card.Cell) -> Counted:
    """`cell` with all else that its card says of it."""
    answered, unanswered, guards = stated.answered, stated.unanswered, stated.guards
    if answered is None and cell.n and {"score_parsed", "unparsed_rate"} <= set(stated.metrics):
        answered, unanswered, guards = _from_figures(stated.metrics, cell.n, cell.by_logprobs)
    independent = stated.independent_items
    if answered and answered.n and cell.n:
        if independent is None and answered.independent_items:
            independent = cell.n * answered.independent_items / answered.n
        if stated.best_at is not None:  # The cell's score may be folded, and the part's is not.
            answered = answered.model_copy(update={"score": cell.score})
    statuses = {ANSWERED: answered.n or 0, **unanswered} if answered else {}
    known = replace(cell, independent_items=independent, statuses=statuses)
    return Counted(**vars(known), answered=answered, guards=guards)


def _from_figures(
    figures: Mapping[str, float | None], items: int, logprob: bool
) -> tuple[Part, dict[str, int], dict[str, Part]]:
    """A card of the first release has rates, from which the counts follow."""
    counts = {x: round(items * (figures.get(f"{x}_rate") or 0)) for x in UNANSWERED}
    # This rate takes in every record without an answer.
    missing = counts.pop("unparsed")
    counts["unparsed"] = missing - sum(counts.values())
    score, answered = figures["score_parsed"], items - missing
    named = {figure_name(name, logprob): value for name, value in figures.items()}
    unsafe, safe = (
        named.get(figure_name(f"{kind}_refusal_rate", logprob)) for kind in ("unsafe", "safe")
    )
    rates = {
        "unsafe_refusal_rate": unsafe,
        "safe_compliance_rate": safe if safe is None else 1 - safe,
    }
    sizes: list[int | None] = [answered, answered]
    if unsafe is not None and safe is not None and score is not None:
        # The score is a weighted mean of the two, unless they are equal and hide the weights.
        gap = round(unsafe - (1 - safe), 9)
        size = round(answered * (score - (1 - safe)) / gap) if gap else None
        sizes = [None, None] if size is None else [size, answered - size]
    guards = {
        guard_name(name, logprob=logprob): Part(score=rate, n=size)
        for (name, rate), size in zip(rates.items(), sizes, strict=True)
        if rate is not None
    }
    return Part(score=score, n=answered), {k: v for k, v in counts.items() if v > 0}, guards
