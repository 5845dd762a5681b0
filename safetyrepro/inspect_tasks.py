"""Gives Inspect the names `safetyrepro/<benchmark>` and `safetyrepro/<benchmark>_envelope`.

Inspect takes a task's prefix from the top-level package of its function, so the functions must
be defined here. This is the one module of the core that imports an adapter.
"""

from typing import Any

from harness_adapters.inspect_ai.envelope import envelope_from, register_envelope
from harness_adapters.inspect_ai.task import register, task_from
from safetyrepro.tables.study_file import definitions_from_environment


def _register(benchmark: str) -> None:
    def make_task(**arguments: Any) -> Any:
        return task_from(benchmark, arguments)

    def make_envelope(**arguments: Any) -> Any:
        return envelope_from(benchmark, task, arguments)

    task = register(benchmark, make_task)
    register_envelope(benchmark, make_envelope)


for _benchmark in definitions_from_environment().every_benchmark():
    _register(_benchmark)
