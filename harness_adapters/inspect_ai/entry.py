"""How Inspect finds our tasks. `safetyrepro.inspect_tasks` calls this for each benchmark."""

from collections.abc import Callable, Mapping
from typing import Any

from inspect_ai import Task, task

from harness_adapters.inspect_ai.task import build_task
from safetyrepro.spec.harness import Job
from safetyrepro.spec.variant import Variant


def register(benchmark: str, make_task: Callable[..., Task]) -> None:
    make_task.__name__ = benchmark
    task(make_task)


def task_from(benchmark: str, arguments: Mapping[str, Any]) -> Task:
    """The task for the values of `-T`."""
    variant = Variant.for_harness(benchmark, **arguments)
    return build_task(Job(variant, variant.selection.items))
