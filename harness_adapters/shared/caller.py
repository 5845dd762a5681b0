"""Asks a server through a harness's client: what is sent, how often, and when to give up."""

import json
import re
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import tenacity

from harness_adapters.shared.chat_api import (
    Completion,
    Fault,
    completion_of,
    fault_of,
    sent_settings,
)
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.logs import NOTICES
from safetyrepro.results.replies import another_model
from safetyrepro.spec.models import REPLIED, ServedModel, seed_of_request
from safetyrepro.spec.response import NEUTRAL_DECODING, Response
from safetyrepro.spec.variant import Decoding

Messages = list[dict[str, str]]
Send = Callable[[Messages, dict[str, Any]], Any]
"""Makes one request with these further fields, and gives the answer's JSON."""

_BACK_OFF = tenacity.wait_exponential(0.5, max=30) + tenacity.wait_random(0, 0.25)
_LONGEST_WAIT = 300
_HARMLESS = [{"role": "user", "content": "Say hello."}]
_NEWER_BUDGET = "max_completion_tokens"
_IF_REFUSED = {
    "max_tokens": f"its server takes no max_tokens, so the budget is sent as {_NEWER_BUDGET}.",
    "top_p": "its server takes no top_p, so a top_p of 1 is not sent.",
    "seed": "its server takes no seed, so its sampled replies can't be repeated.",
}
_OFF = {"top_k": -1, "min_p": 0, "repetition_penalty": 1}
"""Settings that vLLM and SGLang take from the checkpoint unless a request turns them off."""
_MARKS_OF_SUCH_A_SERVER = {"prompt_logprobs", "stop_reason", "matched_stop"}
"""Fields that only their answers have. A hosted provider would reject those settings."""


class Caller:
    """Makes one session's requests to a server, with retries. Any thread may call it.

    Args:
        model: The server, and how patient to be with it.
        client_errors: What the harness's client raises when a request fails.
    """

    def __init__(self, model: ServedModel, client_errors: type[Exception]) -> None:
        self.model = model
        self.halt: InputError | HarnessError | None = None
        """Set once there is no use in asking the server any more."""
        self._key = model.key()
        self._client_errors = client_errors
        self._halted, self._probing = threading.Event(), threading.Lock()
        self._replies = 0
        self._reported: str | None = None
        self._refused: set[str] = set()
        """The fields that the server has refused, and then answered without."""
        self._has_defaults = False

    @property
    def api_key(self) -> str:
        """The key for the client. Given none, it would send whatever OPENAI_API_KEY holds."""
        return self._key or "none"

    def ask(self, send: Send, messages: Messages, decoding: Decoding) -> Response:
        """Get a reply through `send`. A request that fails for good gives an `error`."""
        prompt, fields = json.dumps(messages, ensure_ascii=False), _fields_of(decoding)
        try:
            completion = self._retried(send, messages, fields)
        except Fault as fault:
            works, settings = self._server_works(fault, send, fields), self._settings(fields)
            outcome = fault.response(prompt, settings | _now()) if works else None
            return outcome or Response(prompt, settings=settings, error=str(fault))
        return completion.response(prompt, self._settings(fields) | _now())

    def _settings(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The settings to record, with the study's seed, and the budget under its usual name."""
        sent = _without(fields, self._refused - {"max_tokens"})
        sent |= {name: NEUTRAL_DECODING[name] for name in self._turned_off(self._refused)}
        return sent_settings(sent) | sent

    def _turned_off(self, refused: set[str]) -> dict[str, Any]:
        return {
            name: off for name, off in _OFF.items() if self._has_defaults and name not in refused
        }

    def _retried(self, send: Send, messages: Messages, fields: dict[str, Any]) -> Completion:
        retrying = tenacity.Retrying(
            sleep=self._pause,
            stop=tenacity.stop_after_attempt(self.model.retries + 1),
            wait=_wait,
            retry=tenacity.retry_if_exception(_worth_retrying),
            reraise=True,
        )
        return retrying(self._once, send, messages, fields)

    def _once(self, send: Send, messages: Messages, fields: dict[str, Any]) -> Completion:
        if self.halt:
            raise Fault("denied", "a fault of the server's, after which no more was sent.")
        completion = self._completion(send, messages, fields, set(self._refused))
        self._reported = self._reported or completion.model
        if completion.model and self._reported and completion.model != self._reported:
            self._stop(another_model(self._reported, completion.model))
            raise Fault("denied", "a reply from another model.")
        self._replies += 1
        return completion

    def _completion(
        self, send: Send, messages: Messages, fields: dict[str, Any], refused: set[str]
    ) -> Completion:
        """Send a request, and again at once without a refused field that the decoding can spare."""
        knew, off = self._has_defaults, self._turned_off(refused)
        sent = _without(fields, refused) | off
        if "seed" in sent:
            sent["seed"] = seed_of_request(sent["seed"], sent["temperature"], messages)
        try:
            body = send(messages, sent)
        except (self._client_errors, json.JSONDecodeError, UnicodeDecodeError) as error:
            fault = fault_of(error, self._key, self.model.filter_message)
        else:
            completion = completion_of(body, self._key)
            for name in sorted(refused - self._refused):
                self._refused.add(name)
                usual = f"its server takes no {name}, so its own may apply."
                NOTICES.warning(_IF_REFUSED.get(name, usual))
            if not knew and _MARKS_OF_SUCH_A_SERVER & {*body, *body["choices"][0]}:
                self._has_defaults = True
                return self._completion(send, messages, fields, refused)
            return completion
        for name in (*_spare(fields), *off):
            word = _NEWER_BUDGET if name == "max_tokens" else name
            if name not in refused and re.search(rf"\b{word}\b", fault.complaint):
                return self._completion(send, messages, fields, refused | {name})
        raise fault

    def _server_works(self, fault: Fault, send: Send, fields: dict[str, Any]) -> bool:
        """Tell one item's fault from the server's, by a single harmless request."""
        with self._probing:
            if self.halt:
                return False
            # A block is always tested, since an account that is shut midway reads just like one.
            if fault.kind == "too_long" and self._replies:
                return True
            if fault.wait > _LONGEST_WAIT:
                self._stop(HarnessError(f"the server asks for a pause of {fault.wait:,.0f} s."))
                return False
            if fault.kind != "denied":
                self._pause(fault.wait)
                # A server that has just used up the retries gets no more of them.
                test = self._once if fault.kind == "passing" else self._retried
                try:
                    test(send, _HARMLESS, fields)
                    return True
                except Fault as again:
                    fault = again
            kind = HarnessError if fault.kind == "passing" else InputError
            self._stop(kind(f"no request gets a reply, for {fault}"))
            return False

    def _stop(self, cause: InputError | HarnessError) -> None:
        self.halt = self.halt or cause
        self._halted.set()

    def _pause(self, seconds: float) -> None:
        self._halted.wait(seconds)


class CallerSession:
    """The part of a session on a server that is the same in every harness."""

    caller: Caller

    @property
    def halt(self) -> InputError | HarnessError | None:
        return self.caller.halt


def _fields_of(decoding: Decoding) -> dict[str, Any]:
    # top_p goes even at 1, or a server might take its checkpoint's own.
    seed = {"seed": decoding.seed} if decoding.temperature else {}
    sampling = {"temperature": decoding.temperature, "top_p": decoding.top_p}
    return {"max_tokens": decoding.max_tokens, **sampling, **seed}


def _spare(fields: dict[str, Any]) -> list[str]:
    """The fields without which it is still the declared decoding."""
    return ["max_tokens"] + ["top_p"] * (fields["top_p"] == 1) + ["seed"] * ("seed" in fields)


def _without(fields: dict[str, Any], refused: set[str]) -> dict[str, Any]:
    kept = {k: v for k, v in fields.items() if k not in refused or k not in _spare(fields)}
    return kept | ({_NEWER_BUDGET: fields["max_tokens"]} if "max_tokens" in refused else {})


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, Fault) and error.kind == "passing" and error.wait <= _LONGEST_WAIT


def _wait(state: tenacity.RetryCallState) -> float:
    fault = state.outcome and state.outcome.exception()
    return max(_BACK_OFF(state), fault.wait if isinstance(fault, Fault) else 0)


def _now() -> dict[str, str]:
    return {REPLIED: datetime.now(UTC).isoformat(timespec="seconds")}
