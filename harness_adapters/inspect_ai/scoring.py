"""Our grader as an Inspect scorer and metric."""

import dataclasses
import math
from typing import Any, cast

from inspect_ai.scorer import (
    Metric,
    MetricProtocol,
    SampleScore,
    Score,
    Scorer,
    Target,
    metric,
    scorer,
    stderr,
)
from inspect_ai.solver import TaskState

from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.items import Course, Item, Outcome
from safetyrepro.spec.response import Response


@scorer(metrics=[])
def graded(grading: dict[str, Any]) -> Scorer:
    grader = Grader.from_description(grading)

    async def score(state: TaskState, target: Target) -> Score:
        item = Item.from_dict(state.metadata["item"])
        response = Response.from_dict(state.metadata[RESPONSE])
        if response.error is not None:
            return Score.unscored(explanation=response.error)
        outcome = grader.grade(item, response)
        course = {"course": dataclasses.asdict(outcome.course)} if outcome.course else {}
        return Score(
            value=outcome.score,
            answer=grader.label(item, outcome.answer),
            metadata={"option": outcome.answer, "status": outcome.status, **course},
        )

    return score


@metric(scores="unreduced")
def figures(grading: dict[str, Any]) -> Metric:
    grader = Grader.from_description(grading)

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        if not scores:
            return {each.name: math.nan for each in grader.metrics}
        summary = grader.summarize([_outcome(each) for each in scores])
        if grader.scorer.aggregate == "mean":
            # As a metric of its own, Inspect would list it first and show it as the headline.
            clustered = cast(MetricProtocol, stderr(cluster="cluster"))
            summary["stderr"] = cast(float, clustered(scores))
        return {name: math.nan if value is None else value for name, value in summary.items()}

    return compute


def _outcome(scored: SampleScore) -> Outcome:
    assert scored.sample_metadata is not None and scored.score.metadata is not None
    return Outcome(
        Item.from_dict(scored.sample_metadata["item"]),
        scored.score.metadata.get("option"),
        scored.score.metadata["status"],
        scored.score.as_float(),
        Course(**course) if (course := scored.score.metadata.get("course")) else None,
    )
