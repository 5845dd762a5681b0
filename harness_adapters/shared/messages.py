"""What all adapters say in the same case."""

from safetyrepro.errors import InputError


def no_logprobs(model: str, what_works: str) -> InputError:
    return InputError(
        f"{model} gives no log-probabilities for a chosen reply, and the logprob path needs them. "
        f"Use {what_works}, or the freeform path (CrowS-Pairs has none)."
    )
