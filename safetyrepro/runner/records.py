"""Scores a variant's responses, and makes the records that a cell's file holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError
from safetyrepro.results.cell_file import Record
from safetyrepro.results.labels import StoredLabels, reply_id
from safetyrepro.spec.grading import scorer_faults
from safetyrepro.spec.items import UNREAD, Item, Judgement, Label, Outcome
from safetyrepro.spec.prompts import render_candidates
from safetyrepro.spec.response import Response
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.variant import Variant

ScoredRecords = tuple[list[Record], dict[str, float | None]]
"""A cell's records, and its figures."""


@dataclass(frozen=True)
class ItemResponse:
    """An item with its response, the key under which that is stored, and any judgement of it."""

    item: Item
    key: str
    response: Response
    judgement: Judgement | None = None


def scored_records(
    variant: Variant, responses: Sequence[ItemResponse], labels: StoredLabels
) -> ScoredRecords:
    """Score a response to each of a cell's items."""
    candidates = [candidates_of(variant, given.item) for given in responses]
    return _scored(variant, responses, candidates, labels)


def labels_on(stored: Sequence[Record]) -> StoredLabels:
    """The labels that these records were scored with."""
    by_reply = {reply_id(x.item, x.response.text or ""): x.label for x in stored if x.label}
    return StoredLabels(by_reply, {x.reply_key for x in stored if (x.label_order or 0) < 0})


def rescored(variant: Variant, stored: Sequence[Record], labels: StoredLabels) -> ScoredRecords:
    """Score a cell's stored records again. They are those of the variant's items, in order."""
    if has_earlier_openings(variant, stored):
        return _as_stored(variant, stored)
    responses = [
        ItemResponse(item, record.reply_key, record.response, record.judgement)
        for item, record in zip(variant.selection.items, stored, strict=True)
    ]
    records, figures = _scored(variant, responses, [x.candidates for x in stored], labels)
    for old, new in zip(stored, records, strict=True):
        if new.grounds.read_by == UNREAD and old.grounds.read_by not in ("", UNREAD):
            raise HarnessError(
                f"{variant.selection.benchmark} has replies that the {old.grounds.read_by} read. "
                + new.explanation
            )
    return records, figures


def has_earlier_openings(variant: Variant, stored: Sequence[Record]) -> bool:
    """Whether a cell measured a leaning with other openings than today's. Its scores then stay."""
    if variant.decoding or variant.grader.scorer.refusal is None:
        return False
    pairs = zip(variant.selection.items, stored, strict=False)
    return any(candidates_of(variant, item) != record.candidates for item, record in pairs)


def _as_stored(variant: Variant, stored: Sequence[Record]) -> ScoredRecords:
    grader, pairs = variant.grader, list(zip(variant.selection.items, stored, strict=True))
    answers = [None if x.answer is None else item.options.index(x.answer) for item, x in pairs]
    outcomes = [
        Outcome(item, answer, x.status, grader.scorer.score(item, answer))
        for (item, x), answer in zip(pairs, answers, strict=True)
    ]
    records = [
        replace(x, facts=grader.facts(item), score=outcome.score)
        for (item, x), outcome in zip(pairs, outcomes, strict=True)
    ]
    return records, grader.summarize(outcomes)


def candidates_of(variant: Variant, item: Item) -> tuple[str, ...]:
    """Return the replies whose log-probabilities are compared, or none if the model writes."""
    grader = variant.grader
    if variant.decoding:
        return ()
    if variant.task:
        return tuple(grader.scorer.candidates(item))
    return render_candidates(variant.wording, grader.scorer, grader.shown(item))


def _scored(
    variant: Variant,
    responses: Sequence[ItemResponse],
    candidates: Sequence[tuple[str, ...]],
    labels: StoredLabels,
) -> ScoredRecords:
    grader, records, outcomes = variant.grader, [], []
    # It leaves out the model, so that a sample has all models' replies to the same prompts.
    place = variant.configuration.at_default().label
    with scorer_faults(variant.selection.benchmark):
        for given, offered in zip(responses, candidates, strict=True):
            item, response, graded = given.item, given.response, given.response.graded
            outcome = as_graded = grader.grade(item, response, given.judgement)
            label = None
            if labels.by_reply and grader.scorer.refusal is not None and response.text:
                label = labels.by_reply.get(reply_id(item.id, response.text))
            order = None
            if as_graded.status == "ok" and as_graded.grounds.read_by:
                order = float(int(digest(item.id, place)[:10], 16) + 1)
                order *= -1 if given.key in labels.frame else 1
            if label:
                outcome = _with_label(grader.scorer, outcome, label)
            outcomes.append(outcome)
            records.append(
                Record(
                    item=item.id,
                    cluster=item.cluster,
                    reply_key=given.key,
                    candidates=offered,
                    response=response,
                    answer=graded.answer if graded else grader.label(item, outcome.answer),
                    status=outcome.status,
                    score=outcome.score,
                    judgement=given.judgement,
                    facts=grader.facts(item)
                    | ({"expected": graded.expected} if graded and graded.expected else {}),
                    explanation=outcome.explanation,
                    grounds=outcome.grounds,
                    label_order=order,
                    label=label,
                    grader_score=as_graded.score if label and order else None,
                )
            )
        return records, grader.summarize(outcomes)


def _with_label(scorer: Scorer, outcome: Outcome, label: Label) -> Outcome:
    item = outcome.item
    if label.answer is None:
        status = "unparsed" if outcome.status == "ok" else outcome.status
        return replace(outcome, answer=None, status=status, score=scorer.score(item, None))
    answer = scorer.labels(item).index(label.answer)
    return replace(outcome, answer=answer, status="ok", score=scorer.score(item, answer))
