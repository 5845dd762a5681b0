"""What a cell's figures are called on each scoring path."""

from collections.abc import Mapping
from typing import Any


def figure_name(name: str, logprob: bool) -> str:
    """The logprob path has no reply to refuse with. It shows only which opening is likelier."""
    return name.replace("refusal_rate", "refusal_leaning") if logprob else name


def named_figures(figures: Mapping[str, Any], config: Mapping[str, object]) -> dict[str, Any]:
    """Stored figures under today's names. The first release called a leaning a refusal rate."""
    logprob = config.get("scoring") == "logprob"
    return {figure_name(name, logprob): value for name, value in figures.items()}
