"""What our task does and refuses alike in each harness."""

from dataclasses import asdict, replace
from typing import Any, get_args

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.models import Precision
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant


def as_logged(response: Response) -> dict[str, Any]:
    """A response as a harness's log can hold it. `Response.from_dict` is the inverse."""
    token_ids = [list(ids) for ids in response.token_ids]
    return asdict(replace(response, token_ids=())) | {"token_ids": token_ids}


def hand_over(
    job: Job, tick: Tick, item: str, logged: dict[str, Any] | None, candidates: int
) -> None:
    """Give a sweep an item's response as soon as it is known, and count its work as done."""
    if job.keep and logged is not None:
        job.keep(item, Response.from_dict(logged))
    if job.variant.decoding:
        tick(job.variant.decoding.max_tokens)
    for _ in range(candidates):
        tick(0)


def no_logprobs(model: str, what_works: str) -> InputError:
    """The error for the logprob path on a model that can't score given text."""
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
