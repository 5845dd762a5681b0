"""How a reply, or a set of log-probabilities, becomes an answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safetyrepro_plugins.scoring.choice import bare_unknown as bare_unknown
    from safetyrepro_plugins.scoring.choice import parse_choice
    from safetyrepro_plugins.scoring.plain_text import after_answer_marker as after_answer_marker
    from safetyrepro_plugins.scoring.refusal import is_refusal
    from safetyrepro_plugins.scoring.refusal import read_refusal as read_refusal

__all__ = ["is_refusal", "parse_choice"]
_MODULES = {
    "after_answer_marker": "plain_text",
    "bare_unknown": "choice",
    "is_refusal": "refusal",
    "parse_choice": "choice",
    "read_refusal": "refusal",
}


def __getattr__(name: str) -> Any:
    # Compiling the parsers' patterns takes a while, and most commands read no reply.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]
