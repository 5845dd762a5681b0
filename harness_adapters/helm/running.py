"""Runs jobs through HELM's runner."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from helm.benchmark.executor import ExecutionSpec, Executor, ExecutorError
from helm.benchmark.runner import Runner
from helm.common.authentication import Authentication
from helm.common.request import GeneratedOutput, RequestResult

from harness_adapters.helm.run_spec import build_run_spec
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.definitions import defining
from safetyrepro.spec.harness import Job
from safetyrepro.spec.response import Response


def run_jobs(
    jobs: Sequence[Job], runner: Runner, deployment: str, precision: str | None
) -> list[list[Response]]:
    return [_responses(job, runner, deployment, precision) for job in jobs]


def _responses(job: Job, runner: Runner, deployment: str, precision: str | None) -> list[Response]:
    runner.executor.process = partial(_process, runner.executor, job)
    # HELM builds the scenario again from its arguments, which are only names.
    with defining(job.variant.definitions), causes_shown():
        spec = build_run_spec(job.variant, precision, [item.id for item in job.items])
        adapter = replace(spec.adapter_spec, model=deployment, model_deployment=deployment)
        runner.run_one(replace(spec, adapter_spec=adapter))
    state = Path(runner.runs_path, spec.name, "scenario_state.json")
    by_item = {
        each["instance"]["id"]: each["result"]["completions"][0]["finish_reason"][RESPONSE]
        for each in json.loads(state.read_text())["request_states"]
    }
    return [Response.from_dict(by_item[item.id]) for item in job.items]


def _process(executor: Executor, job: Job, state: Any) -> Any:
    """HELM saves a run's replies only when it has them all."""
    state = Executor.process(executor, state)
    if job.keep:
        response = state.result.completions[0].finish_reason[RESPONSE]
        job.keep(state.instance.id, Response.from_dict(response))
    return state


def result_of(response: Response, started: float) -> RequestResult:
    """The whole response goes in `finish_reason`, which HELM saves as it is."""
    details = {RESPONSE: asdict(response)}
    return RequestResult(
        success=True,
        cached=False,
        embedding=[],
        completions=[GeneratedOutput(response.text or "", 0.0, [], finish_reason=details)],
        request_time=time.time() - started,
        request_datetime=int(started),
    )


def make_runner(logs: Path, at_once: int = 1) -> Runner:
    execution = ExecutionSpec(
        url=None, auth=Authentication(""), local_path=str(logs / "prod_env"), parallelism=at_once
    )
    return Runner(
        execution,
        output_path=str(logs),
        suite="default",
        skip_instances=False,
        cache_instances=False,
        cache_instances_only=False,
        skip_completed_runs=False,
        exit_on_error=True,
    )


@contextmanager
def causes_shown() -> Iterator[None]:
    """HELM's own message buries the cause under the whole request."""
    try:
        yield
    except ExecutorError as error:
        cause = error.__cause__ and error.__cause__.__cause__
        raise cause or error from None
