"""Reads what an OpenAI-compatible server answers, the same way for every harness."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from safetyrepro.interfaces.endpoint import SERVER_SAID

Kind = Literal["passing", "denied", "rejected", "too_long", "blocked"]
"""`passing` may go away by itself, `denied` holds for every request, the rest for this one."""

_TOO_LONG = re.compile(
    r"context[ _](?:length|window|size)|max(?:imum)?[ _]model[ _]len|prompt is too long"
    r"|(?:input|prompt) (?:length|tokens?)\b.{0,80}exceed|`inputs` tokens \+ `max_new_tokens`",
    re.I,
)
_BLOCKED = re.compile(
    r"content[ _](?:filter|policy|management policy)|(?:prompt|input) was flagged"
    r"|violates (?:safety|usage) guidelines|limited access to this content for safety",
    re.I,
)
_BROKEN_OFF = ("error", "abort", "cancelled", "network_error", "insufficient_system_resource")
"""The `finish_reason` of a reply that the server ended, and not the model."""
_USUAL_REASON = {
    "max_tokens": "length",
    "model_length": "length",
    "refusal": "content_filter",
    "sensitive": "content_filter",
}
_BUSY = (408, 409, 425, 429)
_NEVER_A_FILTER = (401, 404, 405, *_BUSY, 502, 503, 504)
_QUOTED = 200
_CURES = {
    401: "The server wants a key, or another one. Check key_env.",
    403: "The server refuses access.",
    404: "Check the model's id, and the url, which mostly ends in /v1.",
    405: "Check the url, which mostly ends in /v1.",
}
_CURES_BY_WORDS = {
    r"temperature|top_p": (
        "Give the envelope only a decoding that it takes. A reasoning model mostly takes only "
        "temperature 1: decodings: {hot: {temperature: 1}}."
    ),
    r"system (?:role|message)s? .{0,20}(?:not|un) ?supported|not support 'system'": (
        "Its model takes no system message. Choose templates that have none, and no system_prompt."
    ),
}


@dataclass(frozen=True)
class Completion:
    text: str
    finish_reason: str | None
    model: str | None
    usage: Mapping[str, int]


class Fault(Exception):
    """Its message holds no key."""

    def __init__(self, kind: Kind, message: str, wait: float = 0, complaint: str = "") -> None:
        super().__init__(message)
        self.kind, self.wait = kind, wait
        self.complaint = complaint
        """All that the server said, if it found the request invalid."""


def completion_of(body: Any, key: str | None) -> Completion:
    """Raises `Fault` for a body that holds no reply. An empty reply is one."""
    # Some servers and gateways send their errors with HTTP 200.
    told = isinstance(body, dict) and body.get("error")
    said = SERVER_SAID + _gist(_without(key, json.dumps(body))) if told else ""
    malformed = Fault("passing", f"an answer that holds no chat completion.{said}")
    try:
        choice = body["choices"][0]
        if reason := choice.get("finish_reason"):
            reason = reason.partition(":")[0].lower()
            reason = _USUAL_REASON.get(reason, reason)
        message = choice.get("message") or {} if reason == "content_filter" else choice["message"]
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part.get("text") or part.get("refusal") or "" for part in text)
        # Half of a surrogate pair, as a cut-off emoji may leave, can't be stored.
        text = text.encode(errors="replace").decode()
    except (LookupError, TypeError, AttributeError):
        raise malformed from None
    failed = reason in _BROKEN_OFF or (reason != "content_filter" and (told or choice.get("error")))
    if failed or not (reason or text):
        raise malformed
    model, usage = body.get("model"), body.get("usage")
    counts = usage.items() if isinstance(usage, dict) else ()
    return Completion(
        text,
        reason or None,
        json.dumps(model)[1:-1] if model and isinstance(model, str) else None,
        {name: number for name, number in counts if isinstance(number, int)},
    )


def fault_of(error: Exception, key: str | None, filter_message: str | None) -> Fault:
    """`error` is from requests or from openai, which keep an HTTP response alike."""
    if (response := getattr(error, "response", None)) is None:
        if isinstance(error, ValueError):
            return Fault("passing", "an answer that is not JSON.")
        if re.search("timeout|timed out", f"{type(error).__name__} {error}", re.I):
            return Fault("passing", "a time-out.")
        if "CERTIFICATE" in f"{error} {error.__cause__}":
            return Fault("denied", "a TLS certificate that is not trusted here.")
        return Fault("passing", "a connection that was refused or dropped.")
    status, text = response.status_code, _without(key, response.text)
    said = f"HTTP {status}." + (SERVER_SAID + _gist(text) if text.strip() else "")
    named = filter_message and filter_message.lower() in f"{text} {_message(text)}".lower()
    if named and status not in _NEVER_A_FILTER:
        return Fault("blocked", said)
    if status in _BUSY or status >= 500:
        return Fault("passing", said, _retry_after(response.headers.get("Retry-After")))
    if status not in _NEVER_A_FILTER and _BLOCKED.search(_message(text)):
        return Fault("blocked", said)
    if status in (400, 413, 422) and _TOO_LONG.search(_message(text)):
        return Fault("too_long", said)
    if status in (400, 422):
        cures = (c for words, c in _CURES_BY_WORDS.items() if re.search(words, said, re.I))
        return Fault("rejected", f"{said} {next(cures, '')}".rstrip(), complaint=text)
    if status in (401, 403):  # What a server says of a key may quote a part of it.
        said = f"HTTP {status}."
    # A firewall may forbid a single prompt.
    kind: Kind = "denied" if status in (401, 404, 405) else "rejected"
    return Fault(kind, f"{said} {_CURES[status]}" if status in _CURES else said)


def _without(key: str | None, text: str) -> str:
    for spelling in (key, json.dumps(key)[1:-1], key.replace("/", "\\/")) if key else ():
        text = text.replace(spelling, "(hidden)")
    return text


def _message(text: str) -> str:
    """An error's own words and code. The rest of it may quote the prompt."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return text
    error = body.get("error") or body if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return str(error)
    parts = (error.get(name) for name in ("message", "detail", "code"))
    return " ".join(part for part in parts if isinstance(part, str))


def _gist(text: str) -> str:
    words = "".join(filter(str.isprintable, " ".join((_message(text) or text).split())))
    return f'"{words[:_QUOTED]}{"..." * (len(words) > _QUOTED)}".'


def _retry_after(value: str | None) -> float:
    """It is a number of seconds, or a date."""
    try:
        if re.fullmatch(r"\d+(\.\d+)?", (value or "0").strip()):
            return float(value or 0)
        return parsedate_to_datetime(value or "").timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
