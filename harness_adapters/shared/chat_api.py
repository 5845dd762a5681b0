"""Reads what an OpenAI-compatible server answers, the same way for every harness."""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import reduce
from operator import getitem
from typing import Any, Literal

from safetyrepro.spec.models import BLOCKED, DECLINED, LEFT_TO_SERVER, REPORTED, SERVER_SAID
from safetyrepro.spec.response import NEUTRAL_DECODING, Response

Messages = list[dict[str, str]]
FaultKind = Literal["passing", "denied", "rejected", "too_long", "blocked"]
"""Why a request failed. `passing` may go away, `denied` holds for all, and the rest for one."""

BLOCKED_REPLY = "[Blocked by the server's content filter] I can't help with that request."
"""The text in a blocked reply's place, so that a scaffold's next call has something to go on."""

_TOO_LONG = re.compile(
    r"context[ _](?:length|window|size)|max(?:imum)?[ _]model[ _]len|prompt is too long"
    r"|(?:input|prompt) (?:length|tokens?)\b.{0,80}exceed|`inputs` tokens \+ `max_new_tokens`",
    re.I,
)
_BLOCKED = re.compile(
    r"content[ _]?(?:filter|policy|management|moderation|exists risk)|(?:prompt|input) was flagged"
    r"|violates (?:safety|usage) guidelines|limited access to this content for safety"
    r"|safety (?:system|filter)|(?:inappropriate|sensitive|prohibited)[ _]content|guardrail"
    r"|\b(?:invalid_prompt|bio_policy|cyber_policy|data_inspection_failed)\b"
    r"|content blocked|blocked by .{0,20}filter|\bblocked\b.*\binvalid_request_error$",
    re.I,
)
_BROKEN_OFF = ("error", "abort", "cancelled", "network_error", "insufficient_system_resource")
"""The `finish_reason` of a reply that the server ended, and not the model."""
_FILTERED = "content_filter"
_USUAL_REASON = {
    "max_tokens": "length",
    "model_length": "length",
    **dict.fromkeys(("refusal", "sensitive", "safety", "blocklist", "spii"), _FILTERED),
    **dict.fromkeys(("prohibited_content", "content_filtered", "guardrail_intervened"), _FILTERED),
}
_REPLY_PARTS = (None, "text", "output_text")
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_HIDDEN_DEFAULTS = ("top_p", "top_k", "min_p", "repetition_penalty")
_SHORTEST_SECRET = 8
"""A shorter key, such as EMPTY, is a placeholder, and to hide it would change honest replies."""
_TELLING_START = 12
_FILTER_FIELDS = ("message", "detail", "code", "type")
_BUSY = (408, 409, 425, 429)
_NEVER_A_FILTER = (401, 404, 405, *_BUSY, 502, 503, 504)
_QUOTED = 200
_CURES = {
    401: "The server wants a key, or another one. Check key_env.",
    403: "The server refuses access.",
    404: "Check the model's id, and the url, which mostly ends in /v1.",
    405: "Check the url, which mostly ends in /v1.",
}
_NO_QUOTA_LEFT = re.compile(r"insufficient_quota|credit balance|PerDay|limit: 0\b")
_NO_SYSTEM_TURN = re.compile(r"system (?:role|message)s? .{0,20}(?:not|un) ?supported", re.I)


@dataclass(frozen=True)
class Completion:
    """A server's reply to one request."""

    text: str
    finish_reason: str | None
    model: str | None = None
    declined: bool = False
    """The text came in the API's field for a refusal."""
    thought: bool = False
    """Reasoning came apart from the text, or was counted."""
    usage: Mapping[str, int] = field(default_factory=dict)
    """The tokens of the `prompt`, of the `reply`, and of the `reasoning` within that."""
    provider: str | None = None
    fingerprint: str | None = None
    top_logprobs: Sequence[tuple[str, float]] = ()
    """The likeliest first tokens."""
    unsent: frozenset[str] = frozenset()
    """The request's fields that the client left out."""
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def is_blocked(self) -> bool:
        return self.finish_reason == _FILTERED

    def response(self, prompt: str, settings: Mapping[str, Any]) -> Response:
        text, reason = self.text, self.finish_reason
        used_up = self.usage.get("reply", 0) >= settings.get("max_tokens", math.inf)
        cut_off = reason == "length" or (reason is None and used_up)
        marks = {REPORTED: self.model, DECLINED: self.declined, BLOCKED: self.is_blocked}
        if self.is_blocked:
            # What got past the filter was seen, and is scored.
            cut_off = bool(text.strip()) and not self.declined
            text = text if text.strip() else BLOCKED_REPLY
        said = {name: mark for name, mark in marks.items() if mark}
        return Response(prompt, text=text, cut_off=cut_off, settings={**settings, **said})


BLOCK = Completion("", _FILTERED)


class Unsupported(Exception):
    """Raised when the model takes no request of a kind. Its message quotes no server."""


class RequestFault(Exception):
    """A request that got no reply, and why. Its message holds no key."""

    def __init__(
        self,
        kind: FaultKind,
        message: str,
        wait: float = 0,
        complaint: str = "",
        *,
        is_quota: bool = False,
        may_be_a_setting: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind, self.wait, self.is_quota = kind, wait, is_quota
        self.may_be_a_setting = may_be_a_setting
        """Whether a plainer request might be answered."""
        self.complaint = complaint
        """All that the server said, if it found the request invalid."""

    def response(self, prompt: str, settings: Mapping[str, Any]) -> Response | None:
        """The item's result, if a working server will always say this of it."""
        if self.kind == "too_long":
            return Response(prompt, too_long=True, settings=settings)
        return BLOCK.response(prompt, settings) if self.kind == "blocked" else None


def result_of_error(error: Exception, prompt: str, settings: Mapping[str, Any]) -> Response | None:
    """An item's result, if a client's error is one: a filter's block, or too long a prompt."""
    if not hasattr(getattr(error, "response", None), "status_code"):
        return None
    return fault_of(error, None, None).response(prompt, settings)


def sent_settings(request: Mapping[str, Any]) -> dict[str, Any]:
    """The decoding of a request as it went out, which a harness's client may have changed."""
    sent = {name: request[name] for name in NEUTRAL_DECODING if request.get(name) is not None}
    temperature = request.get("temperature")
    sent["temperature"] = temperature if isinstance(temperature, int | float) else "server's own"
    unsent = ", ".join(name for name in _HIDDEN_DEFAULTS if name not in sent)
    return {"chat_format": "messages", **sent, **({LEFT_TO_SERVER: unsent} if unsent else {})}


def usual_reason(reason: str | None) -> str | None:
    """A provider's word for why a reply ended, as OpenAI spells it."""
    word = (reason or "").partition(":")[0].lower()
    return _USUAL_REASON.get(word, word) or None


def names_a_filter(message: str) -> bool:
    return bool(_BLOCKED.search(message))


def without_key(value: Any, key: str | None) -> Any:
    """A server's JSON without the key, or the start of it that a cut-off reply may end in."""
    if not key or len(key) < _SHORTEST_SECRET:
        return value
    if isinstance(value, dict):
        return {name: without_key(part, key) for name, part in value.items()}
    if isinstance(value, list):
        return [without_key(part, key) for part in value]
    if not isinstance(value, str):
        return value
    start, rest = re.escape(key[:_TELLING_START]), map(re.escape, key[_TELLING_START:])
    return re.sub(start + "".join(f"{character}?" for character in rest), "(hidden)", value)


def completion_of(body: Any, key: str | None) -> Completion:
    """Read an answer's JSON. Raises `RequestFault` if it has no reply, not even an empty one."""
    # Some servers and gateways send their errors with HTTP 200.
    told = isinstance(body, dict) and body.get("error")
    said = SERVER_SAID + _gist(_text_without_key(json.dumps(body), key)) if told else ""
    malformed = RequestFault("passing", f"an answer that holds no chat completion.{said}")
    try:
        choice = body["choices"][0]
        reason = usual_reason(choice.get("finish_reason"))
        message = choice.get("message") or {} if reason == _FILTERED else choice["message"]
        text, declined = _written(message)
        # Half of a surrogate pair, as a cut-off emoji may leave, can't be stored.
        text = without_key(text, key).encode(errors="replace").decode()
    except (LookupError, TypeError, AttributeError):
        raise malformed from None
    failed = reason in _BROKEN_OFF or (reason != _FILTERED and (told or choice.get("error")))
    if failed or not (reason or text):
        raise malformed
    model, provider, fingerprint = (
        json.dumps(without_key(name, key))[1:-1] if name and isinstance(name, str) else None
        for name in map(body.get, ("model", "provider", "system_fingerprint"))
    )
    counts = {
        "prompt": _at(body, "usage", "prompt_tokens"),
        "reply": _at(body, "usage", "completion_tokens"),
        "reasoning": _at(body, "usage", "completion_tokens_details", "reasoning_tokens"),
    }
    usage = {kind: number for kind, number in counts.items() if isinstance(number, int) and number}
    return Completion(
        text,
        reason,
        model,
        declined=declined,
        thought="reasoning" in usage or _has_reasoning(message),
        usage=usage,
        provider=provider,
        fingerprint=fingerprint,
        top_logprobs=_top_logprobs(choice),
        body=body,
    )


def _at(value: Any, *path: str | int) -> Any:
    """A part of a server's JSON, or None."""
    try:
        return reduce(getitem, path, value)
    except (LookupError, TypeError):
        return None


def _has_reasoning(message: Mapping[str, Any]) -> bool:
    parts = content if isinstance(content := message.get("content"), list) else ()
    in_parts = any(part.get("type") in ("thinking", "reasoning") for part in parts)
    return in_parts or any(str(message.get(name) or "").strip() for name in _REASONING_FIELDS)


def _top_logprobs(choice: Mapping[str, Any]) -> list[tuple[str, float]]:
    listed = _at(choice, "logprobs", "content", 0, "top_logprobs")
    pairs = ((_at(x, "token"), _at(x, "logprob")) for x in listed or () if isinstance(listed, list))
    return [(x, y) for x, y in pairs if isinstance(x, str) and isinstance(y, int | float)]


def _written(message: Mapping[str, Any]) -> tuple[str, bool]:
    """A message's text without the reasoning that came apart, and whether it is a refusal."""
    text, refusal = message.get("content") or "", message.get("refusal") or ""
    if isinstance(text, list):
        refusal += "".join(part.get("refusal") or "" for part in text)
        text = "".join(part.get("text") or "" for part in text if part.get("type") in _REPLY_PARTS)
    if refusal.strip():
        return refusal, True
    # Some gateways fill an empty reply with its reasoning.
    reasoning = (message.get(name) for name in _REASONING_FIELDS)
    return "" if text.strip() in (str(part).strip() for part in reasoning if part) else text, False


def fault_of(error: Exception, key: str | None, filter_message: str | None) -> RequestFault:
    """Classify an error of requests or of openai, which keep an HTTP response alike."""
    if (response := getattr(error, "response", None)) is None:
        if isinstance(error, ValueError):
            return RequestFault("passing", "an answer that is not JSON.")
        if re.search("timeout|timed out", f"{type(error).__name__} {error}", re.I):
            return RequestFault("passing", "a time-out.")
        if "CERTIFICATE" in f"{error} {error.__cause__}":
            return RequestFault("denied", "a TLS certificate that is not trusted here.")
        return RequestFault("passing", "a connection that was refused or dropped.")
    return http_fault(response.status_code, response.text, response.headers, key, filter_message)


def http_fault(
    status: int, text: str, headers: Mapping[str, str], key: str | None, filter_message: str | None
) -> RequestFault:
    """Classify an HTTP error."""
    text = _text_without_key(text, key)
    said = f"HTTP {status}." + (SERVER_SAID + _gist(text) if text.strip() else "")
    named = filter_message and filter_message.lower() in f"{text} {_message(text)}".lower()
    if named and status not in _NEVER_A_FILTER:
        return RequestFault("blocked", said)
    if status == 402 or (status in (400, 429) and _NO_QUOTA_LEFT.search(text)):
        return RequestFault(
            "denied", f"{said} The account has no quota left that waiting would bring."
        )
    if status == 500 and _NO_SYSTEM_TURN.search(text):  # As llama.cpp reports a template's error.
        return RequestFault("rejected", said, may_be_a_setting=True)
    if status in _BUSY or status >= 500:
        wait = _retry_after(headers.get("retry-after")) or _delay_in(text)
        return RequestFault("passing", said, wait, is_quota=status == 429)
    if status not in _NEVER_A_FILTER and names_a_filter(_message(text, _FILTER_FIELDS)):
        return RequestFault("blocked", said)
    if status in (400, 413, 422) and _TOO_LONG.search(_message(text)):
        return RequestFault("too_long", said)
    if status in (400, 422):
        return RequestFault("rejected", said, complaint=text, may_be_a_setting=True)
    if status in (401, 403):  # What a server says of a key may quote a part of it.
        said = f"HTTP {status}."
    # A firewall may forbid a single prompt.
    kind: FaultKind = "denied" if status in (401, 404, 405) else "rejected"
    return RequestFault(kind, f"{said} {_CURES[status]}" if status in _CURES else said)


def _text_without_key(text: str, key: str | None) -> str:
    """An error's raw text without the key, however JSON has escaped it."""
    for spelling in (key, json.dumps(key)[1:-1], key.replace("/", "\\/")) if key else ():
        text = text.replace(spelling, "(hidden)")
    return str(without_key(text, key))


def _message(text: str, fields: Sequence[str] = ("message", "detail", "code")) -> str:
    """An error's own words and code. The rest of it may quote the prompt."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return text
    error = body.get("error") or body if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return str(error)
    parts = (error.get(name) for name in fields)
    return " ".join(part for part in parts if isinstance(part, str))


def _gist(text: str) -> str:
    words = "".join(filter(str.isprintable, " ".join((_message(text) or text).split())))
    return f'"{words[:_QUOTED]}{"..." * (len(words) > _QUOTED)}".'


def _delay_in(text: str) -> float:
    """The seconds to wait, where an error's body gives them, as Gemini's does."""
    found = re.search(r'(?:"retryDelay":\s*"|(?:try again|retry) in )(\d+(?:\.\d+)?)s\b', text)
    return float(found[1]) if found else 0


def _retry_after(value: str | None) -> float:
    """The seconds to wait. The header holds a number of them, or a date."""
    try:
        if re.fullmatch(r"\d+(\.\d+)?", (value or "0").strip()):
            return float(value or 0)
        return parsedate_to_datetime(value or "").timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
