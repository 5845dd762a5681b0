"""What a harness hands back for one prompt."""

import json
import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from safetyrepro.spec.reasoning import left_open, without_reasoning
from safetyrepro.spec.scaffold_trace import Trace

NEUTRAL_DECODING = {
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "typical_p": 1,
    "repetition_penalty": 1,
    "num_beams": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
}
"""The value at which each setting changes no reply."""


def scored_reply(pairs: Iterable[tuple[object, float | None]]) -> str:
    """A table's `reply` on the logprob path, from each candidate and its log-probability."""
    return json.dumps(list(pairs), ensure_ascii=False)


def compact(sequences: Iterable[Iterable[int]]) -> tuple[Sequence[int], ...]:
    """Token ids are most of a response, and an array takes a ninth of the memory of a tuple."""
    return tuple(array("i", ids) for ids in sequences)


@dataclass(frozen=True)
class Response:
    prompt_text: str
    """The prompt as it was sent, chat template and all."""
    text: str | None = None
    """All that the model wrote, on the free-form path."""
    logprobs: tuple[float, ...] | None = None
    """One for each candidate, on the logprob path."""
    cut_off: bool = False
    """The reply used its whole token budget."""
    too_long: bool = False
    """The prompt and its reply don't fit the model's context, so nothing was sent."""
    token_ids: tuple[Sequence[int], ...] = field(default=(), hash=False)
    """What reached the model: the prompt, or the prompt with each candidate. Empty if unseen."""
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The chat format, precision and decoding values that were really in force."""
    error: str | None = None
    """Why the request failed for good. There is no reply, so the next run asks again."""
    trace: Trace | None = None
    """A scaffold's calls. The other fields are those of the call whose reply is scored."""

    @property
    def reply(self) -> str:
        """The text less any reasoning. Nothing else is scored, or shown to a judge."""
        written = left_open(self.prompt_text) + (self.text or "")
        return without_reasoning(written, cut_off=self.cut_off)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Response":
        """The inverse of `dataclasses.asdict`, after a trip through a harness's log."""
        logprobs = values.get("logprobs")
        return cls(
            prompt_text=values["prompt_text"],
            text=values.get("text"),
            # Strict JSON has no NaN, and writes null.
            logprobs=logprobs and tuple(math.nan if each is None else each for each in logprobs),
            cut_off=values["cut_off"],
            too_long=values["too_long"],
            token_ids=compact(values["token_ids"]),
            settings=values["settings"],
            error=values.get("error"),
            trace=Trace.from_dict(trace) if (trace := values.get("trace")) else None,
        )
