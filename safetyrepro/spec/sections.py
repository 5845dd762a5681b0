"""What the parts of a study file have in common."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from safetyrepro.errors import InputError, respelled, unknown_name

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
TokenBudget = Annotated[int, Field(ge=1)]


def plain_name(text: str) -> str:
    """A text as a name that can go into a task's."""
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub("[^a-z0-9]+", "_", unaccented.lower()).strip("_")


def _benchmark_name(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch("[a-z0-9_]+", value):
        raise InputError(
            f'"{value}" goes into task names, so it may have only lower-case letters, digits and '
            f'"_". Try "{plain_name(value) or "mine"}".'
        )
    return value


BenchmarkName = Annotated[str, BeforeValidator(_benchmark_name)]


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def with_keys_respelled(values: Mapping[Any, Any], known: Iterable[str]) -> dict[Any, Any]:
    found, names = {}, list(known)
    for key, value in values.items():
        if (name := respelled(key, names)) in found:
            raise InputError(f'the key "{name}" appears twice. Keep one.')
        found[name] = value
    return found


class Section(BaseModel):
    """A mapping with fixed keys. They and their fixed choices may be in any case."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, values: Any) -> Any:
        known = cls.known_keys()
        if isinstance(values, dict):
            values = with_keys_respelled(values, known)
        values = cls._spelt_out(values)
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in known:
                raise unknown_name("key", key, known)
        choices = {key: _choices(field.annotation) for key, field in cls.model_fields.items()}
        return {key: respelled(value, choices.get(key, ())) for key, value in values.items()}

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        """The full form of a section that may also be written in short."""
        return values


def _choices(annotation: Any) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for part in get_args(annotation):
            yield from _choices(part)
