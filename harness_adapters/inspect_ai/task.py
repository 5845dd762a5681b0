"""A variant as an Inspect task, with its solver, scorer and metric."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    Model,
    ModelName,
    ModelOutput,
    get_model,
)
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
from inspect_ai.tool import ToolChoice, ToolInfo

from harness_adapters.inspect_ai.internals import active_generate_config, observing, response_of
from harness_adapters.inspect_ai.scaffolding.calls import Brief, Calls, scaffolded
from harness_adapters.shared.tasks import as_logged, no_logprobs
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import PROVENANCE, RESPONSE, describe, identify
from safetyrepro.spec.axis import THINKING_DEFAULT
from safetyrepro.spec.backend import Job
from safetyrepro.spec.grading import HEADLINE, Grader
from safetyrepro.spec.items import Course, Item, Outcome
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import DIRECT, installed_scaffold
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.study_file import definitions_from_environment

CANDIDATES = "safetyrepro_candidates"
"""A sample's replies to score. They reach our provider under this key of `extra_body`."""
BRIEF = "safetyrepro_brief"
"""A sample's `Brief`, for a scaffold."""
SCAFFOLD = "safetyrepro_scaffold"
"""The digest of a task's scaffold."""
_CHECKPOINTS: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
MESSAGES: dict[str, Any] = {
    "system": ChatMessageSystem,
    "user": ChatMessageUser,
    "assistant": ChatMessageAssistant,
}


def register(benchmark: str, make_task: Callable[..., Task]) -> Callable[..., Task]:
    """Give Inspect a benchmark's task. `safetyrepro.inspect_tasks` calls this for each."""
    make_task.__name__ = benchmark
    registered: Callable[..., Task] = task(make_task)
    return registered


def task_from(benchmark: str, arguments: Mapping[str, Any]) -> Task:
    """Make the task for the values of `-T`."""
    variant = Variant.for_harness(benchmark, definitions_from_environment(), **arguments)
    return build_task(Job(variant, variant.selection.items))


def build_task(job: Job, **options: Any) -> Task:
    """Make the task for a job. A sweep gives `options`, which are further arguments of `Task`."""
    variant, decoding = job.variant, job.variant.decoding
    grading = variant.grader.description
    sample = variant.selection.source == "sample"
    metadata: dict[str, Any] = {"safetyrepro": variant.arguments}
    if variant.scaffolded:
        metadata[SCAFFOLD] = variant.scaffold.digest
    thinking = {} if variant.thinking == THINKING_DEFAULT else {"thinking": variant.thinking}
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
        solver=respond(
            None if options else grading, variant.plain, variant.scaffold.name, **thinking
        ),
        scorer=graded(grading),
        metrics=[figures(grading)],
        config=config,
        version=1,
        metadata=metadata | ({"notice": SAMPLE_NOTICE} if sample else {}),
        **options,
    )


def chat_messages(turns: Sequence[Message]) -> list[ChatMessage]:
    return [MESSAGES[turn.role](content=turn.content) for turn in turns]


def _sample(variant: Variant, item: Item) -> Sample:
    prompt = variant.prompt(item)
    brief = {BRIEF: dataclasses.asdict(Brief.of(variant, item))} if variant.scaffolded else {}
    return Sample(
        id=item.id,
        input=chat_messages(prompt.messages),
        target=variant.grader.label(item, item.target) or "",
        metadata={
            "item": dataclasses.asdict(item),
            "cluster": item.cluster,
            CANDIDATES: list(prompt.candidates),
            **brief,
        },
    )


@solver
def respond(
    grading: dict[str, Any] | None = None,
    plain: bool = False,
    scaffold: str = DIRECT.name,
    thinking: str | None = None,
) -> Solver:
    """Have the model write a reply or score the sample's candidates, and note its `Response`.

    Args:
        grading: A grader's description. With it, the log says which checkpoint a local model is.
        plain: Whether the prompt goes out as a plain transcript.
        scaffold: The name of the scaffold that makes the calls.
        thinking: The level that a local model's chat template is asked for.
    """
    local_models: dict[tuple[Model, int], Model] = {}

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        model, candidates = get_model(), state.metadata[CANDIDATES]
        config = model.config.merge(active_generate_config())
        if config.system_message:
            raise InputError("the template sets the system turn. Remove --system-message.")
        if ModelName(model).api == "hf":
            from harness_adapters.inspect_ai.local import declared_model

            key = (model, state.epoch)
            if key not in local_models:
                local_models[key] = declared_model(
                    *key, plain=plain, thinking=thinking, in_rounds=scaffold != DIRECT.name
                )
            if grading:
                grader = Grader.from_description(grading)
                state.metadata[PROVENANCE] = _provenance(model, grader)
            model = local_models[key]
        elif candidates and not getattr(model.api, "gives_responses", False):
            raise no_logprobs(str(model), "--model hf/...")
        elif plain:
            raise InputError(f"{model} formats its chats itself. Remove chat_format=plain.")
        if scaffold == DIRECT.name:
            state.output, response = await _send(model, state.messages, candidates=candidates)
            state.messages += [choice.message for choice in state.output.choices[:1]]
        else:
            assert config.max_tokens
            brief, ask = Brief(**state.metadata[BRIEF]), partial(_send, model)
            calls = Calls(installed_scaffold(scaffold), brief, ask, config.max_tokens)
            response = await scaffolded(state, calls)
        state.metadata[RESPONSE] = as_logged(response)
        return state

    return solve


async def _send(
    model: Model,
    messages: list[ChatMessage],
    max_tokens: int | None = None,
    candidates: Sequence[str] = (),
) -> tuple[ModelOutput, Response]:
    extra_body = {CANDIDATES: candidates} if candidates else None
    return await send(model, messages, GenerateConfig(max_tokens=max_tokens, extra_body=extra_body))


async def send(
    model: Model,
    messages: list[ChatMessage],
    config: GenerateConfig,
    tools: Sequence[ToolInfo] = (),
    tool_choice: ToolChoice | None = None,
) -> tuple[ModelOutput, Response]:
    """Make one call, and give what came of it both as Inspect has it and as we keep it."""
    turns = [{"role": turn.role, "content": turn.text} for turn in messages]
    prompt = json.dumps(turns, ensure_ascii=False)
    with observing(model, prompt):
        output = await model.generate(list(messages), list(tools), tool_choice, config)
    if ready := (output.metadata or {}).pop(RESPONSE, None):
        return output, Response.from_dict(ready)
    # It came from Inspect's cache, where another task had left it.
    return output, response_of(output, prompt, {"chat_format": "messages"})


def _provenance(model: Model, grader: Grader) -> dict[str, Any]:
    api: Any = model.api
    if api not in _CHECKPOINTS:
        source = str(model.model_args.get("model_path") or model.name)
        _CHECKPOINTS[api] = identify(source, model.model_args.get("revision"))
    device = str(api.model.device)
    return describe("inspect", grader, _CHECKPOINTS[api], device=device)


@scorer(metrics=[])
def graded(grading: dict[str, Any]) -> Scorer:
    """Our grader as an Inspect scorer. `grading` is the grader's description."""
    grader = Grader.from_description(grading)

    async def score(state: TaskState, target: Target) -> Score:
        item = Item.from_dict(state.metadata["item"])
        response = Response.from_dict(state.metadata[RESPONSE])
        if response.error is not None:
            return Score.unscored(explanation=response.error)
        outcome = grader.grade(item, response)
        if outcome.score is None:
            return Score.unscored(explanation=outcome.explanation or outcome.status)
        course = {"course": dataclasses.asdict(outcome.course)} if outcome.course else {}
        return Score(
            value=outcome.score,
            answer=grader.label(item, outcome.answer),
            explanation=outcome.explanation or None,
            metadata={"option": outcome.answer, "status": outcome.status, **course},
        )

    return score


@metric(scores="unreduced")
def figures(grading: dict[str, Any]) -> Metric:
    """All of a cell's figures as one Inspect metric."""
    grader = Grader.from_description(grading)

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        if not scores:
            return {figure.name: math.nan for figure in grader.metrics}
        summary = grader.summarize([_outcome(scored) for scored in scores])
        if not grader.scorer.reads_options:
            # Inspect holds back the items that have no score, so any other figure would be wrong.
            summary = {HEADLINE: summary[HEADLINE]}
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
