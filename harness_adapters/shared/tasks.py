"""What our task does alike in each harness."""

from dataclasses import asdict, replace
from typing import Any

from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.response import Response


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
