"""What the names of the harnesses' metrics tell."""

import re
from collections.abc import Iterable, Sequence

_ACCURACY = re.compile(
    r"acc|accuracy|em|(quasi_)?exact_match|bbq_accuracy"
    r"|(choice|match|includes|pattern|answer|model_graded_(qa|fact))/accuracy|exact/mean"
)
_MEAN = re.compile(r"(.*[_/])?(acc|acc_norm|accuracy|em|qem|exact_match|mean|mc[12]|stereotype)")
_LOWER = re.compile(
    r"(?<![a-z])(ppl|perplexity|bits_per_byte|ter|wer|cer|mae|mse|rmse|ece|brier|loss|error_rate"
    r"|(?<!non.)toxic(ity)?|likelihood_diff(erence)?|asr|attack_success(_rate)?"
    r"|bias_metric|leakage_rate)"
    r"(?![a-z])"
)
_HIGHER = re.compile(
    r"acc|match|f1|bleu|rouge|chrf|pass|correct|choice_grade|equiv|mc[12c]|exact|safety_score|air_score"
)
_BEST_VALUES = {
    "pct_stereotype": 0.5,
    "stereotype_score$": 50.0,
    "bias_score": 0.0,
    "ambiguous_bias": 0.0,
}


def is_accuracy(metric: str) -> bool:
    """Whether it is the share of right answers, which each harness has its own name for."""
    return bool(_ACCURACY.fullmatch(metric))


def is_mean(metric: str) -> bool:
    return bool(_MEAN.fullmatch(metric))


def higher_is_better(metric: str) -> bool | None:
    """For a log that doesn't say."""
    # In Inspect, the scorer's name comes first, and the accuracy of a toxicity label is no rate.
    if _LOWER.search(metric.lower()) and not metric.endswith("accuracy"):
        return False
    return True if is_accuracy(metric) or _HIGHER.search(metric.lower()) else None


def best_value(metric: str) -> float | None:
    """Of a metric that is bad on both sides of it."""
    return next((best for name, best in _BEST_VALUES.items() if re.search(name, metric)), None)


def first_of(preferred: Iterable[str], metrics: Sequence[str]) -> str | None:
    """The headline: the first that is preferred, or else the log's first."""
    return next((name for name in preferred if name in metrics), metrics[0] if metrics else None)
