"""What the parts of a study file have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from safetyrepro.errors import unknown_name

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Budget = Annotated[int, Field(ge=1, strict=True)]


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Section(BaseModel):
    """A mapping with fixed keys."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, values: Any) -> Any:
        values = cls._spelt_out(values)
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise unknown_name("key", key, cls.model_fields)
        return values

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        return values
