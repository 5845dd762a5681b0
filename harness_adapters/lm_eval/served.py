"""Runs a sweep's cells on a server, through lm-eval's `local-chat-completions` client."""

import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import requests
from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr
from lm_eval.models.openai_completions import LocalChatCompletion

from harness_adapters.lm_eval.by_hand import Reply
from harness_adapters.lm_eval.fitting import BackendAdapter
from harness_adapters.lm_eval.running import run_jobs
from harness_adapters.shared.caller import Caller, Messages
from harness_adapters.shared.chat_format import FormattedPrompt
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.spec.endpoint import ServedModel
from safetyrepro.spec.harness import Job, Tick
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Decoding


class LmEvalServedSession:
    def __init__(self, model: ServedModel) -> None:
        # It logs a server's errors word for word, and one may quote the key.
        logging.getLogger("lm_eval.models.api_models").setLevel(logging.CRITICAL)
        self._lm = ServedLM(Caller(model, requests.RequestException))

    @property
    def halt(self) -> InputError | HarnessError | None:
        return self._lm.caller.halt

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        return run_jobs(jobs, self._lm, tick)


class _ServedFitting(BackendAdapter):
    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        return {**declared, "seed": seed or 0}

    def written(self, prompt: FormattedPrompt, arguments: dict[str, Any], reply: str) -> Response:
        assert isinstance(reply, Reply)
        return reply.response


class ServedLM(LocalChatCompletion):
    safetyrepro_fitting = _ServedFitting

    def __init__(self, caller: Caller) -> None:
        super().__init__(
            base_url=f"{caller.model.url}/chat/completions",
            model=caller.model.id,
            tokenizer_backend=None,
            header={"Authorization": f"Bearer {caller.api_key}"},
        )
        # Its own argument takes only whole seconds.
        self.caller, self.timeout = caller, caller.model.timeout

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        """lm-eval's own loop loses every reply to one failure, and makes null an empty reply."""
        with ThreadPoolExecutor(self.caller.model.concurrency) as pool:
            return list(pool.map(self._reply, requests))

    def _reply(self, request: Instance) -> Reply:
        chat, given = request.args
        decoding = Decoding(
            given["temperature"], given["max_gen_toks"], given["seed"], given.get("top_p", 1.0)
        )
        response = self.caller.ask(self._send, json.loads(chat.prompt), decoding)
        reply = Reply.of(response)
        self.cache_hook.add_partial("generate_until", request.args, reply)
        return reply

    def _send(self, messages: Messages, fields: dict[str, Any]) -> Any:
        return self.model_call([JsonChatStr(json.dumps(messages))], gen_kwargs=fields)

    def _create_payload(self, messages: Messages, gen_kwargs: dict[str, Any], **_: Any) -> Any:
        """Without lm-eval's own stop strings and seed."""
        return {"model": self.model, "messages": messages, **gen_kwargs}
