"""Runs a sweep's cells through HELM's runner, on any of its deployments."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from helm.benchmark.adaptation.request_state import RequestState
from helm.benchmark.executor import ExecutionSpec, Executor, ExecutorError
from helm.benchmark.runner import Runner
from helm.common.authentication import Authentication

from harness_adapters.helm.entry import build_run_spec
from harness_adapters.helm.internals import scenario_given
from harness_adapters.helm.messages import response_in
from harness_adapters.helm.task import SafetyReproScenario
from harness_adapters.shared.tasks import report_item
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.response import Response


class DeploymentSession:
    """A session on a deployment whose client answers with `messages.result_of`.

    Args:
        deployment: The name under which HELM knows it.
        logs: The folder for HELM's own output.
        precision: For a local model.
        at_once: The most requests under way.
    """

    def __init__(
        self, deployment: str, logs: Path, precision: str | None = None, at_once: int = 1
    ) -> None:
        self._deployment, self._precision = deployment, precision
        self._runner = make_runner(logs, at_once, _ReportingExecutor)

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        return [self._responses(job, tick) for job in jobs]

    def _responses(self, job: Job, tick: Tick) -> list[Response]:
        items, name = {item.id: item for item in job.items}, self._deployment
        responses: dict[str, Response] = {}

        def report(state: RequestState) -> None:
            response = responses[state.instance.id] = response_in(state.result)
            report_item(job, tick, items[state.instance.id], response)

        self._runner.executor.report = report
        scenario = SafetyReproScenario(job.variant, item_ids=list(items))
        with scenario_given(scenario), causes_shown():
            spec = build_run_spec(job.variant, self._precision, list(items))
            adapter = replace(spec.adapter_spec, model=name, model_deployment=name)
            self._runner.run_one(replace(spec, adapter_spec=adapter))
        return [responses[item_id] for item_id in items]


class _ReportingExecutor(Executor):
    """Reports each reply as it comes. HELM saves a run's replies only when it has them all."""

    report: Callable[[RequestState], None]

    def process(self, state: RequestState) -> RequestState:
        state = super().process(state)
        self.report(state)
        return state


def make_runner(
    logs: Path, at_once: int = 1, executor: Callable[[ExecutionSpec], Executor] | None = None
) -> Runner:
    """Make a HELM runner that writes under `logs`, with an executor of ours if one is given."""
    execution = ExecutionSpec(
        url=None, auth=Authentication(""), local_path=str(logs / "prod_env"), parallelism=at_once
    )
    runner = Runner(
        execution,
        output_path=str(logs),
        suite="default",
        skip_instances=False,
        cache_instances=False,
        cache_instances_only=False,
        skip_completed_runs=False,
        exit_on_error=True,
    )
    if executor:
        runner.executor = executor(execution)
    return runner


@contextmanager
def causes_shown() -> Iterator[None]:
    """Raise the cause of a failed request, which HELM's message buries under the request."""
    try:
        yield
    except ExecutorError as error:
        cause = error.__cause__ and error.__cause__.__cause__
        raise cause or error from None
