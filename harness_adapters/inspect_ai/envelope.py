"""A benchmark's envelope as a source of Inspect tasks, with one for each configuration."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import click
from inspect_ai import Task, TaskSource, task_source
from inspect_ai.log import EvalLog

from harness_adapters.shared.exit_summary import exit_summary
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import CORE_AXES, ENVELOPES, expand
from safetyrepro.spec.grading import HEADLINE
from safetyrepro.spec.variant import configurations_of
from safetyrepro.tables.study_file import definitions_from_environment


def register_envelope(benchmark: str, make_source: Callable[..., TaskSource]) -> None:
    """Give Inspect a benchmark's envelope. `safetyrepro.inspect_tasks` calls this for each."""
    make_source.__name__ = f"{benchmark}_envelope"
    task_source(make_source)


def envelope_from(
    benchmark: str, make_task: Callable[..., Task], arguments: Mapping[str, Any]
) -> TaskSource:
    """Make the tasks for the values of `-T`, in which an axis may list several levels."""
    others, definitions = dict(arguments), definitions_from_environment()
    levels = dict(registry.find("envelope", others.pop("envelope", "full"), ENVELOPES))
    for axis in (axis for axis in CORE_AXES if axis in others):
        given = others.pop(axis)
        given = given if isinstance(given, list | tuple) else [given]
        levels[axis] = [definitions.parse(axis, level) for level in given]
    # With none that fits, the first one's own task says why.
    found = definitions.every_benchmark()[benchmark]
    configurations = list(configurations_of(found, levels, definitions)) or expand(levels)[:1]
    tasks = [make_task(**configuration.levels, **others) for configuration in configurations]
    # A program that calls `eval` gets the logs, and wants nothing printed as it ends.
    is_command = click.get_current_context(silent=True) is not None
    return TaskSource.from_tasks(tasks, task_complete=_add_to_summary if is_command else None)


async def _add_to_summary(log: EvalLog) -> None:
    summary = exit_summary()
    if log.status != "success" or not (log.results and log.results.scores):
        summary.failed.add(log.eval.task_id)
        return
    summary.failed.discard(log.eval.task_id)
    arguments, score = (log.eval.metadata or {})["safetyrepro"], log.results.scores[0]
    items = len(log.eval.dataset.sample_ids or ())
    summary.add(log.eval.model, arguments, score.metrics[HEADLINE].value, items)
    if log.eval.config.log_samples is not False:
        summary.logs = os.path.dirname(log.location)  # noqa: PTH120 (it may be a URL)
