"""How a prompt travels in the messages of HELM's requests, and a response in its results."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness_adapters.shared.chat_api import (
    BLOCK,
    Completion,
    Messages,
    names_a_filter,
    sent_settings,
    usual_reason,
)
from harness_adapters.shared.chat_format import PLAIN, FormattedPrompt, as_dicts
from harness_adapters.shared.tasks import as_logged
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response

_CANDIDATE = "candidate"
"""The role of a message that is a reply to score. No HELM adapter sends turns with candidates."""
_SETTINGS = "settings"
"""The role of a last message that holds, as JSON, what HELM's adapter has no field for."""
_REFUSAL = "Received refusal from OpenAI API: "
_REASONING_MODEL = re.compile(r"openai/(?:o\d|gpt-5)")


def pack_prompt(prompt: Prompt, filters: Mapping[str, Any]) -> Messages:
    """Write a prompt, and its decoding's `top_p` and `top_k`, as a request's messages."""
    messages = as_dicts(prompt.messages)
    messages += [{"role": _CANDIDATE, "content": text} for text in prompt.candidates]
    form = {"plain": prompt.plain, "thinking": prompt.thinking}
    if settings := {name: value for name, value in form.items() if value} | dict(filters):
        messages.append({"role": _SETTINGS, "content": json.dumps(settings)})
    return messages


def unpack_prompt(messages: Messages) -> tuple[Prompt, dict[str, Any]]:
    """Read the prompt and the filters that `pack_prompt` wrote."""
    turns: list[Any] = [turn for turn in messages if turn["role"] not in (_CANDIDATE, _SETTINGS)]
    settings = json.loads(messages[-1]["content"]) if messages[-1]["role"] == _SETTINGS else {}
    prompt = Prompt(
        tuple(Message(turn["role"], turn["content"]) for turn in turns),
        tuple(turn["content"] for turn in messages if turn["role"] == _CANDIDATE),
        plain=settings.pop("plain", False),
        thinking=settings.pop("thinking", None),
    )
    return prompt, settings


def result_of(response: Response, started: float) -> Any:
    """Make a `RequestResult`. The whole response goes in `finish_reason`, which HELM saves."""
    # Not at the top, since logs are read without HELM.
    from helm.common.request import GeneratedOutput, RequestResult

    details = {RESPONSE: as_logged(response)}
    return RequestResult(
        success=True,
        cached=False,
        embedding=[],
        completions=[GeneratedOutput(response.text or "", 0.0, [], finish_reason=details)],
        request_time=time.time() - started,
        request_datetime=int(started),
    )


def response_in(result: Any) -> Response:
    """Read the response that `result_of` put in a `RequestResult`."""
    return Response.from_dict(result.completions[0].finish_reason[RESPONSE])


def response_of(state: Mapping[str, Any]) -> Response:
    """Read the response in a `RequestState`, given as a dictionary, from any of HELM's clients."""
    completion, request = state["result"]["completions"][0], state["request"]
    finish = completion.get("finish_reason") or {}
    if RESPONSE in finish:
        return Response.from_dict(finish[RESPONSE])
    if request.get("messages"):
        prompt = FormattedPrompt(json.dumps(request["messages"]), "messages")
    else:
        prompt = FormattedPrompt(request["prompt"], PLAIN)
    if state["prompt_truncated"]:
        return prompt.not_sent({})
    # HELM's other clients put an empty reply in the place of a block or a refusal.
    error, reason = state["result"].get("error") or "", usual_reason(finish.get("reason"))
    in_force = {"chat_format": prompt.chat_format}
    if error.startswith(_REFUSAL):
        declined = Completion(error.removeprefix(_REFUSAL), "stop", declined=True)
        return declined.response(prompt.text, in_force)
    if reason == BLOCK.finish_reason or names_a_filter(f"{error} {finish.get('reason')}"):
        return replace(BLOCK, text=completion["text"]).response(prompt.text, in_force)
    # Its OpenAI clients send these models no temperature.
    unsent = sent_settings({}) if _REASONING_MODEL.match(request.get("model", "")) else {}
    return prompt.written(completion["text"], cut_off=reason == "length", settings=unsent)
