"""Runs a sweep's cells on a server, through lm-eval's `local-chat-completions` client."""

import copy
import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import requests
import tenacity
from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr
from lm_eval.models.openai_completions import LocalChatCompletion
from tqdm import tqdm

from harness_adapters.lm_eval.adapter import BackendAdapter, warn_once
from harness_adapters.lm_eval.session import run_jobs
from harness_adapters.shared.caller import Caller, Messages
from harness_adapters.shared.chat_api import completion_of, result_of_error, sent_settings
from harness_adapters.shared.chat_format import FormattedPrompt
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.spec.endpoint import ServedModel
from safetyrepro.spec.harness import Job, Tick
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Decoding

# MERGED Our tasks on a chat API under `lm_eval`'s own command.
# MERGED
# MERGED lm-eval builds and sends each request. It would keep only the text of the answer, so we read that.


_OURS = "safetyrepro"
"""Marks our requests' arguments, since other tasks' replies must stay as lm-eval reads them."""


class Reply(str):
    """lm-eval passes only text from a model to a task."""

    response: Response

    @classmethod
    def of(cls, response: Response) -> "Reply":
        reply = cls(response.text or "")
        reply.response = response
        return reply


class ChatApiFitting(BackendAdapter):
    def __init__(self, lm: Any, *, chat: bool) -> None:
        super().__init__(lm, chat=chat)
        lm.generate_until = partial(self._generate, lm.generate_until)

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        arguments = super().generation_arguments(declared, seed, plain)
        sent = self._payload([{"role": "user", "content": ""}], arguments)["temperature"]
        if sent != arguments["temperature"]:
            warn_once(
                f"SafetyRepro: lm-eval sends temperature {sent} to a model of this name, and that "
                "is what is recorded. --model local-chat-completions sends the task's own."
            )
        return {**arguments, "temperature": sent, "do_sample": sent > 0, _OURS: True}

    def written(self, prompt: FormattedPrompt, arguments: dict[str, Any], reply: str) -> Response:
        assert isinstance(reply, Reply)
        return reply.response

    def _payload(self, messages: Any, arguments: dict[str, Any]) -> Any:
        lm, given = self._lm, copy.deepcopy(arguments)
        return lm._create_payload(messages, gen_kwargs=given, seed=lm._seed, eos=lm.eos_string)

    def _generate(
        self, stock: Callable[..., list[str]], requests: list[Instance], **options: Any
    ) -> list[str]:
        others = [each for each in requests if _OURS not in each.args[1]]
        ours = [each for each in requests if _OURS in each.args[1]]
        theirs = iter(stock(others, **options) if others else ())
        with ThreadPoolExecutor(max(1, self._lm._concurrent)) as pool:
            asked = pool.map(self._reply, ours)
            replies = iter(list(tqdm(asked, total=len(ours), desc="Requesting API")))
        return [next(replies if _OURS in each.args[1] else theirs) for each in requests]

    def _reply(self, request: Instance) -> Reply:
        retrying = tenacity.Retrying(
            stop=tenacity.stop_after_attempt(self._lm.max_retries),
            wait=tenacity.wait_exponential(0.5, min=1, max=10),
            reraise=True,
        )
        reply = Reply.of(retrying(self._ask, *request.args))
        self._lm.cache_hook.add_partial("generate_until", request.args, reply)
        return reply

    def _ask(self, chat: Any, marked: dict[str, Any]) -> Response:
        lm, arguments = self._lm, {name: each for name, each in marked.items() if name != _OURS}
        payload = self._payload(lm.create_message([chat]), arguments)
        budget = payload.get("max_tokens") or payload["max_completion_tokens"]
        settings = sent_settings(payload) | {"max_tokens": budget}
        if payload["temperature"] and "seed" in payload:
            settings["seed"] = payload["seed"]
        header = lm.header.get("Authorization") or lm.header.get("x-api-key") or ""
        key = header.removeprefix("Bearer").strip()
        try:
            body = lm.model_call([chat], gen_kwargs=arguments)
        except Exception as error:
            if response := result_of_error(error, chat.prompt, settings):
                return response
            raise
        if "stop_reason" in body:  # Anthropic's own API.
            body = {"choices": [{"message": body, "finish_reason": body["stop_reason"]}]}
        completion = completion_of(body, key)
        if end := getattr(lm, "think_end_token", None):
            _, ended, text = completion.text.rpartition(end)
            unfinished = not ended and completion.finish_reason == "length"
            completion = replace(completion, text="" if unfinished else text)
        return completion.response(chat.prompt, settings)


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
