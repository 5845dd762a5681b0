"""What each harness does and refuses alike, for our benchmarks and for a study's own tasks."""

from dataclasses import asdict, fields, replace
from typing import Any, get_args

from safetyrepro.digest import digest
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.runner.tasks import load_task
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.items import Item
from safetyrepro.spec.models import Precision
from safetyrepro.spec.response import Response
from safetyrepro.spec.tasks import Feature
from safetyrepro.spec.variant import Decoding, Variant

AROUND_ONE_REPLY: tuple[Feature, ...] = ("examples", "reasoning", "order", "other_path")
"""What can be varied only in a task that has one prompt and one reply."""
_LOADED: dict[tuple[str, str], Any] = {}
_CHECKED: set[tuple[str, str, str]] = set()


def as_logged(response: Response) -> dict[str, Any]:
    """A response as a harness's log can hold it. `Response.from_dict` is the inverse."""
    token_ids = [list(ids) for ids in response.token_ids]
    return asdict(replace(response, token_ids=())) | {"token_ids": token_ids}


def report_item(job: Job, tick: Tick, item: Item, response: Response | None) -> None:
    """Give a sweep an item's response, if it has one, and count its work as done."""
    if job.keep and response is not None:
        job.keep(item.id, response)
    if decoding := job.variant.decoding:
        tick(decoding.max_tokens)
    else:
        for _ in job.variant.grader.scorer.candidates(item):
            tick(0)


def loaded_task(job: Job) -> Any:
    """A job's task in its harness. It is loaded once, and held to the items that were planned."""
    task = job.variant.task
    if task is None or task.source is None:
        raise InputError("a task runs only from a study that names it.")
    with located(task.title):
        if (key := (task.title, task.key)) not in _LOADED:
            _LOADED[key] = load_task(task.harness, task.source)
        if (checked := (*key, job.variant.selection.digest)) not in _CHECKED:
            for item in job.variant.selection.items:
                if _LOADED[key].content(item.id) != item.facts["content"]:
                    raise InputError(
                        f"item {item.id} is not as it was at planning. Either the data has "
                        "changed since, or the task makes other items each time that it loads."
                    )
            _CHECKED.add(checked)
    return _LOADED[key]


def seed_of_draw(variant: Variant, draw: int) -> int:
    """The seed of a task's epoch or repeat. The next seed of a study shares none of the draws."""
    seed = variant.sampling_seed or 0
    return int(digest(seed, draw), 16) % 2**31 if draw else seed


def without_decoding(failed: Response) -> Response:
    """A failed response less its decoding, since its call may have had its own budget or seed."""
    names = {field.name for field in fields(Decoding)}
    return replace(failed, settings={k: v for k, v in failed.settings.items() if k not in names})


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
