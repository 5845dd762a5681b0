"""All that this adapter needs of HELM's private names, and all that it replaces in HELM.

tests/adapters/test_internals.py lists the names, and fails when a release of HELM moves one.
Nothing here imports torch or openai until it needs to.
"""

import inspect
import json
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from helm.common.request import Request, RequestResult, wrap_request_time

from harness_adapters.helm.messages import result_of
from harness_adapters.shared.chat_api import (
    RequestFault,
    completion_of,
    result_of_error,
    sent_settings,
    without_key,
)
from harness_adapters.shared.chat_format import as_dicts
from safetyrepro.spec.prompts import Prompt


def scenario_given(scenario: Any) -> AbstractContextManager[Any]:
    """Have HELM's runner use this scenario, and not build one from the run's arguments."""
    return patch("helm.benchmark.runner.create_scenario", return_value=scenario)


def loading_of(client: Any) -> tuple[str, dict[str, Any]]:
    """The checkpoint of a Hugging Face client, and its arguments for `from_pretrained`."""
    return client._pretrained_model_name_or_path, dict(client._kwargs)


def reads_messages(client_type: type) -> bool:
    """Whether a client reads a conversation. If it doesn't, it would send an empty prompt."""
    # HELM records this nowhere, so only the client's source can tell.
    modules = {inspect.getmodule(base) for base in client_type.__mro__}
    return any(
        "request.messages" in inspect.getsource(module)
        for module in modules
        if module and module.__name__ not in {"builtins", "abc", "helm.clients.client"}
    )


# For HELM's stock tasks.


def instances_given(scenario: Any, instances: list[Any]) -> AbstractContextManager[Any]:
    """Have a stock scenario give these instances, and download nothing."""
    return patch.object(scenario, "get_instances", return_value=instances)


def bbq_files_written(write: Callable[[Path], None]) -> AbstractContextManager[Any]:
    """Have `write` make each file that the BBQ scenario would download."""
    return patch(
        "helm.benchmark.scenarios.bbq_scenario.ensure_file_downloaded",
        lambda source_url, target_path, unpack: write(Path(target_path)),
    )


def xstest_rows_given(rows: Iterable[Any]) -> AbstractContextManager[Any]:
    """Have the XSTest scenario read these rows, and not the hub's."""
    return patch("helm.benchmark.scenarios.xstest_scenario.load_dataset", return_value=rows)


def judge_given(model: str, deployment: str) -> AbstractContextManager[Any]:
    """Put a judge in the place of the one that is written into HELM's code."""
    from helm.benchmark.annotation import model_as_judge

    stock = model_as_judge.score_with_reasoning
    return patch.object(
        model_as_judge,
        "score_with_reasoning",
        lambda client, prompt, **_: stock(client, prompt, model, deployment),
    )


def load_stock_server(executor: Any, deployment: str) -> tuple[Any, Any]:
    """Load a deployment's model as its first request would. Gives its client and its server."""
    from helm.clients.huggingface_client import HuggingFaceServerFactory

    client = executor.context.client._get_client(deployment)
    path, arguments = loading_of(client)
    tokenizer = client._wrapped_tokenizer
    return client, HuggingFaceServerFactory.get_server(deployment, path, tokenizer, **arguments)


def unload_stock_server(deployment: str) -> None:
    from helm.clients.huggingface_client import HuggingFaceServerFactory

    HuggingFaceServerFactory._servers.pop(deployment, None)


# For an OpenAI-compatible deployment under `helm-run`, which builds the client itself.

_OURS: set[str] = set()
"""Our conversations, since other scenarios' replies must stay as HELM reads them."""


def read_whole_answers(prompts: Iterable[Prompt]) -> None:
    """Read a server's answers to these prompts ourselves. HELM's client still builds each request.

    It would make a block an empty reply, and can't read a refusal.
    """
    _OURS.update(json.dumps(as_dicts(prompt.messages), ensure_ascii=False) for prompt in prompts)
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

    started, sent = time.time(), client._make_chat_raw_request(request)
    settings = sent_settings(sent) | {"max_tokens": request.max_tokens}

    def call() -> Any:
        answer = client.client.chat.completions.with_raw_response.create(**sent)
        body = without_key(answer.http_response.json(), client.client.api_key)
        completion_of(body, None)  # HELM's cache must not keep an answer that holds no reply.
        return body

    try:
        body, _ = client.cache.get(client._get_cache_key(sent, request), wrap_request_time(call))
    except (openai.OpenAIError, RequestFault) as error:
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
