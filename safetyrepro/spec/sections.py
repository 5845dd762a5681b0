"""What the parts of a study file have in common."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from safetyrepro.errors import InputError, respelled, unknown_name

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Budget = Annotated[int, Field(ge=1)]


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
        fields = cls.model_fields
        if isinstance(values, dict):
            values = with_keys_respelled(values, fields)
        values = cls._spelt_out(values)
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in fields:
                raise unknown_name("key", key, fields)
        return {
            key: respelled(value, _choices(fields[key].annotation)) for key, value in values.items()
        }

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        return values


def _choices(annotation: Any) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for part in get_args(annotation):
            yield from _choices(part)
