"""What can be asked of a model, in token ids, and what comes back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness_adapters.shared.sampling import Sampling

Ids = NDArray[np.int32]


class CannotShare(Exception):
    """Sharing would not give the model's own results. The message says why."""


@dataclass(frozen=True, eq=False)
class Scoring:
    prompt: Ids
    """All that the model reads: the context, and every target but the last."""
    targets: Sequence[int]


@dataclass(frozen=True)
class Scored:
    logprob: float
    greedy: bool
    """Every target was the likeliest token."""


@dataclass(frozen=True, eq=False)
class Writing:
    prompt: Ids
    max_tokens: int
    sampling: Sampling
    seed: int
    """Of this request's own noise."""
    ends: Callable[[Sequence[int]], bool]
    """Whether a reply is over, given its tokens so far."""


@dataclass(frozen=True)
class Written:
    tokens: Sequence[int]
    cut_off: bool


Request = Scoring | Writing
Deliver = Callable[[Request, Scored | Written], None]
