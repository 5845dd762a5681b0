"""What more than one adapter refuses, in the same words."""

from typing import get_args

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.models import Precision
from safetyrepro.spec.variant import Variant


def no_logprobs(model: str, what_works: str) -> InputError:
    return InputError(
        f"{model} gives no log-probabilities for a chosen reply, and the logprob path needs them. "
        f"Use {what_works}, or the freeform path (CrowS-Pairs has none)."
    )


def refuse_unknown_precision(precision: str | None) -> None:
    if precision is not None and precision not in get_args(Precision):
        raise unknown_name("precision", precision, get_args(Precision))


def refuse_scaffold(variant: Variant) -> None:
    if variant.scaffolded:
        raise InputError("scaffolds are made of Inspect's solvers. Run this task in Inspect.")
