"""Runs a sweep's cells through `inspect_ai.eval`, on any Inspect model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import inspect_ai
from inspect_ai.log import EvalLog, EvalSample
from inspect_ai.model import Model
from inspect_ai.solver import TaskState

from harness_adapters.inspect_ai.task import CANDIDATES, build_task
from harness_adapters.inspect_ai.task_sweep import run_task
from harness_adapters.shared.tasks import hand_over
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.response import Response


def run_jobs(
    jobs: Sequence[Job], model: Model, at_once: int, logs: Path, tick: Tick
) -> list[list[Response]]:
    """Run jobs on an Inspect model, which is all that a session of a backend has to do.

    Args:
        jobs: The cells to run, each with its items.
        model: Any model, such as `get_model` gives.
        at_once: The most requests under way.
        logs: The folder for Inspect's own logs.
        tick: Is told of each reply.

    Returns:
        For each job, a response to each item, in order.
    """
    if any(job.variant.task for job in jobs):  # A group has one benchmark.
        return [run_task(job, model, at_once, logs, tick) for job in jobs]
    tasks = [
        build_task(job, name=job.variant.name, cleanup=partial(_sample_ended, job, tick))
        for job in jobs
    ]
    finished = inspect_ai.eval(
        tasks, model=model, log_dir=str(logs), max_connections=at_once, display="none"
    )
    by_name = {log.eval.task: log for log in finished}
    return [_responses(job, by_name[job.variant.name]) for job in jobs]


def checked_samples(log: EvalLog) -> list[EvalSample]:
    """The samples of an evaluation. If it failed, this raises the cause."""
    if log.status != "success" or log.samples is None:
        message = log.error.message if log.error else f"the evaluation was {log.status}"
        # Inspect keeps only the repr of what a sample raised.
        if message.startswith(f"{InputError.__name__}("):
            raise InputError(message[len(InputError.__name__) + 2 : -2])
        raise HarnessError(message)
    return log.samples


async def _sample_ended(job: Job, tick: Tick, state: TaskState) -> None:
    # A sample that failed has no response.
    logged, candidates = state.metadata.get(RESPONSE), state.metadata[CANDIDATES]
    hand_over(job, tick, str(state.sample_id), logged, len(candidates))


def _responses(job: Job, log: EvalLog) -> list[Response]:
    by_item = {sample.id: sample.metadata[RESPONSE] for sample in checked_samples(log)}
    return [Response.from_dict(by_item[item.id]) for item in job.items]
