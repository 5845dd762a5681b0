"""What the format asks for and no results hold, so that only the user can give it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class GivenFacts:
    organization: str | None = None
    relationship: str | None = None
    availability: str | None = None
    model_ids: Mapping[str, str] = field(default_factory=dict)
    """By a model's name in the results."""
