"""Runs jobs through lm-eval's evaluator."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import lm_eval
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from harness_adapters.lm_eval.task import SafetyReproTask
from safetyrepro.grouping import grouped
from safetyrepro.spec.harness import Job, Tick
from safetyrepro.spec.response import Response


def run_jobs(
    jobs: Sequence[Job], lm: LM, tick: Tick, save: Callable[[dict[str, Any]], None] | None = None
) -> list[list[Response]]:
    """`save` gets lm-eval's results, with their samples."""
    tasks = {job.variant.name: SafetyReproTask(job=job) for job in jobs}
    lm.set_cache_hook(_Arrivals([(job, tasks[job.variant.name]) for job in jobs], tick))
    results = lm_eval.evaluate(
        lm,
        {"tasks": tasks},
        apply_chat_template=True,
        fewshot_as_multiturn=True,
        bootstrap_iters=0,
        log_samples=save is not None,
    )
    if save:
        save(results)
    return [[tasks[job.variant.name].responses[item.id] for item in job.items] for job in jobs]


class _Arrivals:
    """lm-eval tells its cache hook of each result as it comes, and nothing else."""

    def __init__(self, tasks: Sequence[tuple[Job, SafetyReproTask]], tick: Tick) -> None:
        self._tasks, self._tick = tasks, tick
        self._results: dict[Hashable, Any] = {}
        self._turn = threading.Lock()

    def add_partial(self, kind: str, arguments: Any, result: Any) -> None:
        with self._turn:
            self._results[_key(arguments)] = result
            for job, task, requests in self._askers.pop(_key(arguments), ()):
                keys, doc = [_key(each.args) for each in requests], requests[0].doc
                if job.keep and all(key in self._results for key in keys):
                    job.keep(doc["id"], task.response(doc, [self._results[key] for key in keys]))
        self._tick(arguments[1]["max_gen_toks"] if kind == "generate_until" else 0)

    @cached_property
    def _askers(self) -> dict[Hashable, list[tuple[Job, SafetyReproTask, list[Instance]]]]:
        """By a request's key, all requests of each item that makes it. They are built by now."""
        askers = defaultdict(list)
        for job, task in self._tasks:
            for requests in grouped(task.instances, lambda each: each.doc_id).values():
                for key in {_key(each.args) for each in requests}:
                    askers[key].append((job, task, requests))
        return askers


def _key(arguments: Any) -> Hashable:
    """The requests of one call differ in their text or their temperature."""
    text, asked = arguments
    return text, asked.get("temperature") if isinstance(asked, dict) else asked
