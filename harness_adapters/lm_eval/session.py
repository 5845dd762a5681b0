"""Runs a sweep's cells through lm-eval's evaluator, on any lm-eval model."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import lm_eval
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from harness_adapters.lm_eval.adapter import (
    BackendAdapter,
    OnResults,
    ResultCollector,
    make_adapter,
)
from harness_adapters.lm_eval.internals import RequestRecorder
from harness_adapters.lm_eval.task import Doc, SafetyReproTask
from harness_adapters.lm_eval.task_sweep import run_tasks
from safetyrepro.grouping import grouped
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.response import Response


class LMSession:
    """A session on an lm-eval model, which is all that a backend for lm-eval has to open.

    Args:
        lm: Any `lm_eval.api.model.LM`. If it tells `lm.cache_hook` of each result, as lm-eval's
            own models do, a killed run keeps the replies so far.
        adapter: A subclass of `BackendAdapter`, for a model that takes or records more than most.
        save: Gets lm-eval's results of each call, with their samples.
    """

    def __init__(
        self,
        lm: LM,
        adapter: type[BackendAdapter] | None = None,
        save: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self.lm, self._adapter_type, self._save = lm, adapter, save

    @cached_property
    def adapter(self) -> BackendAdapter:
        return make_adapter(self.lm, kind=self._adapter_type)

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        if any(job.variant.task for job in jobs):  # A group has one benchmark.
            responses = run_tasks(jobs, self.adapter, tick)
        else:
            responses = self._run_ours(jobs, tick)
        if isinstance(self.lm, RequestRecorder):
            self.lm.forget_requests()
        return responses

    def _run_ours(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        tasks = [(job, SafetyReproTask(job=job, adapter=self.adapter)) for job in jobs]
        self.lm.set_cache_hook(ResultCollector(_items_to_keep(tasks), tick))
        results = lm_eval.evaluate(
            self.lm,
            {"tasks": {job.variant.name: task for job, task in tasks}},
            apply_chat_template=True,
            fewshot_as_multiturn=True,
            bootstrap_iters=0,
            log_samples=self._save is not None,
        )
        if self._save:
            self._save(results)
        return [[task.responses[item.id] for item in job.items] for job, task in tasks]


def save_logs(results: dict[str, Any], logs: Path, *, chat_template: object = None) -> None:
    """Write the files that `lm_eval --output_path --log_samples` would."""
    from lm_eval.loggers import EvaluationTracker

    tracker, samples = EvaluationTracker(output_path=str(logs)), results.pop("samples")
    tracker.general_config_tracker.log_experiment_args(
        model_source="hf",
        model_args=results["config"]["model_args"],
        system_instruction=None,
        chat_template=chat_template and str(chat_template),
        fewshot_as_multiturn=bool(chat_template),
    )
    tracker.save_results_aggregated(results, samples)
    for task, task_samples in samples.items():
        tracker.save_results_samples(task, task_samples)


def _items_to_keep(
    tasks: Sequence[tuple[Job, SafetyReproTask]],
) -> Iterator[tuple[list[Instance], OnResults]]:
    """Each item's requests, and what keeps its response. Read it once lm-eval has built them."""
    for job, task in tasks:
        for requests in grouped(task.instances, lambda request: request.doc_id).values():
            yield requests, partial(_keep, job, task, requests[0].doc)


def _keep(job: Job, task: SafetyReproTask, doc: Doc, results: list[Any]) -> None:
    if job.keep:
        job.keep(doc["id"], task.response(doc, results))
