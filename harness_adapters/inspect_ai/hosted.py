"""Hosted models in a sweep, through Inspect's own provider for each, and its maker's SDK."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import anyio.from_thread
from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    ModelAPI,
    ModelCall,
    ModelOutput,
    get_model,
    modelapi,
)
from inspect_ai.tool import ToolChoice, ToolInfo

from harness_adapters.inspect_ai.internals import PrerequisiteError, init_dotenv, read_output
from harness_adapters.inspect_ai.session import ServerSession, through_caller
from harness_adapters.inspect_ai.task import CANDIDATES, MESSAGES
from harness_adapters.shared.caller import Caller, Fields
from harness_adapters.shared.chat_api import (
    Completion,
    Messages,
    RequestFault,
    completion_of,
    fault_of,
    http_fault,
    without_key,
)
from safetyrepro.errors import InputError
from safetyrepro.redaction import without_keys
from safetyrepro.spec.models import SERVER_SAID, ServedModel, names_in

_PREFIXES = {"azure": "openai/azure"}
_CLIENT_ARGUMENTS = {
    *("api_version", "region_name", "aws_region", "project", "location"),
    *("responses_api", "safety_settings", "betas"),
}
"""The `options` that set up a provider, and are no field of a request."""
_SPELLINGS = {
    "temperature": {"temperature"},
    "top_p": {"top_p", "topP"},
    "seed": {"seed"},
    "reasoning_effort": {
        *("reasoning_effort", "effort", "maxReasoningEffort"),
        *("thinking", "thinking_level", "thinking_budget", "thinkingLevel", "thinkingBudget"),
    },
}
"""What providers call the fields that Inspect may leave out with no more than a warning."""
_STATUS_OF_CODE = {"rate_limit_exceeded": 429, "server_error": 500}
_NETWORK = re.compile("connect|timeout|protocol|payload|reset|closed|readerror|decode", re.I)


class HostedSession(ServerSession):
    """Runs a sweep's cells on a hosted model."""

    def __init__(self, model: ServedModel, logs: Path) -> None:
        super().__init__(Caller(model, RequestFault), _registered, logs)


def connect(model: ServedModel) -> ModelAPI:
    """Inspect's provider for a model. It sends nothing yet, and raises if it lacks a key or SDK."""
    init_dotenv()
    name = f"{_PREFIXES.get(str(model.provider), model.provider)}/{model.id}"
    arguments = {key: x for key, x in model.options.items() if key in _CLIENT_ARGUMENTS}
    if model.provider == "anthropic":  # It passes on only a few of a request's further fields.
        arguments |= {
            "streaming": False,
            "timeout": model.timeout,
            "extra_body": _further_fields(model),
        }
    # A provider's usual key goes only to its usual address. On Azure, everyone has their own.
    is_elsewhere = model.url and not str(model.provider).startswith("azure")
    key = model.key() or ("none" if is_elsewhere else None)
    try:
        api = get_model(name, base_url=model.url, api_key=key, memoize=False, **arguments).api
    except (PrerequisiteError, TypeError, ValueError) as error:
        # Inspect's messages are marked up for a terminal.
        said = re.sub(r"\[/?(?:bold|blue)\]|ERROR: ", "", " ".join(str(error).split()))
        raise InputError(without_keys(said)) from None
    if hasattr(client := getattr(api, "client", None), "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]
    return api


def _further_fields(model: ServedModel) -> Fields:
    known = {*_CLIENT_ARGUMENTS, *GenerateConfig.model_fields}
    return {name: value for name, value in model.options.items() if name not in known}


class HostedProvider(ModelAPI):
    """One of Inspect's providers, whose requests go through a `Caller`.

    Inspect's own retries have no end, and it drops with a warning a setting that a model refuses.
    """

    gives_responses = True

    def __init__(self, caller: Caller) -> None:
        super().__init__(f"{caller.model.provider}/{caller.model.id}")
        self._caller, self._api = caller, connect(caller.model)
        self._thinking_budgets: dict[str | None, int] = {}
        """By effort, the tokens that a provider wants on top of the budget that it is given."""
        caller.key = caller.key or self._api.api_key

    def connection_key(self) -> str:
        return self.model_name

    async def aclose(self) -> None:
        await self._api.aclose()

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        messages = [{"role": turn.role, "content": turn.text} for turn in input]
        outputs: list[ModelOutput] = []
        # Only a harness's task has tools, or settings of its own.
        task_settings = config.model_dump(exclude_none=True, exclude={*_SPELLINGS, "max_tokens"})
        task_settings.get("extra_body", {}).pop(CANDIDATES, None)

        def send(turns: Messages, fields: Fields) -> Completion:
            if turns is messages:
                request = partial(self._request, input, tools, tool_choice, task_settings, fields)
            else:
                made = [MESSAGES[turn["role"]](content=turn["content"]) for turn in turns]
                request = partial(self._request, made, [], "none", {}, fields)
            output, call = anyio.from_thread.run(request)
            if turns is messages:
                outputs.append(output)
            return self._completion(output, call, fields)

        output = await through_caller(self._caller, send, messages, config, self.model_name)
        if outputs and outputs[-1].choices and outputs[-1].message.tool_calls:
            output.choices = outputs[-1].choices
        return output

    async def _request(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        task_settings: Fields,
        fields: Fields,
    ) -> tuple[ModelOutput, ModelCall | None]:
        config, effort = self._settings(task_settings, fields), fields.get("reasoning_effort")
        try:
            with anyio.fail_after(self._caller.model.timeout):
                sent = await self._api.generate(input, tools, tool_choice, config)
        except Exception as error:
            raise self._fault(error) from None
        output, call = sent if isinstance(sent, tuple) else (sent, None)
        if not isinstance(output, Exception):
            return output, call
        # Older Claude models turn an effort into a budget, which max_tokens must exceed.
        budget = re.search(r'"budget_tokens": (\d+)', json.dumps(call.request) if call else "")
        if budget and int(budget[1]) >= (config.max_tokens or 0):
            self._thinking_budgets[effort] = int(budget[1])
            return await self._request(input, tools, tool_choice, task_settings, fields)
        raise self._fault(output)

    def _settings(self, task_settings: Fields, fields: Fields) -> GenerateConfig:
        model, effort = self._caller.model, fields.get("reasoning_effort")
        given = task_settings | {
            name: x for name, x in fields.items() if name in GenerateConfig.model_fields
        }
        further = {**task_settings.get("extra_body", {}), **_further_fields(model)}
        if budget := fields.get("max_completion_tokens"):
            further["max_completion_tokens"] = budget
        else:
            given["max_tokens"] += self._thinking_budgets.get(effort, 0)
        if model.provider == "ollama" and effort == "none":  # Inspect passes on only an effort.
            further["reasoning_effort"] = effort
        # Asked for no summaries, Inspect makes no request of its own to see whether it gets any.
        return GenerateConfig(
            **{"reasoning_summary": "none", **given, "extra_body": further or None}
        )

    def _completion(
        self, output: ModelOutput, call: ModelCall | None, fields: Fields
    ) -> Completion:
        """Read an answer. Inspect makes an output even of an error that it recognizes."""
        key, body = self._caller.key, (call and call.response) or {}
        if output.choices and output.stop_reason == "model_length":
            raise RequestFault("too_long", "a prompt that is too long.")
        if call and call.error:
            raise RequestFault("blocked", "its filter acted.")
        sent = set(names_in(call.request)) if call else None
        if sent is not None and (lost := _further_fields(self._caller.model).keys() - sent):
            error = InputError(f"options: Inspect can't send {min(lost)} to this provider.")
            self._caller.stop(error)
            raise RequestFault("denied", str(error))
        unsent = (
            x for x in fields if sent is not None and sent.isdisjoint(_SPELLINGS.get(x, sent))
        )
        if not (output.choices or "choices" in body):
            raise RequestFault("passing", "an answer that holds no reply.")
        completion = completion_of(body, key) if "choices" in body else read_output(output, key)
        return replace(completion, unsent=frozenset(unsent))

    def _fault(self, error: Exception) -> RequestFault:
        """Classify what an SDK or Inspect raised. Each has its own place for the HTTP status."""
        key, model = self._caller.key, self._caller.model
        response, code = getattr(error, "response", None), getattr(error, "code", None)
        known: tuple[int, object, Mapping[str, str]] | None = None
        if isinstance(response, dict) and "ResponseMetadata" in response:  # botocore's.
            facts, said = response["ResponseMetadata"], response["Error"]
            told = {"message": said.get("Message"), "code": said.get("Code")}
            known = facts["HTTPStatusCode"], {"error": told}, facts.get("HTTPHeaders", {})
        elif isinstance(response, dict):  # OpenRouter's, which came with HTTP 200.
            known = int(response.get("code") or 500), {"error": response}, {}
        elif isinstance(code, int) and hasattr(error, "details"):  # Google's.
            known = code, error.details, {}
        elif response is None and code in _STATUS_OF_CODE:
            known = _STATUS_OF_CODE[code], {"error": {"message": str(error)}}, {}
        elif response is None and "limit: 0" in str(error):
            known = 429, {"error": {"message": str(error)}}, {}
        elif isinstance(status := getattr(error, "status_code", None), int) and not isinstance(
            getattr(response, "text", None), str
        ):  # Mistral's and Azure AI's.
            known = status, {"error": {"message": str(error)}}, {}
        if known:
            return http_fault(known[0], json.dumps(known[1]), known[2], key, model.filter_message)
        if hasattr(response, "status_code") or _NETWORK.search(type(error).__name__):
            return fault_of(error, key, model.filter_message)
        said = without_keys(without_key(" ".join(str(error).split())[:300], key))
        said = f"{type(error).__name__}.{SERVER_SAID}{said}"
        if self._api.should_retry(error):
            return RequestFault("passing", said, is_quota="RESOURCE_EXHAUSTED" in said)
        return RequestFault("rejected", said)


_registered: Any = modelapi("safetyrepro-hosted")(HostedProvider)
