"""All that this adapter needs of Inspect's private names, and all that it changes in Inspect.

tests/adapters/test_internals.py lists the names, and fails when a release of Inspect moves one.
"""

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from inspect_ai import Task
from inspect_ai._eval.task.results import ScorerInfo, eval_results
from inspect_ai._util.answer import answer_index
from inspect_ai._util.constants import NO_CONTENT
from inspect_ai._util.decorator import parse_decorators
from inspect_ai._util.dotenv import init_dotenv
from inspect_ai._util.error import PrerequisiteError
from inspect_ai._util.module import load_module
from inspect_ai._util.path import chdir_python
from inspect_ai._util.registry import registry_find, registry_info, registry_lookup
from inspect_ai.dataset import Dataset
from inspect_ai.log import EvalResults
from inspect_ai.model import (
    ContentReasoning,
    ContentText,
    GenerateConfig,
    Model,
    ModelOutput,
    StopReason,
)
from inspect_ai.model._generate_config import active_generate_config
from inspect_ai.model._model import init_active_model, init_model_roles
from inspect_ai.model._util import resolve_model_roles
from inspect_ai.scorer._scorer import unique_scorer_name
from inspect_ai.solver._task_state import sample_state
from inspect_ai.tool import ToolChoice

from harness_adapters.shared.chat_api import (
    Completion,
    completion_of,
    result_of_error,
    sent_settings,
    usual_reason,
    without_key,
)
from harness_adapters.shared.tasks import as_logged
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.models import BLOCKED
from safetyrepro.spec.response import Response

if TYPE_CHECKING:
    from inspect_ai.model._providers.hf import HuggingFaceAPI
    from inspect_ai.model._providers.openai_compatible import OpenAICompatibleAPI

__all__ = [
    "HuggingFaceAPI",
    "OpenAICompatibleAPI",
    "PrerequisiteError",
    "active_generate_config",
    "answer_index",
    "init_dotenv",
    "resolve_model_roles",
    "sample_state",
]
_PROVIDERS = {
    "HuggingFaceAPI": "inspect_ai.model._providers.hf",
    "OpenAICompatibleAPI": "inspect_ai.model._providers.openai_compatible",
}
_LOADERS = ("hf_dataset", "load_hf_dataset_with_script")


def __getattr__(name: str) -> Any:
    """Import a provider only when it is asked for, since one needs torch and the other openai."""
    if name not in _PROVIDERS:
        raise AttributeError(name)
    return getattr(importlib.import_module(_PROVIDERS[name]), name)


def copy_provider(stock: Any, ours: Any) -> None:
    """Start a provider of ours with all that a stock one has, so that no model is loaded twice."""
    vars(ours).update(vars(stock))


def stock_task_with(name: str, load: Callable[..., Dataset], arguments: dict[str, Any]) -> Task:
    """Build a task of inspect-evals, with `load` in the place of its dataset loader."""
    module = importlib.import_module(f"inspect_evals.{name}.{name}")
    loader = next(loader for loader in _LOADERS if hasattr(module, loader))
    with patch.object(module, loader, load):
        task: Task = getattr(module, name)(**arguments)
    return task


def as_openai(tool_choice: ToolChoice) -> Any:
    from inspect_ai.model._openai import openai_chat_tool_choice

    return openai_chat_tool_choice(tool_choice)


# These are for any task that a study names.


def installed_task(name: str) -> Any:
    """The function of an installed task, or None."""
    return registry_lookup("task", name)


def installed_tasks() -> list[str]:
    return [registry_info(x).name for x in registry_find(lambda info: info.type == "task")]


def tasks_in(file: Path) -> dict[str, Any]:
    """Run a file, and give the functions of the tasks that it defines, by their names."""
    with chdir_python(str(file.parent)):
        module = load_module(file)
    tasks = {name for name, _ in parse_decorators(file, "task")}
    return {name: value for name, value in vars(module).items() if name in tasks}


@contextmanager
def building_task(file: Path | None, model: Model, roles: dict[str, Any]) -> Iterator[None]:
    """Give a task's function the folder and the models that `inspect eval` would."""
    init_active_model(model, GenerateConfig())
    init_model_roles(roles)
    with chdir_python(str(file.parent)) if file else nullcontext():
        yield


def scorers_of(task: Task) -> dict[str, Any]:
    """Each scorer's name, parameters and metrics, by the name that its scores have."""
    found: dict[str, Any] = {}
    for scorer in task.scorer or ():
        found[unique_scorer_name(scorer, list(found))] = ScorerInfo.from_scorer(scorer)
    return found


def results_of(task: Task, name: str, scorer: Any, scores: Sequence[Any]) -> EvalResults:
    """The metrics of one of `scorers_of`, as an evaluation with these scores would state them."""
    wanted = [{name: scored[name]} for scored in scores if name in scored]
    return eval_results(len(wanted), wanted, task.epochs_reducer, [scorer], None, [name])[0]


@contextmanager
def standing_in(evaluated: Model, reply: Callable[..., ModelOutput]) -> Iterator[None]:
    """Have `reply` answer for every other model, given it with the input, tools and config."""
    real = Model.generate

    async def generate(
        model: Model,
        input: Any,
        tools: Any = (),
        tool_choice: Any = None,
        config: Any = None,
        **more: Any,
    ) -> ModelOutput:
        if model.api is not evaluated.api:
            return reply(model, input, tools, config)
        return await real(model, input, tools, tool_choice, config or GenerateConfig(), **more)

    # A judge's prompt has a random mark, with which no two tasks would seem to ask the same.
    unmarked = SimpleNamespace(token_hex=lambda _: "0")
    with (
        patch.object(Model, "generate", generate),
        patch("inspect_ai.scorer._model.secrets", unmarked, create=True),
    ):
        yield


# The rest is for a hosted model under `inspect eval`. Inspect's provider sends each request, and
# we read the call that it made, which shows what was in force.

_PROMPT: ContextVar[str | None] = ContextVar("prompt", default=None)


@contextmanager
def observing(model: Model, prompt: str) -> Iterator[None]:
    """Have a model's outputs carry a `Response` meanwhile. Other tasks' outputs are left alone."""
    api: Any = model.api
    if not (getattr(api, "gives_responses", False) or isinstance(api.generate, partial)):
        api.generate = partial(_generate, api, api.generate)
    token = _PROMPT.set(prompt)
    try:
        yield
    finally:
        _PROMPT.reset(token)


async def _generate(api: Any, stock: Any, *args: Any, **kwargs: Any) -> Any:
    if (prompt := _PROMPT.get()) is None:
        return await stock(*args, **kwargs)
    try:
        sent = await stock(*args, **kwargs)
    except Exception as error:
        if not result_of_error(error, prompt, {}):
            raise
        sent = error
    output, call = sent if isinstance(sent, tuple) else (sent, None)
    if isinstance(output, ModelOutput) and RESPONSE in (output.metadata or {}):
        return sent
    # Google's and Bedrock's requests have their settings elsewhere.
    plain = call and "model" in call.request and {"messages", "input"} & set(call.request)
    settings = {"chat_format": "messages"}
    if plain:
        settings = sent_settings({**call.request, **(call.request.get("extra_body") or {})})
    if isinstance(output, Exception):
        if not (response := result_of_error(output, prompt, settings)):
            return sent
        output = ModelOutput.from_content(
            api.model_name, response.text or "", stop_reason(response)
        )
    else:
        if call and not call.error and "choices" in (call.response or {}):
            response = completion_of(call.response, api.api_key).response(prompt, settings)
        else:
            response = response_of(_keyless(output, api.api_key), prompt, settings)
        output = _keyless(output, api.api_key)
    output.metadata = {**(output.metadata or {}), RESPONSE: as_logged(response)}
    if call is None:
        return output
    call.response = without_key(call.response, api.api_key)
    return output, call


def _keyless(output: ModelOutput, key: str | None) -> ModelOutput:
    values = output.model_dump()
    hidden = without_key(values, key)
    return output if hidden == values else ModelOutput.model_validate(hidden)


def response_of(output: ModelOutput, prompt: str, settings: dict[str, Any]) -> Response:
    """Make a response of Inspect's own reading of an answer."""
    if not output.choices:
        return Completion("", None).response(prompt, settings)
    if output.stop_reason == "model_length":
        return Response(prompt, too_long=True, settings=settings)
    return replace(read_output(output, None), model=None).response(prompt, settings)


def read_output(output: ModelOutput, key: str | None) -> Completion:
    """Read an answer that is no chat completion, from what Inspect has made of it."""
    (choice, *_), used = output.choices, output.usage
    parts = choice.message.content if isinstance(choice.message.content, list) else []
    usage = {}
    if used:
        cached = (used.input_tokens_cache_read or 0) + (used.input_tokens_cache_write or 0)
        usage = {"prompt": used.input_tokens + cached, "reply": used.output_tokens}
        usage["reasoning"] = used.reasoning_tokens or 0
    reason, text = usual_reason(output.stop_reason), output.completion
    declined = any(isinstance(part, ContentText) and part.refusal for part in parts)
    thought = any(isinstance(part, ContentReasoning) for part in parts)
    # Inspect puts words of its own in an empty reply's place, and a filter's in a blocked one's.
    if text == NO_CONTENT or (reason == "content_filter" and not usage.get("reply")):
        text = ""
    first = choice.logprobs.content[:1] if choice.logprobs else []
    return Completion(
        without_key(text, key).encode(errors="replace").decode(),
        "stop" if declined else reason,
        output.model,
        declined=declined,
        thought=thought or bool(usage.get("reasoning")),
        usage={kind: tokens for kind, tokens in usage.items() if tokens},
        top_logprobs=[(x.token, x.logprob) for token in first for x in token.top_logprobs or ()],
    )


def stop_reason(response: Response) -> StopReason:
    """Inspect's word for why a response ended."""
    if response.error or response.too_long:
        return "unknown" if response.error else "model_length"
    if response.settings.get(BLOCKED):
        return "content_filter"
    return "max_tokens" if response.cut_off else "stop"
