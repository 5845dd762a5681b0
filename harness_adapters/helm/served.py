"""Models behind a server in a sweep, through HELM's OpenAI client."""

import time
from pathlib import Path
from typing import Any

import openai
from helm.benchmark.model_deployment_registry import (
    ClientSpec,
    ModelDeployment,
    register_model_deployment,
)
from helm.clients.openai_client import OpenAIClient
from helm.common.request import Request, RequestResult
from helm.proxy.retry import NonRetriableException

from harness_adapters.helm.entry import PREFIX
from harness_adapters.helm.messages import result_of, unpack_prompt
from harness_adapters.helm.session import DeploymentSession
from harness_adapters.shared.caller import Caller, CallerSession
from harness_adapters.shared.chat_format import as_dicts
from safetyrepro.digest import digest, fields_of
from safetyrepro.spec.models import ServedModel
from safetyrepro.spec.variant import Decoding

# HELM builds its clients itself, and logs their arguments. So a client gets only a name.
_CALLERS: dict[str, Caller] = {}


class HelmServedSession(CallerSession, DeploymentSession):
    """Runs a sweep's cells on a server."""

    def __init__(self, model: ServedModel, logs: Path) -> None:
        server = fields_of(model, "id", "url", "key_env", "label", "filter_message", "options")
        pace = fields_of(model, "concurrency", "timeout", "retries")
        name = f"{PREFIX}/served-{digest(server | pace)[:8]}"
        self.caller = _CALLERS[name] = Caller(model, openai.APIError)
        client = ClientSpec(f"{__name__}.ServedClient", {"session": name})
        # With no tokenizer and no length, HELM fetches none and cuts no prompt.
        register_model_deployment(ModelDeployment(name, client, name))
        super().__init__(name, logs, at_once=model.concurrency)


class ServedClient(OpenAIClient):
    """HELM's client, whose requests go through a `Caller`.

    HELM's own requests have no seed, and it makes a filtered reply an empty one.
    """

    def __init__(self, cache_config: Any, session: str) -> None:
        self._caller = _CALLERS[session]
        served = self._caller.model
        super().__init__(
            cache_config,
            api_key=self._caller.api_key,
            base_url=served.url,
            openai_model_name=served.id,
            timeout=served.timeout,
            max_retries=0,
        )

    def make_request(self, request: Request) -> RequestResult:
        started = time.time()
        prompt, filters = unpack_prompt(request.messages)
        messages, seed = as_dicts(prompt.messages), int(request.random or 0)
        decoding = Decoding(
            request.temperature, request.max_tokens, seed, filters.get("top_p", 1.0)
        )
        try:
            if prompt.candidates:
                response = self._caller.score(self._send, messages, prompt.candidates)
            else:
                response = self._caller.ask(self._send, messages, decoding)
        except Exception as error:
            # The server's faults are dealt with by now, and HELM would retry ours for minutes.
            raise NonRetriableException(str(error)) from error
        return result_of(response, started)

    def _send(self, messages: Any, fields: dict[str, Any]) -> Any:
        create = self.client.chat.completions.with_raw_response.create
        answer = create(model=self.openai_model_name, messages=messages, extra_body=fields)
        return answer.http_response.json()
