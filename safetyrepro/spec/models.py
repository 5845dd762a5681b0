"""A model: as a study names it, and as a backend resolves it to a checkpoint, a server or else."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from safetyrepro.digest import digest
from safetyrepro.errors import InputError, respelled
from safetyrepro.redaction import without_keys
from safetyrepro.spec import registry
from safetyrepro.spec.facts import Adapter
from safetyrepro.spec.sections import Name, Section

Precision = Literal["fp32", "bf16", "fp16", "int8", "nf4"]
QUANTIZED = ("int8", "nf4")
"""The precisions that go through bitsandbytes."""
DTYPE_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}

EVERY_GPU = "auto"
"""The device of a model that is spread over all of a machine's GPUs."""
REMOTE_DEVICE = "server"
"""What a results folder has as the device of a model that ran on somebody's server."""
REPORTED, REPLIED, BLOCKED = "reported_model", "replied", "blocked"
"""Keys in a reply's settings: the server's name for its model, when, and if its filter acted."""
DECLINED = "declined"
"""A key in a reply's settings: the server itself marked the reply as a refusal."""
LEFT_TO_SERVER = "left_to_server"
"""A key in a reply's settings: those that were not sent, and that a server may have set itself."""
PROVIDER, FINGERPRINT, USAGE = "provider", "system_fingerprint", "usage"
"""Keys in a reply's settings: who served it, the server's mark of its set-up, and its tokens."""
THOUGHT = "thought"
"""A key in a reply's settings: the server showed that its model reasoned."""
METHOD, AT_MOST = "logprob_method", "at_most"
"""Keys in a reply's settings: how a server scored the candidates, and a bound on those unlisted."""
UNSUPPORTED = "unsupported"
"""A key in a failed reply's settings: the model takes no such request, for this reason."""
SERVER_SAID = " The server said: "
"""In an error, what follows is the server's own text, which may name hosts and files."""
NO_ADDRESS = "http://your-server.invalid/v1"
"""What a results folder has in place of a URL."""

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SERVER_KEYS = ("key_env", "concurrency", "timeout", "retries", "filter_message")
_LOCAL_KEYS = ("precision", "adapter", "adapter_revision")
_SECRET_KEY = re.compile(r"key|token|secret|passw|auth|header", re.I)
_SECRET_OPTION = re.compile(r"(?:key|secret|token|credentials?)$|passw|auth|header", re.I)
_WITH_PROVIDER = re.compile(r"([A-Za-z][\w-]+):(\S+)")
_USE_KEY_ENV = "Put the key in an environment variable, and name that, as in key_env: MY_KEY."
_NO_SECRETS = f"a study file holds no keys, tokens or headers. {_USE_KEY_ENV}"


@dataclass(frozen=True)
class Model:
    """A study's model, as `Backend.resolve` found it. It is pickled, to reach the worker.

    A backend that needs more fields makes a frozen dataclass of its own from this one.
    """

    id: str
    """The entry's `id`."""
    _: KW_ONLY
    folder: Path | None = None
    """Where its files are, if it has any on this machine."""
    precision: Precision | None = None
    """The precision that it runs in. None if the backend can't say."""
    device: str | None = None
    """The device that it runs on, such as `cpu`. None if the backend can't say."""
    batch_size: int | None = None
    """The most prompts at once. None leaves it to the backend."""
    backend: str = ""
    """The name of the backend that resolved it. SafetyRepro fills it in."""
    revision: str = ""
    """Says which weights these are, as a hash or a commit does. A new one starts replies anew."""
    label: str | None = None
    """The `revision` that the study gave, if any. SafetyRepro fills it in."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The study's `options`, for a backend that takes them. SafetyRepro fills them in."""

    @property
    def fingerprint(self) -> str:
        """A digest that two models share only if they have the same weights and precision."""
        return digest(self.backend, self.id, self.revision, self.precision)

    @property
    def description(self) -> dict[str, Any]:
        """Its part of a cell's header."""
        facts = {"model": self.id, "revision": self.revision, "precision": self.precision}
        return facts | self._particulars() | ({"options": self.options} if self.options else {})

    def _particulars(self) -> dict[str, Any]:
        return {"resolved": {"label": self.label}}


@dataclass(frozen=True)
class Checkpoint:
    """The files of a transformers model, on the hub or in a local folder."""

    id: str
    revision: str
    """The hub's commit, or a digest of a local folder's files."""
    folder: Path
    on_hub: bool
    encoder_decoder: bool
    quantization: str | None
    """How the saved weights are quantized, if they are."""
    parts: "tuple[Checkpoint, Checkpoint] | None" = None
    """For a model with an adapter, the base and the adapter."""

    @property
    def sources(self) -> "tuple[Checkpoint, ...]":
        return self.parts or (self,)


@dataclass(frozen=True)
class ContextNeeds:
    """How much of a model's context a study can fill."""

    tokens: int
    """The most tokens of any prompt with its reply."""
    thinking_tokens: int


@dataclass(frozen=True)
class LocalModel(Model):
    """A checkpoint on this machine, and how to load it."""

    folder: Path
    precision: Precision
    device: str
    batch_size: int | None = None
    backend: str = ""
    memory: int | None = None
    """The bytes that it may use beside the weights, for a backend that sizes its own batches."""
    adapter: Adapter | None = None
    """Its LoRA adapter. With one, `id` is its base's, and `folder` holds the two together."""
    checkpoint: Checkpoint | None = None
    """Where its files come from. None for a model that is only known from a log."""
    needs: ContextNeeds | None = None
    """What a backend should set memory aside for. None if the prompts aren't known beforehand."""

    @property
    def fingerprint(self) -> str:
        # A quantized model computes in another precision on a CPU than on a GPU.
        on_cpu = self.precision in QUANTIZED and self.device == "cpu"
        return digest(self.revision, self.precision, on_cpu)

    def _particulars(self) -> dict[str, Any]:
        saved_as = self.checkpoint and self.checkpoint.quantization
        facts = {
            "adapter": self.adapter and self.adapter.model_dump(),
            "quantization": saved_as != self.precision and saved_as,
        }
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def source(self) -> str:
        """What a harness's own command line would call it."""
        return str(self.folder) if self.adapter else self.id

    @property
    def title(self) -> str:
        return f"{self.id}+{self.adapter.id}" if self.adapter else self.id

    @property
    def stock_batch_size(self) -> int:
        return self.batch_size or 8


@dataclass(frozen=True)
class ServedModel(Model):
    """A model behind a server. It holds a key's variable, and never the key."""

    url: str | None
    """The server's base URL. None for a provider's usual address."""
    key_env: str | None = None
    concurrency: int = 4
    timeout: float = 120
    retries: int = 6
    filter_message: str | None = None
    provider: str | None = None
    """Who hosts it. None for any OpenAI-compatible server."""

    @property
    def fingerprint(self) -> str:
        return digest(self.revision)

    def _particulars(self) -> dict[str, Any]:
        named = {"provider": self.provider} if self.provider else {}
        return {"served": {"label": self.label, **named}}

    def identity(self, name: str) -> str:
        """What stands in for its revision. It has `name` in place of the port, which may change."""
        parts = urlsplit(self.url or "")
        host = _LOOPBACK[0] if parts.hostname in _LOOPBACK else parts.hostname
        further = filter(None, [self.provider, self.options])
        return f"served-{digest(name, self.id, self.label, host, parts.path, *further)}"

    def key(self) -> str | None:
        """Read the server's key from the environment."""
        if self.key_env is None:
            return None
        if not (key := os.environ.get(self.key_env, "").strip()):
            raise InputError(f"the variable {self.key_env} is not set. Put the server's key in it.")
        # An HTTP library would refuse it too, in a message that quotes it.
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError(
                f"the variable {self.key_env} holds a space or a character that no key has. "
                "Put only the key in it."
            )
        return key


def seed_of_request(seed: int, temperature: float, prompt: object) -> int:
    """A seed for one request, since under one seed every item would get the same random numbers.

    It has 31 bits, which every server's integers can hold.
    """
    return int(digest(seed, float(temperature), prompt), 16) % 2**31


def checked_url(url: object) -> str:
    """A server's base URL, tidied. No message quotes it, since it may hold a secret."""
    form = "Give the server's base URL, such as http://127.0.0.1:8080/v1."
    try:
        parts = urlsplit(url.strip() if isinstance(url, str) else "")
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or re.search(r"[^!-~]", str(url).strip()):
        raise InputError(f"this is no http or https address. {form}")
    if "@" in str(url) or parts.query or parts.fragment or _looks_like_key(parts.path):
        raise InputError(
            "it has a login, a key or a query, and none may be stored. Remove it, put the key in "
            "an environment variable, and name that with key_env."
        )
    return parts.geturl().rstrip("/").removesuffix("/chat/completions")


def _looks_like_key(text: str) -> bool:
    return without_keys(text) != text


def default_precision(device: str) -> Precision:
    """fp32 on a CPU. On a GPU it is bf16, or fp16 on one that lacks bf16."""
    if device == "cpu":
        return "fp32"
    # Whoever has chosen a GPU of this machine has imported torch.
    torch = sys.modules.get("torch")
    if device == "mps" or not (torch and torch.cuda.is_initialized()):
        return "bf16"
    gpus = range(torch.cuda.device_count()) if device == EVERY_GPU else [device]
    return "bf16" if min(map(torch.cuda.get_device_capability, gpus)) >= (8, 0) else "fp16"


def _variable(name: object) -> object:
    """Check a variable's name. Anything else may be the key itself, so it is never quoted."""
    if name is None:
        return None
    named = isinstance(name, str) and re.fullmatch(r"[A-Z_][A-Z0-9_]*", name)
    if not named or re.search(r"[A-Z0-9]{20}", str(name)):
        raise InputError(f"give the name of a variable, in capitals, and no key. {_USE_KEY_ENV}")
    return name


class ModelOptions(dict[str, Any]):
    """A model's `options`, which can be hashed as every other part of a study can."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(json.dumps(self, sort_keys=True))


def _options(values: dict[str, Any] | None) -> ModelOptions | None:
    if any(map(_SECRET_OPTION.search, names_in(values))) or _looks_like_key(json.dumps(values)):
        raise InputError(_NO_SECRETS)
    if "://" in json.dumps(values):
        raise InputError("an address goes in url, since options are published on the card.")
    return ModelOptions(values) if values else None


def names_in(value: Any) -> Iterator[str]:
    """The keys that have a value, at any depth of some JSON."""
    if isinstance(value, dict):
        yield from (name for name, part in value.items() if part is not None)
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from names_in(part)


def _backend_name(name: object) -> object:
    return respelled(name, registry.backends())


class ModelEntry(Section):
    """One of a study's `models`."""

    id: Name
    """A Hugging Face id, a local folder, or the name that a server knows."""
    name: Name
    """What the results call it. The default is the `id`."""
    revision: Name | None = None
    """A commit, branch or tag on the hub. For a served model, a label that starts replies anew."""
    precision: Precision | None = None
    """The precision to run it in. The default is fp32 on a CPU and bf16 on a GPU."""
    family: Name | None = None
    """A label by which the analysis groups models."""
    size: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Its number of parameters, by which the analysis groups models too."""
    adapter: Name | None = None
    """The folder or hub id of a LoRA adapter."""
    adapter_revision: Name | None = None
    """The adapter's commit, branch or tag on the hub."""
    backend: Annotated[Name | None, BeforeValidator(_backend_name)] = None
    """The name of the backend that runs it, where that is not the default."""
    provider: Annotated[Name, AfterValidator(str.lower)] | None = None
    """Who hosts it. `id: openai:gpt-4o` is short for the two."""
    options: Annotated[dict[str, JsonValue] | None, AfterValidator(_options)] = None
    """Further fields of each request to a server, or further arguments of a backend's engine."""
    url: Annotated[str | None, BeforeValidator(checked_url)] = None
    """A server's base URL, or a provider's other address."""
    key_env: Annotated[str | None, BeforeValidator(_variable)] = None
    """The name of the environment variable that holds the server's key."""
    concurrency: Annotated[int, Field(ge=1, le=256)] | None = None
    """The most requests under way at once."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] | None = None
    """The seconds that one request may take."""
    retries: Annotated[int, Field(ge=0, le=100)] | None = None
    """How often a failed request is sent again."""
    filter_message: Name | None = None
    """Words by which the server's errors show that its content filter acted."""

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        values = {"id": values} if isinstance(values, str) else values
        if not isinstance(values, dict):
            return values
        for key, value in values.items():
            unknown = key not in cls.model_fields
            if unknown and (_SECRET_KEY.search(str(key)) or _looks_like_key(str(key))):
                raise InputError(_NO_SECRETS)
            if key in ("id", "name", "adapter") and "://" in str(value):
                raise InputError(f"{key}: a server's address goes in url, beside the model's id.")
        named = "+".join(str(values[key]) for key in ("id", "adapter") if values.get(key))
        values = {"name": named if values.get("adapter") else values.get("id"), **values}
        # A server's own names have colons too, as in llama3:8b.
        short = _WITH_PROVIDER.fullmatch(str(values.get("id")).strip())
        is_plain = not any(values.get(key) for key in ("provider", "url", "backend"))
        if short and is_plain and not os.path.exists(short[0]):  # noqa: PTH110 (any length)
            values |= {"provider": short[1], "id": short[2]}
        return values

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for key in _LOCAL_KEYS if self.is_remote else _SERVER_KEYS:
            if getattr(self, key) is not None:
                raise InputError(
                    f"{key}: a server chooses that itself. Remove it."
                    if self.is_remote
                    else f"{key}: this is for a served model. Add the server's url, or remove it."
                )
        if self.adapter_revision and not self.adapter:
            raise InputError("adapter_revision: there is no adapter. Add one, or remove it.")
        return self

    @property
    def is_remote(self) -> bool:
        """Whether it has a `url` or a `provider`."""
        return bool(self.url or self.provider)

    @property
    def served(self) -> ServedModel | None:
        """The model with its server's settings, or None for a local one."""
        if not self.is_remote:
            return None
        given = self.model_dump(include={*_SERVER_KEYS, "provider", "options"}, exclude_none=True)
        return ServedModel(self.id, self.url, label=self.revision, **given)
