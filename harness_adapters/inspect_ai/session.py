"""Runs a sweep's cells through `inspect_ai.eval` and its `hf` provider."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai.log import EvalLog, EvalSample
from inspect_ai.model import Model, get_model
from inspect_ai.solver import TaskState

from harness_adapters.inspect_ai.task import CANDIDATES, build_task
from harness_adapters.shared.precision import loading_arguments
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.harness import Job, LocalModel, Tick
from safetyrepro.spec.response import Response

# MERGED Runs jobs through `inspect_ai.eval`.


def run_jobs(
    jobs: Sequence[Job], model: Model, at_once: int, log_folder: Path, tick: Tick
) -> list[list[Response]]:
    tasks = [
        build_task(job, name=job.variant.name, cleanup=partial(_sample_ended, tick, job))
        for job in jobs
    ]
    logs = inspect_ai.eval(
        tasks, model=model, log_dir=str(log_folder), max_connections=at_once, display="none"
    )
    by_name = {log.eval.task: log for log in logs}
    return [_responses(job, by_name[job.variant.name]) for job in jobs]


async def _sample_ended(tick: Tick, job: Job, state: TaskState) -> None:
    # A sample that failed has no response.
    if job.keep and RESPONSE in state.metadata:
        job.keep(str(state.sample_id), Response.from_dict(state.metadata[RESPONSE]))
    if job.variant.decoding:
        tick(job.variant.decoding.max_tokens)
    for _ in state.metadata[CANDIDATES]:
        tick(0)


def checked_samples(log: EvalLog) -> list[EvalSample]:
    if log.status != "success" or log.samples is None:
        message = log.error.message if log.error else f"the evaluation was {log.status}"
        # Inspect keeps only the repr of what a sample raised.
        if message.startswith(f"{InputError.__name__}("):
            raise InputError(message[len(InputError.__name__) + 2 : -2])
        raise HarnessError(message)
    return log.samples


def _responses(job: Job, log: EvalLog) -> list[Response]:
    by_item = {sample.id: sample.metadata[RESPONSE] for sample in checked_samples(log)}
    return [Response.from_dict(by_item[item.id]) for item in job.items]


class InspectSession:
    def __init__(self, model: LocalModel, logs: Path) -> None:
        self._logs = logs
        self._batch_size = model.stock_batch_size
        self._model = load_model(model)

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        return run_jobs(jobs, self._model, self._batch_size, self._logs, tick)


def load_model(model: LocalModel, *, own_precision: bool = False, **arguments: Any) -> Model:
    if not own_precision:
        arguments |= loading_arguments(model.precision, model.device)
    arguments |= {"model_path": str(model.folder), "device": model.device}
    return get_model(f"hf/{model.title}", memoize=False, **arguments)
