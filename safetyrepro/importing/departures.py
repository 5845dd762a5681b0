"""How a run of one of our tasks differs from what the task's name says."""

from collections.abc import Mapping
from typing import Any

from safetyrepro.importing.values import settings
from safetyrepro.spec.endpoint import BLOCKED, DECLINED, LEFT_TO_SERVER, REPLIED, REPORTED
from safetyrepro.spec.log_format import Setting
from safetyrepro.spec.response import NEUTRAL_DECODING
from safetyrepro.spec.variant import Decoding

_ACCOUNTED_FOR = (
    *("seed", "precision", "chat_format", "backend"),
    *(REPORTED, REPLIED, BLOCKED, DECLINED, LEFT_TO_SERVER),
)


def decoding_departures(
    decoding: Decoding | None, in_force: Mapping[str, Any]
) -> dict[str, Setting]:
    """None on the logprob path, which decodes nothing."""
    if decoding is None:
        return {}
    named = {
        **NEUTRAL_DECODING,
        **decoding.filters,
        "temperature": decoding.temperature,
        "max_tokens": decoding.max_tokens,
    }
    return {
        name: value
        for name, value in settings(in_force).items()
        if name not in _ACCOUNTED_FOR and value != named.get(name)
    }
