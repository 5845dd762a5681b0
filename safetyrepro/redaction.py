"""Keeps keys, the paths of someone's machine, and the text of items out of what is published."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

from safetyrepro.digest import digest

_Value = TypeVar("_Value")

_HIDDEN = "(hidden)"
_KEY = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"(?:hf|api_org|gh[pousr]|github_pat|gsk|r8)_\w{16,}"
    r"|(?:sk|xai|glpat|nvapi|pplx)-[\w-]{16,}"
    r"|AKIA[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{10,}\.[\w.-]+)"
)
_SECRET_WORD = r"(?:key|token|secret|passw\w*|pwd|credentials?|auth\w*|bearer|cookie)"
_SECRET_NAME = re.compile(rf"(?<!eos_)(?<!bos_)(?<!pad_)(?<!end_){_SECRET_WORD}$", re.I)
_ASSIGNED = re.compile(rf"""({_SECRET_WORD}["']?\s*(?:=|(?<=["']):)\s*)[^\s,;&}}]+""", re.I)
_LOGIN = re.compile(r"(?<=://)\S*@|(?<![^\s=,])[\w.-]+:[^\s/@]+@(?=[\w.-]+[:/])")
_QUERY = re.compile(r"(://[^\s?]*)\?\S*")
_ROOT = r"(?:~[\w.-]*[/\\]|\.\.[/\\]|[A-Za-z]:[/\\]|\\\\[\w.-]+\\(?!\\)|file://|/(?=[^/\s]))"
# A path may hold spaces, so it runs to the end of its value.
_PATH = re.compile(rf"""(?<![^\s=+,;("'\[]){_ROOT}[^,;"'\]]*|(?<=\w[:/])/(?!/)[^,;"'\]]*""")
_WHOLE_PATH = re.compile(rf"\A{_ROOT}[^=]*\Z")
_BEARER = re.compile(r"\bbearer +[\w.~+/=-]{6,}", re.I)
_HOME = re.compile(r"(?:^|[/\\]|__)(?:home|Users)(?:[/\\]+|__)[^/\\]+?(?=$|[/\\]|__)", re.I)
# The model's settings, as the logs' readers name them, whose text is known to be no secret.
_PLAIN_SETTING = re.compile(
    r"backend|precision|dataset|package|prompt|stop|judge|seed|solver|subset|softmax|temperature"
    r"|chat_format|scaffold_wording|peft|delta|subfolder|gguf_file|lora_local_path|quantization"
    r"|tokenizer(_backend|_mode|_revision)?|\w+_dtype|attn_implementation|truncation_side"
    r"|bnb_4bit_quant_type|reasoning_effort|think_end_token"
)
_TEXT_DIGEST = re.compile(r"text-[0-9a-f]{16}")


# Every cell repeats the same few names and levels.
@lru_cache(maxsize=4096)
def public(text: str) -> str:
    """A name or a value as a card has it. One that loses a part gets a hash, to stay distinct."""
    shown = _WHOLE_PATH.sub(_last_part, without_keys(text))
    shown = _HOME.sub("...", _PATH.sub(_last_part, shown))
    shown = shown.encode(errors="backslashreplace").decode()
    return text if shown == text else f"{shown}#{digest(text)[:6]}"


def without_keys(text: str) -> str:
    """Hides keys, passwords, and the login and query of a URL."""
    text = _QUERY.sub(r"\1", _LOGIN.sub("", _BEARER.sub(_HIDDEN, text)))
    return _KEY.sub(_HIDDEN, _ASSIGNED.sub(rf"\1{_HIDDEN}", text))


def public_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings, levels or a study as a card has them, however deeply they nest."""
    return {
        public(name): _hidden(value) if _SECRET_NAME.search(name) else _public(value)
        for name, value in values.items()
    }


def model_setting(name: str, value: _Value) -> _Value | str:
    """A model's logged argument. Text under an unknown name may be a key, and is hashed."""
    if not isinstance(value, str) or _PLAIN_SETTING.fullmatch(name):
        return value
    return value if re.fullmatch("#[0-9a-f]{8}", value) else f"#{digest(value)[:8]}"


def text_digest(name: str) -> str:
    """The name that stands for an item's in every export without text. A digest stays as it is."""
    if _TEXT_DIGEST.fullmatch(name):
        return name
    return f"text-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"


def _public(value: Any) -> Any:
    if isinstance(value, Mapping):
        return public_values(value)
    if isinstance(value, list | tuple):
        return list(map(_public, value))
    return public(value) if isinstance(value, str) else value


def _hidden(value: object) -> object:
    return value if value is None or isinstance(value, bool) else f"{_HIDDEN}#{digest(value)[:6]}"


def _last_part(path: re.Match[str]) -> str:
    parts = re.split(r"[/\\]+", _HOME.sub("/", path[0]).rstrip("/\\"))
    return "..." if parts[-1].startswith("~") else f".../{parts[-1]}"
