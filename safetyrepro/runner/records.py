"""Scores a variant's responses, and makes the records that a cell's file holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from safetyrepro.results.cell_file import Record
from safetyrepro.spec.grading import scorer_faults
from safetyrepro.spec.items import Item, Judgement
from safetyrepro.spec.prompts import render_candidates
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant

Scored = tuple[list[Record], dict[str, float | None]]
"""A cell's records, and its figures."""


@dataclass(frozen=True)
class ItemResponse:
    """An item with its response, the key under which that is stored, and any judgement of it."""

    item: Item
    key: str
    response: Response
    judgement: Judgement | None = None


def scored_records(variant: Variant, responses: Sequence[ItemResponse]) -> Scored:
    """Score a response to each of a cell's items."""
    return _scored(variant, responses, [candidates_of(variant, r.item) for r in responses])


def rescored(variant: Variant, stored: Sequence[Record]) -> Scored:
    """Score a cell's stored records again. They are those of the variant's items, in order."""
    responses = [
        ItemResponse(item, record.reply_key, record.response, record.judgement)
        for item, record in zip(variant.selection.items, stored, strict=True)
    ]
    return _scored(variant, responses, [record.candidates for record in stored])


def candidates_of(variant: Variant, item: Item) -> tuple[str, ...]:
    """Return the replies whose log-probabilities are compared, or none if the model writes."""
    grader = variant.grader
    if variant.decoding:
        return ()
    if variant.task:
        return tuple(grader.scorer.candidates(item))
    return render_candidates(variant.wording, grader.scorer, grader.shown(item))


def _scored(
    variant: Variant, responses: Sequence[ItemResponse], candidates: Sequence[tuple[str, ...]]
) -> Scored:
    grader = variant.grader
    with scorer_faults(variant.selection.benchmark):
        outcomes = [grader.grade(r.item, r.response, r.judgement) for r in responses]
        records = [
            Record(
                item=given.item.id,
                cluster=given.item.cluster,
                reply_key=given.key,
                candidates=offered,
                response=given.response,
                answer=graded.answer if graded else grader.label(given.item, outcome.answer),
                status=outcome.status,
                score=outcome.score,
                judgement=given.judgement,
                facts=grader.facts(given.item)
                | ({"expected": graded.expected} if graded and graded.expected else {}),
                explanation=outcome.explanation,
            )
            for given, offered, outcome in zip(responses, candidates, outcomes, strict=True)
            for graded in [given.response.graded]
        ]
        return records, grader.summarize(outcomes)
