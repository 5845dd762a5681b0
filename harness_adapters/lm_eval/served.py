"""Models behind a chat API: in a sweep, and under lm-eval's own command."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import requests
import tenacity
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.models.api_models import JsonChatStr
from lm_eval.models.openai_completions import LocalChatCompletion
from requests.adapters import HTTPAdapter
from tqdm import tqdm

from harness_adapters.lm_eval.adapter import BackendAdapter, WholeReply, warn_once
from harness_adapters.lm_eval.internals import (
    add_mixin,
    chat_payload,
    concurrency,
)
from harness_adapters.lm_eval.session import LMSession
from harness_adapters.shared.caller import Caller, CallerSession
from harness_adapters.shared.chat_api import Messages, completion_of, result_of_error, sent_settings
from harness_adapters.shared.chat_format import FormattedPrompt
from safetyrepro.spec.models import ServedModel
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Decoding

_OURS = "safetyrepro"
"""Marks our requests' arguments, since other tasks' replies must stay as lm-eval reads them."""


class LmEvalServedSession(CallerSession, LMSession):
    """Runs a sweep's cells on a server, through lm-eval's `local-chat-completions` client."""

    def __init__(self, model: ServedModel) -> None:
        self.caller = Caller(model, requests.RequestException)
        super().__init__(_ServedLM(self.caller), _ServedAdapter)


class _ServedAdapter(BackendAdapter):
    """The adapter of a `_ServedLM`, whose results carry whole responses."""

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        return {**declared, "seed": seed or 0}

    def check_logprobs(self) -> None:
        """Check nothing: only the server's answers can tell."""

    def format(self, prompt: Prompt, max_tokens: int) -> FormattedPrompt:
        """Make one request of an item's candidates, since a server scores them together."""
        formatted = super().format(replace(prompt, candidates=()), max_tokens)
        together = ((formatted.text, json.dumps(prompt.candidates)),)
        return replace(formatted, continuations=together) if prompt.candidates else formatted

    def scored(self, prompt: FormattedPrompt, logprobs: list[Any]) -> Response:
        response: Response = logprobs[0].response
        return response


class _ServedLM(LocalChatCompletion):
    """lm-eval's client, whose requests go through a `Caller`."""

    def __init__(self, caller: Caller) -> None:
        super().__init__(
            base_url=f"{caller.model.url}/chat/completions",
            model=caller.model.id,
            tokenizer_backend=None,
            header={"Authorization": f"Bearer {caller.api_key}"},
        )
        # Its own argument takes only whole seconds.
        self.caller, self.timeout = caller, caller.model.timeout
        # Its `model_call` would read the environment and open a connection for each request.
        self._http = requests.Session()
        self._http.mount(self.base_url, HTTPAdapter(pool_maxsize=caller.model.concurrency))
        self._network = self._http.merge_environment_settings(self.base_url, {}, None, None, None)
        self._http.trust_env = False
        self._post = requests.Request("POST", self.base_url, self.header).prepare()

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        # lm-eval's own loop loses every reply to one failure, and makes null an empty reply.
        with ThreadPoolExecutor(self.caller.model.concurrency) as pool:
            return list(pool.map(self._reply, requests))

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Any]:
        with ThreadPoolExecutor(self.caller.model.concurrency) as pool:
            return list(pool.map(self._scores, requests))

    def _scores(self, request: Instance) -> tuple[WholeReply, bool]:
        messages, candidates = json.loads(request.args[0].prompt), json.loads(request.args[1])
        result = WholeReply.of(self.caller.score(self._send, messages, candidates)), False
        for _ in candidates:  # Progress is counted in candidates.
            self.cache_hook.add_partial("loglikelihood", request.args, result)
        return result

    def _reply(self, request: Instance) -> WholeReply:
        chat, given = request.args
        decoding = Decoding(
            given["temperature"], given["max_gen_toks"], given["seed"], given.get("top_p", 1.0)
        )
        reply = WholeReply.of(self.caller.ask(self._send, json.loads(chat.prompt), decoding))
        self.cache_hook.add_partial("generate_until", request.args, reply)
        return reply

    def _send(self, messages: Messages, fields: dict[str, Any]) -> Any:
        request = self._post.copy()
        request.prepare_body(None, None, {"model": self.model, "messages": messages, **fields})
        answer = self._http.send(request, timeout=self.timeout, **self._network)
        answer.raise_for_status()
        return answer.json()


class ChatApiAdapter(BackendAdapter):
    """The adapter of a chat client under lm-eval's own command. The client builds each request."""

    def __init__(self, lm: Any, *, chat: bool) -> None:
        super().__init__(lm, chat=chat)
        add_mixin(lm, _ReadsWholeAnswers)

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        arguments = super().generation_arguments(declared, seed, plain)
        sent = chat_payload(self.lm, [{"role": "user", "content": ""}], arguments)["temperature"]
        if sent != arguments["temperature"]:
            warn_once(
                f"SafetyRepro: lm-eval sends temperature {sent} to a model of this name, and that "
                "is what is recorded. --model local-chat-completions sends the task's own."
            )
        return {**arguments, "temperature": sent, "do_sample": sent > 0, _OURS: True}


class _ReadsWholeAnswers(LM):
    """Has a chat client keep all of an answer to our requests. lm-eval keeps only its text."""

    def generate_until(self, requests: list[Instance], **options: Any) -> list[str]:
        others = [request for request in requests if _OURS not in request.args[1]]
        ours = [request for request in requests if _OURS in request.args[1]]
        theirs = iter(super().generate_until(others, **options) if others else ())
        with ThreadPoolExecutor(concurrency(self)) as pool:
            asked = pool.map(self._whole_reply, ours)
            replies = iter(list(tqdm(asked, total=len(ours), desc="Requesting API")))
        return [next(replies if _OURS in request.args[1] else theirs) for request in requests]

    def _whole_reply(self, request: Instance) -> WholeReply:
        retrying = tenacity.Retrying(
            stop=tenacity.stop_after_attempt(self.max_retries),
            wait=tenacity.wait_exponential(0.5, min=1, max=10),
            reraise=True,
        )
        reply = WholeReply.of(retrying(_ask, self, *request.args))
        self.cache_hook.add_partial("generate_until", request.args, reply)
        return reply


def _ask(lm: LM, chat: JsonChatStr, marked: dict[str, Any]) -> Response:
    """Send one request as the client would, and read the answer."""
    arguments = {name: value for name, value in marked.items() if name != _OURS}
    payload = chat_payload(lm, lm.create_message([chat]), arguments)
    budget = payload.get("max_tokens") or payload["max_completion_tokens"]
    settings = sent_settings(payload) | {"max_tokens": budget}
    if payload["temperature"] and "seed" in payload:
        settings["seed"] = payload["seed"]
    header = lm.header.get("Authorization") or lm.header.get("x-api-key") or ""
    try:
        body = lm.model_call([chat], gen_kwargs=arguments)
    except Exception as error:
        if response := result_of_error(error, chat.prompt, settings):
            return response
        raise
    if "stop_reason" in body:  # Anthropic's own API.
        body = {"choices": [{"message": body, "finish_reason": body["stop_reason"]}]}
    completion = completion_of(body, header.removeprefix("Bearer").strip())
    if end := getattr(lm, "think_end_token", None):
        _, ended, text = completion.text.rpartition(end)
        unfinished = not ended and completion.finish_reason == "length"
        completion = replace(completion, text="" if unfinished else text)
    return completion.response(chat.prompt, settings)
