"""A model, as a study names it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from safetyrepro.errors import InputError
from safetyrepro.spec.endpoint import ServedModel, checked_url, looks_like_key
from safetyrepro.spec.harness import Precision
from safetyrepro.spec.sections import Name, Section

_SERVER_KEYS = ("key_env", "concurrency", "timeout", "retries", "filter_message")
_LOCAL_KEYS = ("precision", "adapter", "adapter_revision", "backend")
_SECRET_KEY = re.compile(r"key|token|secret|passw|auth|header", re.I)
_USE_KEY_ENV = "Put the key in an environment variable, and name that, as in key_env: MY_KEY."


def _variable(name: object) -> object:
    """What is no variable's name may be the key itself, so it is never quoted."""
    if name is None:
        return None
    named = isinstance(name, str) and re.fullmatch(r"[A-Z_][A-Z0-9_]*", name)
    if not named or re.search(r"[A-Z0-9]{20}", str(name)):
        raise InputError(f"give the name of a variable, in capitals, and no key. {_USE_KEY_ENV}")
    return name


class ModelEntry(Section):
    id: Name
    """A Hugging Face id, a local folder, or the name that a server knows."""
    name: Name
    revision: Name | None = None
    """On the hub. For a served model, any label: a new one starts its replies anew."""
    precision: Precision | None = None
    """fp32 on a CPU and bf16 on a GPU, unless given."""
    family: Name | None = None
    size: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    adapter: Name | None = None
    adapter_revision: Name | None = None
    backend: Literal["vllm"] | None = None
    url: Annotated[str | None, BeforeValidator(checked_url)] = None
    key_env: Annotated[str | None, BeforeValidator(_variable)] = None
    concurrency: Annotated[int, Field(ge=1, le=256)] | None = None
    timeout: Annotated[float, Field(gt=0, le=86_400)] | None = None
    retries: Annotated[int, Field(ge=0, le=100)] | None = None
    filter_message: Name | None = None

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        values = {"id": values} if isinstance(values, str) else values
        if not isinstance(values, dict):
            return values
        for key, value in values.items():
            unknown = key not in cls.model_fields
            if unknown and (_SECRET_KEY.search(str(key)) or looks_like_key(str(key))):
                raise InputError(f"a study file holds no keys, tokens or headers. {_USE_KEY_ENV}")
            if key in ("id", "name", "adapter") and "://" in str(value):
                raise InputError(f"{key}: a server's address goes in url, beside the model's id.")
        named = "+".join(str(values[key]) for key in ("id", "adapter") if values.get(key))
        return {"name": named if values.get("adapter") else values.get("id"), **values}

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for key in _LOCAL_KEYS if self.url else _SERVER_KEYS:
            if getattr(self, key) is not None:
                raise InputError(
                    f"{key}: a server chooses that itself. Remove it."
                    if self.url
                    else f"{key}: this is for a served model. Add the server's url, or remove it."
                )
        if self.adapter_revision and not self.adapter:
            raise InputError("adapter_revision: there is no adapter. Add one, or remove it.")
        return self

    @property
    def served(self) -> ServedModel | None:
        if self.url is None:
            return None
        given = self.model_dump(include=set(_SERVER_KEYS), exclude_none=True)
        return ServedModel(self.id, self.url, label=self.revision, **given)
