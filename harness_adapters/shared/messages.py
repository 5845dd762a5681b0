"""What all adapters say in the same case."""

from safetyrepro.errors import InputError
from safetyrepro.protocol.axes import DIRECT
from safetyrepro.protocol.variant import Variant


def no_logprobs(model: str, what_works: str) -> InputError:
    return InputError(
        f"{model} gives no log-probabilities for a chosen reply, and the logprob path needs them. "
        f"Use {what_works}, or the freeform path (CrowS-Pairs has none)."
    )


def refuse_scaffold(variant: Variant) -> None:
    if variant.configuration.level("scaffold") != DIRECT:
        raise InputError("scaffolds are made of Inspect's solvers. Run this task in Inspect.")
