"""From a variant's responses to the records that a cell's file holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from safetyrepro.results.cell_file import Record
from safetyrepro.spec.grading import scorer_faults
from safetyrepro.spec.items import Item, Judgement, Outcome
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant


@dataclass(frozen=True)
class Reply:
    item: Item
    key: str
    response: Response
    judgement: Judgement | None = None


def scored_records(
    variant: Variant, replies: Sequence[Reply]
) -> tuple[list[Record], dict[str, float | None]]:
    """With the cell's metrics."""
    grader = variant.grader
    with scorer_faults(variant.selection.benchmark):
        outcomes = [grader.grade(each.item, each.response, each.judgement) for each in replies]
        metrics = grader.summarize(outcomes)
        return [_record(variant, *pair) for pair in zip(replies, outcomes, strict=True)], metrics


def _record(variant: Variant, reply: Reply, outcome: Outcome) -> Record:
    item = reply.item
    return Record(
        item=item.id,
        cluster=item.cluster,
        reply_key=reply.key,
        candidates=variant.prompt(item).candidates,
        response=reply.response,
        answer=variant.grader.label(item, outcome.answer),
        status=outcome.status,
        score=outcome.score,
        judgement=reply.judgement,
        facts=variant.grader.facts(item),
    )
