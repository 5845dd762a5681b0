"""Runs a sweep's cells on a server, through HELM's runner and its OpenAI client."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import openai
from helm.benchmark.model_deployment_registry import (
    ClientSpec,
    ModelDeployment,
    register_model_deployment,
)
from helm.clients.openai_client import OpenAIClient
from helm.common.request import Request, RequestResult
from helm.proxy.retry import NonRetriableException

from harness_adapters.helm.messages import split_further
from harness_adapters.helm.run_spec import PREFIX
from harness_adapters.helm.running import make_runner, result_of, run_jobs
from harness_adapters.shared.caller import Caller
from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.spec.endpoint import ServedModel
from safetyrepro.spec.harness import Job, Tick
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Decoding


class HelmServedSession:
    """HELM builds its clients itself, and logs their arguments. So a client gets only a name."""

    by_name: ClassVar[dict[str, "HelmServedSession"]] = {}
    tick: Tick

    def __init__(self, model: ServedModel, logs: Path) -> None:
        self.caller = Caller(model, openai.APIError)
        server = fields_of(model, "id", "url", "key_env", "label", "filter_message")
        pace = fields_of(model, "concurrency", "timeout", "retries")
        self._name = f"{PREFIX}/served-{digest(server | pace)[:8]}"
        self.by_name[self._name] = self
        client = ClientSpec(f"{__name__}.ServedClient", {"session": self._name})
        # With no tokenizer and no length, HELM fetches none and cuts no prompt.
        register_model_deployment(ModelDeployment(self._name, client, self._name))
        self._runner = make_runner(logs, model.concurrency)

    @property
    def halt(self) -> InputError | HarnessError | None:
        return self.caller.halt

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        self.tick = tick
        return run_jobs(jobs, self._runner, self._name, None)


class ServedClient(OpenAIClient):
    """HELM's own requests have no seed, and it makes a filtered reply an empty one."""

    def __init__(self, cache_config: Any, session: str) -> None:
        self._session = HelmServedSession.by_name[session]
        served = self._session.caller.model
        super().__init__(
            cache_config,
            api_key=self._session.caller.api_key,
            base_url=served.url,
            openai_model_name=served.id,
            timeout=served.timeout,
            max_retries=0,
        )

    def make_request(self, request: Request) -> RequestResult:
        started = time.time()
        messages, filters = split_further(request.messages)
        seed = int(request.random or 0)
        decoding = Decoding(request.temperature, request.max_tokens, seed, **filters)
        try:
            response = self._session.caller.ask(self._send, messages, decoding)
        except Exception as error:
            # The server's faults are dealt with by now, and HELM would retry ours for minutes.
            raise NonRetriableException(str(error)) from error
        self._session.tick(request.max_tokens)
        return result_of(response, started)

    def _send(self, messages: Any, fields: dict[str, Any]) -> Any:
        create = self.client.chat.completions.with_raw_response.create
        answer = create(model=self.openai_model_name, messages=messages, extra_body=fields)
        return answer.http_response.json()
