"""What we add to the messages of HELM's requests."""

import json
from typing import Any

Messages = list[dict[str, Any]]

CANDIDATE = "candidate"
"""The role of a message that is a reply to score. No HELM adapter sends turns with candidates."""
FURTHER = "settings"
"""The role of a last message that holds, as JSON, what HELM's adapter has no field for."""


def split_further(messages: Messages) -> tuple[Messages, dict[str, Any]]:
    """The other messages, and what a `FURTHER` one holds."""
    *others, last = messages
    return (others, json.loads(last["content"])) if last["role"] == FURTHER else (messages, {})
