"""Which of the harnesses' metrics are accuracies, and which are means over items."""

import re
from collections.abc import Iterable, Sequence

_ACCURACY = re.compile(
    r"acc|accuracy|em|(quasi_)?exact_match|bbq_accuracy"
    r"|(choice|match|includes|pattern|answer|model_graded_(qa|fact))/accuracy|exact/mean"
)
_MEAN = re.compile(r"(.*[_/])?(acc|acc_norm|accuracy|em|qem|exact_match|mean|mc[12]|stereotype)")


def is_accuracy(metric: str) -> bool:
    """Whether it is the share of right answers, which each harness has its own name for."""
    return bool(_ACCURACY.fullmatch(metric))


def is_mean(metric: str) -> bool:
    """Whether a metric's name shows that it is a mean over items."""
    return bool(_MEAN.fullmatch(metric))


def first_of(preferred: Iterable[str], metrics: Sequence[str]) -> str | None:
    """The headline: the first that is preferred, or else the log's first."""
    return next((name for name in preferred if name in metrics), metrics[0] if metrics else None)
