"""Runs a sweep's cells through `inspect_ai.eval`, on any Inspect model."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
import inspect_ai
from inspect_ai.log import EvalLog, EvalSample
from inspect_ai.model import GenerateConfig, Model, ModelAPI, ModelOutput
from inspect_ai.solver import TaskState

from harness_adapters.inspect_ai.internals import stop_reason
from harness_adapters.inspect_ai.task import CANDIDATES, build_task
from harness_adapters.inspect_ai.task_sweep import run_task
from harness_adapters.shared.caller import Caller, CallerSession, Send
from harness_adapters.shared.chat_api import Messages
from harness_adapters.shared.tasks import as_logged, report_item
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Decoding


def run_jobs(
    jobs: Sequence[Job],
    model: Model,
    at_once: int,
    logs: Path,
    tick: Tick,
    *,
    together: bool = False,
) -> list[list[Response]]:
    """Run jobs on an Inspect model, which is all that a session of a backend has to do.

    Args:
        jobs: The cells to run, each with its items.
        model: Any model, such as `get_model` gives.
        at_once: The most requests under way.
        logs: The folder for Inspect's own logs.
        tick: Is told of each reply.
        together: Whether the cells run at once, so that none waits for another's slowest request.

    Returns:
        For each job, a response to each item, in order.
    """
    if any(job.variant.task for job in jobs):  # A group has one benchmark.
        return [run_task(job, model, at_once, logs, tick) for job in jobs]
    tasks = [build_task(job, name=job.variant.name, cleanup=_reporter(job, tick)) for job in jobs]
    finished = inspect_ai.eval(
        tasks,
        model=model,
        log_dir=str(logs),
        max_connections=at_once,
        max_tasks=len(tasks) if together else None,
        display="none",
    )
    by_name = {log.eval.task: log for log in finished}
    return [_responses(job, by_name[job.variant.name]) for job in jobs]


class _OnServer:
    def __init__(self, caller: Caller, provider: Callable[[Caller], ModelAPI], logs: Path) -> None:
        self.caller, self._provider, self._logs = caller, provider, logs

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        # Each evaluation has an event loop of its own, and a client can't outlive one.
        model = Model(self._provider(self.caller), GenerateConfig())
        return run_jobs(jobs, model, self.caller.model.concurrency, self._logs, tick, together=True)


class ServerSession(CallerSession, _OnServer):
    """A session on a provider whose `generate` calls `through_caller`."""


async def through_caller(
    caller: Caller, send: Send, messages: Messages, config: GenerateConfig, name: str
) -> ModelOutput:
    """Get a reply or the candidates' log-probabilities. `send` is called in another thread."""
    if candidates := (config.extra_body or {}).get(CANDIDATES):
        ask = partial(caller.score, send, messages, candidates)
    else:
        assert config.max_tokens
        sampling = (config.temperature or 0.0, config.max_tokens, config.seed or 0)
        ask = partial(caller.ask, send, messages, Decoding(*sampling, config.top_p or 1.0))
    # Inspect's max_connections is the limit, and not the size of anyio's shared pool.
    response = await anyio.to_thread.run_sync(ask, limiter=anyio.CapacityLimiter(1))
    output = ModelOutput.from_content(
        name, response.text or "", stop_reason(response), response.error
    )
    output.metadata = {RESPONSE: as_logged(response)}
    return output


def checked_samples(log: EvalLog) -> list[EvalSample]:
    """The samples of an evaluation. If it failed, this raises the cause."""
    if log.status != "success" or log.samples is None:
        message = log.error.message if log.error else f"the evaluation was {log.status}"
        # Inspect keeps only the repr of what a sample raised.
        if message.startswith(f"{InputError.__name__}("):
            raise InputError(message[len(InputError.__name__) + 2 : -2])
        raise HarnessError(message)
    return log.samples


def _reporter(job: Job, tick: Tick) -> Callable[[TaskState], Awaitable[None]]:
    """A task's `cleanup`, which reports each sample as it ends."""
    items = {item.id: item for item in job.items}

    async def report(state: TaskState) -> None:
        logged = state.metadata.get(RESPONSE)  # A sample that failed has none.
        report_item(job, tick, items[str(state.sample_id)], logged and Response.from_dict(logged))

    return report


def _responses(job: Job, log: EvalLog) -> list[Response]:
    by_item = {sample.id: sample.metadata[RESPONSE] for sample in checked_samples(log)}
    return [Response.from_dict(by_item[item.id]) for item in job.items]
