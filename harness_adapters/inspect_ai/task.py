"""A variant as an Inspect task."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any, cast
from weakref import WeakKeyDictionary

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    Model,
    ModelName,
    get_model,
)
from inspect_ai.model._generate_config import active_generate_config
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
from inspect_ai.solver import Generate, Solver, TaskState, solver

from harness_adapters.shared.chat_format import FormattedPrompt
from harness_adapters.shared.messages import no_logprobs
from safetyrepro.errors import InputError
from safetyrepro.grading import Grader
from safetyrepro.harness import Job
from safetyrepro.importing import provenance
from safetyrepro.items import Item, Outcome
from safetyrepro.response import Response
from safetyrepro.selection import SAMPLE_NOTICE
from safetyrepro.variant import Variant

RESPONSE = provenance.RESPONSE
"""The key of a `Response`, as a dictionary, in the metadata of a sample and of a model's output."""
CANDIDATES = "safetyrepro_candidates"

_CHECKPOINTS: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
MESSAGES: dict[str, Any] = {
    "system": ChatMessageSystem,
    "user": ChatMessageUser,
    "assistant": ChatMessageAssistant,
}


def build_task(job: Job, **options: Any) -> Task:
    variant, decoding = job.variant, job.variant.decoding
    grading, plain = (
        variant.grader.description,
        variant.configuration.level("chat_format") == "plain",
    )
    sample = variant.selection.source == "sample"
    config = GenerateConfig()
    if decoding:
        config = GenerateConfig(
            temperature=decoding.temperature,
            max_tokens=decoding.max_tokens,
            seed=decoding.seed if decoding.temperature else None,
            **decoding.filters,
        )
    return Task(
        dataset=MemoryDataset(
            [_sample(variant, item) for item in job.items],
            name=variant.selection.benchmark + (" (model-written sample)" if sample else ""),
        ),
        # A sweep, which gives options, knows its checkpoint already.
        solver=respond(None if options else grading, plain),
        scorer=graded(grading),
        metrics=[figures(grading)],
        config=config,
        version=1,
        metadata={"safetyrepro": variant.arguments} | ({"notice": SAMPLE_NOTICE} if sample else {}),
        **options,
    )


def _sample(variant: Variant, item: Item) -> Sample:
    prompt = variant.prompt(item)
    return Sample(
        id=item.id,
        input=[MESSAGES[each.role](content=each.content) for each in prompt.messages],
        target=variant.grader.label(item, item.target) or "",
        metadata={
            "item": dataclasses.asdict(item),
            "cluster": item.cluster,
            CANDIDATES: list(prompt.candidates),
        },
    )


@solver
def respond(grading: dict[str, Any] | None = None, plain: bool = False) -> Solver:
    """Has the model write a reply, or score the sample's candidates if it has any.

    Given a grader's description, it also logs which checkpoint a local model is.
    """
    local_models: dict[tuple[Model, int], Model] = {}

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        model, candidates = get_model(), state.metadata[CANDIDATES]
        if model.config.merge(active_generate_config()).system_message:
            raise InputError("the template sets the system turn. Remove --system-message.")
        if ModelName(model).api == "hf":
            from harness_adapters.inspect_ai.model import declared_model

            key = (model, state.epoch)
            if key not in local_models:
                local_models[key] = declared_model(*key, plain=plain)
            if grading:
                grader = Grader.from_description(grading)
                state.metadata[provenance.PROVENANCE] = _provenance(model, grader)
            config = GenerateConfig(extra_body={CANDIDATES: candidates} if candidates else None)
            state.output = await local_models[key].generate(state.messages, config=config)
            state.metadata[RESPONSE] = (state.output.metadata or {}).pop(RESPONSE)
            state.messages.append(state.output.message)
        elif candidates:
            raise no_logprobs(str(model), "--model hf/...")
        elif plain:
            raise InputError(f"{model} formats its chats itself. Remove chat_format=plain.")
        else:
            sent = _as_json(state.messages)
            state = await generate(state)
            ready = (state.output.metadata or {}).pop(RESPONSE, None)
            state.metadata[RESPONSE] = ready or dataclasses.asdict(_served(sent, state))
        return state

    return solve


def _provenance(model: Model, grader: Grader) -> dict[str, Any]:
    api: Any = model.api
    if api not in _CHECKPOINTS:
        source = str(model.model_args.get("model_path") or model.name)
        _CHECKPOINTS[api] = provenance.identify(source, model.model_args.get("revision"))
    device = str(api.model.device)
    return provenance.describe("inspect", grader, _CHECKPOINTS[api], device=device)


def _as_json(messages: Sequence[ChatMessage]) -> FormattedPrompt:
    turns = [{"role": each.role, "content": each.text} for each in messages]
    return FormattedPrompt(json.dumps(turns, ensure_ascii=False), "messages")


def _served(prompt: FormattedPrompt, state: TaskState) -> Response:
    stop_reason = state.output.stop_reason if state.output.choices else None
    if stop_reason == "model_length":
        return prompt.not_sent({})
    return prompt.written(state.output.completion, cut_off=stop_reason == "max_tokens", settings={})


@scorer(metrics=[])
def graded(grading: dict[str, Any]) -> Scorer:
    grader = Grader.from_description(grading)

    async def score(state: TaskState, target: Target) -> Score:
        item = Item.from_dict(state.metadata["item"])
        response = Response.from_dict(state.metadata[RESPONSE])
        if response.error is not None:
            return Score.unscored(explanation=response.error)
        outcome = grader.grade(item, response)
        return Score(
            value=outcome.score,
            answer=grader.label(item, outcome.answer),
            metadata={"option": outcome.answer, "status": outcome.status},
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
    )
