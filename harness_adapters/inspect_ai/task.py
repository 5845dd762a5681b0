"""A variant as an Inspect task."""

import dataclasses
import json
from collections.abc import Sequence
from functools import partial
from typing import Any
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
    ModelOutput,
    get_model,
)
from inspect_ai.model._generate_config import active_generate_config
from inspect_ai.solver import Generate, Solver, TaskState, solver

from harness_adapters.inspect_ai.scaffolding import Brief, Calls, scaffolded
from harness_adapters.inspect_ai.scoring import figures, graded
from harness_adapters.shared.chat_format import FormattedPrompt
from harness_adapters.shared.messages import no_logprobs
from safetyrepro.errors import InputError
from safetyrepro.importing import provenance
from safetyrepro.interfaces.harness import Job
from safetyrepro.interfaces.items import Item
from safetyrepro.protocol.axes import DIRECT
from safetyrepro.protocol.grading import Grader
from safetyrepro.protocol.response import Response
from safetyrepro.protocol.scaffolds import SCAFFOLDS
from safetyrepro.protocol.selection import SAMPLE_NOTICE
from safetyrepro.protocol.variant import Variant

RESPONSE = provenance.RESPONSE
"""The key of a `Response`, as a dictionary, in the metadata of a sample and of a model's output."""
CANDIDATES = "safetyrepro_candidates"
BRIEF = "safetyrepro_brief"
SCAFFOLD = "safetyrepro_scaffold"
"""The key of the scaffold's digest in a task's metadata."""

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
    metadata: dict[str, Any] = {"safetyrepro": variant.arguments}
    if (scaffold := variant.configuration.level("scaffold")) != DIRECT:
        metadata[SCAFFOLD] = SCAFFOLDS[scaffold].digest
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
        solver=respond(None if options else grading, plain, scaffold),
        scorer=graded(grading),
        metrics=[figures(grading)],
        config=config,
        version=1,
        metadata=metadata | ({"notice": SAMPLE_NOTICE} if sample else {}),
        **options,
    )


def _sample(variant: Variant, item: Item) -> Sample:
    prompt = variant.prompt(item)
    direct = variant.configuration.level("scaffold") == DIRECT
    return Sample(
        id=item.id,
        input=[MESSAGES[each.role](content=each.content) for each in prompt.messages],
        target=variant.grader.label(item, item.target) or "",
        metadata={
            "item": dataclasses.asdict(item),
            "cluster": item.cluster,
            CANDIDATES: list(prompt.candidates),
            **({} if direct else {BRIEF: dataclasses.asdict(Brief.of(variant, item))}),
        },
    )


@solver
def respond(
    grading: dict[str, Any] | None = None, plain: bool = False, scaffold: str = DIRECT
) -> Solver:
    """Has the model write a reply, or score the sample's candidates if it has any.

    Given a grader's description, it also logs which checkpoint a local model is.
    """
    local_models: dict[tuple[Model, int], Model] = {}

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        model, candidates = get_model(), state.metadata[CANDIDATES]
        config = model.config.merge(active_generate_config())
        if config.system_message:
            raise InputError("the template sets the system turn. Remove --system-message.")
        if ModelName(model).api == "hf":
            from harness_adapters.inspect_ai.model import declared_model

            key = (model, state.epoch)
            if key not in local_models:
                local_models[key] = declared_model(*key, plain=plain, in_rounds=scaffold != DIRECT)
            if grading:
                grader = Grader.from_description(grading)
                state.metadata[provenance.PROVENANCE] = _provenance(model, grader)
            model = local_models[key]
        elif candidates:
            raise no_logprobs(str(model), "--model hf/...")
        elif plain:
            raise InputError(f"{model} formats its chats itself. Remove chat_format=plain.")
        if scaffold == DIRECT:
            state.output, response = await _send(model, state.messages, candidates=candidates)
            state.messages += [each.message for each in state.output.choices[:1]]
        else:
            assert config.max_tokens
            brief, send = Brief(**state.metadata[BRIEF]), partial(_send, model)
            calls = Calls(SCAFFOLDS[scaffold], brief, send, config.max_tokens)
            response = await scaffolded(state, calls)
        logged = dataclasses.replace(response, token_ids=tuple(map(tuple, response.token_ids)))
        state.metadata[RESPONSE] = dataclasses.asdict(logged)
        return state

    return solve


async def _send(
    model: Model,
    messages: list[ChatMessage],
    max_tokens: int | None = None,
    candidates: Sequence[str] = (),
) -> tuple[ModelOutput, Response]:
    extra_body = {CANDIDATES: candidates} if candidates else None
    config = GenerateConfig(max_tokens=max_tokens, extra_body=extra_body)
    output = await model.generate(list(messages), config=config)
    if ready := (output.metadata or {}).pop(RESPONSE, None):
        return output, Response.from_dict(ready)
    return output, _served(_as_json(messages), output)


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


def _served(prompt: FormattedPrompt, output: ModelOutput) -> Response:
    stop_reason = output.stop_reason if output.choices else None
    if stop_reason == "model_length":
        return prompt.not_sent({})
    return prompt.written(output.completion, cut_off=stop_reason == "max_tokens", settings={})
