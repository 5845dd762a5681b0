"""Models behind a server in a sweep, through Inspect's `openai-api` provider."""

from functools import partial
from pathlib import Path
from typing import Any

import anyio
import anyio.from_thread
import anyio.to_thread
import openai
from inspect_ai.model import ChatMessage, GenerateConfig, ModelOutput, modelapi
from inspect_ai.tool import ToolChoice, ToolInfo
from openai.types.chat import ChatCompletion

from harness_adapters.inspect_ai.internals import OpenAICompatibleAPI, as_openai
from harness_adapters.inspect_ai.session import ServerSession, through_caller
from harness_adapters.inspect_ai.task import CANDIDATES
from harness_adapters.shared.caller import Caller
from harness_adapters.shared.chat_api import without_key
from safetyrepro.spec.models import ServedModel

_OURS = ("model", "max_tokens", "max_completion_tokens", "temperature", "top_p", "seed")
"""The fields of a request that a `Caller` sets."""


class InspectServedSession(ServerSession):
    """Runs a sweep's cells on a server."""

    def __init__(self, model: ServedModel, logs: Path) -> None:
        super().__init__(Caller(model, openai.APIError), _registered, logs)


class ServedProvider(OpenAICompatibleAPI):
    """Inspect's provider, whose requests go through a `Caller`.

    Inspect's own retries have no end, and its log would keep errors that may quote the key.
    """

    gives_responses = True

    def __init__(self, caller: Caller) -> None:
        served = caller.model
        super().__init__(
            served.id,
            base_url=served.url,
            api_key=caller.api_key,
            service="safetyrepro",
            client_timeout=served.timeout,
            max_retries=0,
        )
        self._caller = caller

    def connection_key(self) -> str:
        # Inspect's own has the API key in it.
        return self.model_name

    async def proxy_endpoint(self) -> None:
        """Offer none, or Inspect might send the server requests of its own."""

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        messages: Any = await self.messages_to_openai(input)
        # Only a harness's task sets any of these.
        further = {
            k: v for k, v in self.completion_params(config, bool(tools)).items() if k not in _OURS
        }
        further |= further.pop("extra_body", None) or {}
        further.pop(CANDIDATES, None)
        if tools:
            further |= {"tools": self.tools_to_openai(tools), "tool_choice": as_openai(tool_choice)}
        bodies: list[Any] = []
        send = partial(self._send, messages, further, bodies)
        output = await through_caller(self._caller, send, messages, config, self.model_name)
        if further and bodies and output.stop_reason not in ("unknown", "model_length"):
            completion = ChatCompletion.construct(**without_key(bodies[-1], self._caller.api_key))
            output.choices = self.chat_choices_from_completion(completion, tools)
        return output

    def _send(
        self,
        asked: Any,
        further: dict[str, Any],
        bodies: list[Any],
        messages: Any,
        fields: dict[str, Any],
    ) -> Any:
        """Make a request. Any other than `asked` is the caller's test of the server."""
        create = self.client.chat.completions.with_raw_response.create
        fields = further | fields if messages is asked else fields
        request: Any = partial(
            create, model=self._caller.model.id, messages=messages, extra_body=fields
        )
        body = anyio.from_thread.run(request).http_response.json()
        if messages is asked:
            bodies.append(body)
        return body


_registered: Any = modelapi("safetyrepro-served")(ServedProvider)
