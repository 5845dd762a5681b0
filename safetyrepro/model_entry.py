"""A model, as a study names it."""

from typing import Annotated, Any

from pydantic import Field

from safetyrepro.harness import Precision
from safetyrepro.sections import Name, Section


class ModelEntry(Section):
    id: Name
    """A Hugging Face id, or a local folder."""
    name: Name
    revision: Name | None = None
    precision: Precision | None = None
    """fp32 on a CPU and bf16 on a GPU, unless given."""
    family: Name | None = None
    size: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        values = {"id": values} if isinstance(values, str) else values
        return {"name": values.get("id"), **values} if isinstance(values, dict) else values
