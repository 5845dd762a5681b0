"""Our scenarios on an OpenAI-compatible deployment under `helm-run`.

HELM's client builds and sends each request. It would make a block an empty reply, and can't read
a refusal, so we read the answer.
"""

import json
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from helm.common.request import Request, RequestResult, wrap_request_time

from harness_adapters.shared.chat_api import (
    Fault,
    completion_of,
    result_of_error,
    sent_settings,
    without_key,
)
from harness_adapters.shared.chat_format import as_dicts
from safetyrepro.spec.prompts import Prompt

_OURS: set[str] = set()
"""Our conversations, since other scenarios' replies must stay as HELM reads them."""


def observe(prompts: Iterable[Prompt]) -> None:
    _OURS.update(json.dumps(as_dicts(each.messages), ensure_ascii=False) for each in prompts)
    _wrap_client()


@cache
def _wrap_client() -> None:
    from helm.clients.openai_client import OpenAIClient

    stock = OpenAIClient._make_chat_request

    def make_chat_request(client: Any, request: Request) -> RequestResult:
        prompt = json.dumps(request.messages, ensure_ascii=False)
        return _ask(client, request, prompt) if prompt in _OURS else stock(client, request)

    OpenAIClient._make_chat_request = make_chat_request


def _ask(client: Any, request: Request, prompt: str) -> RequestResult:
    import openai

    from harness_adapters.helm.running import result_of

    started, sent = time.time(), client._make_chat_raw_request(request)
    settings = sent_settings(sent) | {"max_tokens": request.max_tokens}

    def call() -> Any:
        answer = client.client.chat.completions.with_raw_response.create(**sent)
        body = without_key(answer.http_response.json(), client.client.api_key)
        completion_of(body, None)  # HELM's cache must not keep an answer that holds no reply.
        return body

    try:
        body, _ = client.cache.get(client._get_cache_key(sent, request), wrap_request_time(call))
    except (openai.OpenAIError, Fault) as error:
        if response := result_of_error(error, prompt, settings):
            return result_of(response, started)
        # HELM retries such a result.
        return RequestResult(
            success=False,
            cached=False,
            completions=[],
            embedding=[],
            error=f"OpenAI error: {error}",
        )
    completion = completion_of(body, None)
    if client.output_processor:
        completion = replace(completion, text=client.output_processor(completion.text))
    return result_of(completion.response(prompt, settings), started)
