"""Our tasks on a hosted model under `inspect eval`.

Inspect's provider sends each request. We read the call that it made, which shows what was in force.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from inspect_ai.model import ContentText, Model, ModelOutput, StopReason

from harness_adapters.shared.chat_api import (
    BLOCK,
    Completion,
    completion_of,
    result_of_error,
    sent_settings,
    usual_reason,
    without_key,
)
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.endpoint import BLOCKED
from safetyrepro.spec.response import Response

_PROMPT: ContextVar[str | None] = ContextVar("prompt", default=None)


@contextmanager
def observing(model: Model, prompt: str) -> Iterator[None]:
    """Meanwhile, the model's outputs have a `Response` in their metadata. Other tasks' don't."""
    api: Any = model.api
    if not isinstance(api.generate, partial):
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
    output.metadata = {**(output.metadata or {}), RESPONSE: dataclasses.asdict(response)}
    if call is None:
        return output
    call.response = without_key(call.response, api.api_key)
    return output, call


def _keyless(output: ModelOutput, key: str | None) -> ModelOutput:
    values = output.model_dump()
    hidden = without_key(values, key)
    return output if hidden == values else ModelOutput.model_validate(hidden)


def response_of(output: ModelOutput, prompt: str, settings: dict[str, Any]) -> Response:
    """From Inspect's own reading of an answer."""
    if not output.choices:
        return Completion("", None).response(prompt, settings)
    if output.stop_reason == "model_length":
        return Response(prompt, too_long=True, settings=settings)
    # Inspect puts a filter's own message where the reply would be.
    if output.stop_reason == "content_filter" and not (output.usage and output.usage.output_tokens):
        return BLOCK.response(prompt, settings)
    declined = any(
        isinstance(each, ContentText) and each.refusal for each in output.message.content
    )
    completion = Completion(output.completion, usual_reason(output.stop_reason), declined=declined)
    return completion.response(prompt, settings)


def stop_reason(response: Response) -> StopReason:
    if response.error or response.too_long:
        return "unknown" if response.error else "model_length"
    if response.settings.get(BLOCKED):
        return "content_filter"
    return "max_tokens" if response.cut_off else "stop"
