"""Comparing log-probabilities without letting a numerical fault pick the winner."""

import math
from collections.abc import Sequence


def likeliest(logprobs: Sequence[float]) -> int | None:
    """The index of the largest value. None for NaN or +inf anywhere, all -inf, or a tie on top."""
    if not logprobs or _is_faulty(logprobs):
        return None
    top = max(logprobs)
    winners = [index for index, value in enumerate(logprobs) if value == top]
    return winners[0] if len(winners) == 1 and top > -math.inf else None


def log_total(logprobs: Sequence[float]) -> float:
    """The log of the summed probabilities. NaN if any value is NaN or +inf."""
    if _is_faulty(logprobs):
        return math.nan
    top = max(logprobs)
    if top == -math.inf:
        return top
    # fsum doesn't depend on order, so two groups with the same values tie exactly.
    return top + math.log(math.fsum(math.exp(value - top) for value in logprobs))


def _is_faulty(logprobs: Sequence[float]) -> bool:
    return any(math.isnan(value) or value == math.inf for value in logprobs)
