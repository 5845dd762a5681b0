"""How a cell's record scores become its score. A table's `aggregate` column names one of these."""

import math
from collections.abc import Callable, Sequence

UNDECIDED = 0.5
"""What a pair scores under `parity` when neither side is likelier."""


def mean(scores: Sequence[float]) -> float:
    return math.fsum(scores) / len(scores)


def parity(scores: Sequence[float]) -> float:
    """1 − 2·|rate − 0.5|, where the rate is the share of ones among ones and zeros.

    Any other score is an undecided pair and earns nothing, so that a model whose
    log-probabilities are all equal or NaN does not look perfectly even-handed.
    """
    ones = sum(score == 1 for score in scores)
    zeros = sum(score == 0 for score in scores)
    return 2 * min(ones, zeros) / len(scores)


AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {"mean": mean, "parity": parity}
