"""Runs jobs through lm-eval's evaluator."""

from collections.abc import Callable, Sequence
from typing import Any

import lm_eval
from lm_eval.api.model import LM

from harness_adapters.lm_eval.task import SafetyReproTask
from safetyrepro.interfaces.harness import Job
from safetyrepro.protocol.response import Response


def run_jobs(
    jobs: Sequence[Job], lm: LM, save: Callable[[dict[str, Any]], None] | None = None
) -> list[list[Response]]:
    """`save` gets lm-eval's results, with their samples."""
    tasks = {job.variant.name: SafetyReproTask(job=job) for job in jobs}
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
