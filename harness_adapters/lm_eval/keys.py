"""What we add to lm-eval's requests."""

from typing import Any

from harness_adapters.shared.chat_format import NEXT_PLAIN_TURN

# Marks a request as ours: other tasks in the same run must keep lm-eval's behaviour.
SEED_ARGUMENT = "safetyrepro_seed"
PLAIN_ARGUMENT = "safetyrepro_plain"


def take_turn_stops(arguments: dict[str, Any]) -> list[str]:
    """Text after which nothing of a reply is read. Unlike `until`, it stays in the reply."""
    return [NEXT_PLAIN_TURN] if arguments.pop(PLAIN_ARGUMENT, False) else []
