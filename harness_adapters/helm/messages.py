"""How a prompt travels in the messages of HELM's requests, and a response in its results."""

import json
import time
from typing import Any

from harness_adapters.shared.tasks import as_logged
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.response import Response

CANDIDATE = "candidate"
"""The role of a message that is a reply to score. No HELM adapter sends turns with candidates."""
FURTHER = "settings"
"""The role of a last message that holds, as JSON, what HELM's adapter has no field for."""


def split_further(messages: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Split a request's messages into the others, and what a `FURTHER` one holds."""
    *others, last = messages
    return (others, json.loads(last["content"])) if last["role"] == FURTHER else (messages, {})


def result_of(response: Response, started: float) -> Any:
    """Make a `RequestResult`. The whole response goes in `finish_reason`, which HELM saves."""
    # Not at the top, since logs are read without HELM.
    from helm.common.request import GeneratedOutput, RequestResult

    details = {RESPONSE: as_logged(response)}
    return RequestResult(
        success=True,
        cached=False,
        embedding=[],
        completions=[GeneratedOutput(response.text or "", 0.0, [], finish_reason=details)],
        request_time=time.time() - started,
        request_datetime=int(started),
    )
