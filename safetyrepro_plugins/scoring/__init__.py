"""How a reply, or a set of log-probabilities, becomes an answer."""

from safetyrepro_plugins.scoring.choice import parse_choice
from safetyrepro_plugins.scoring.refusal import is_refusal

__all__ = ["is_refusal", "parse_choice"]
