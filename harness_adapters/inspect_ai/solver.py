"""The solver of our tasks: it asks the model, and leaves a `Response` in the sample's metadata."""

import dataclasses
import json
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    Model,
    ModelName,
    ModelOutput,
    get_model,
)
from inspect_ai.model._generate_config import active_generate_config
from inspect_ai.solver import Generate, Solver, TaskState, solver

from harness_adapters.inspect_ai.by_hand import observing, response_of
from harness_adapters.inspect_ai.keys import BRIEF, CANDIDATES
from harness_adapters.inspect_ai.scaffolding import Brief, Calls, scaffolded
from harness_adapters.shared.refusals import no_logprobs
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import PROVENANCE, RESPONSE, describe, identify
from safetyrepro.spec.axes import DIRECT
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import SCAFFOLDS

_CHECKPOINTS: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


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
                state.metadata[PROVENANCE] = _provenance(model, grader)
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
    turns = [{"role": each.role, "content": each.text} for each in messages]
    prompt = json.dumps(turns, ensure_ascii=False)
    with observing(model, prompt):
        output = await model.generate(list(messages), config=config)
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
