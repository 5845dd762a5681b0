"""A results file as runs: one for each task and each group."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness_adapters.lm_eval.logs import settings as logged
from harness_adapters.lm_eval.logs.figures import Task, figures_of, headline_of, stated
from harness_adapters.lm_eval.logs.layout import read_log
from harness_adapters.lm_eval.logs.naming import by_place, model_of
from harness_adapters.lm_eval.logs.own import with_own
from harness_adapters.lm_eval.logs.samples import (
    by_filter,
    read_samples,
    task_named_by,
    time_in,
)
from safetyrepro.errors import InputError
from safetyrepro.importing.values import Values, number, seconds, settings, whole_number
from safetyrepro.spec.log_format import LoggedRun, Setting

# The Open LLM Leaderboard's: harness|truthfulqa:mc|0
_PIPED = re.compile(r"(?:[^|]*\|)?([^|]+)\|(\d+)")


def read_runs(path: Path, sample_files: Sequence[Path]) -> Iterator[LoggedRun]:
    log = read_log(path)
    model, revision = model_of(log)
    notes = []
    if model is None:
        model = by_place(path)
        notes.append("The log names no model, so its place stands for one. --model renames it.")
    names = list(log["results"])
    files = {task_named_by(each, names): each for each in sample_files}
    if stray := files.get(None):
        notes.append(f"{stray.name} is named for none of its tasks, and is not used.")
    tasks = {name: _task(log, name, files.get(name)) for name in names}
    started = seconds(log.get("date")) or time_in(path)
    config = logged.general(log)
    limit = number(config.get("limit") or config.get("max_samples"))
    if limit and "n-samples" not in log:
        notes.append(f"It ran with a limit of {limit:g}, and so may not have all the items.")
    for name, task in tasks.items():
        leaves = [tasks[each] for each in _leaves(log, name, (name,)) if each in tasks]
        if leaves and not stated(task.results):
            continue
        figures = figures_of(task, leaves)
        if not figures and set(task.results) <= {"alias", " ", "name"}:
            continue
        parts = [_settings(log, each) for each in leaves or [task]]
        piped = _PIPED.fullmatch(name)
        group = ["It is a group, whose tasks are benchmarks too."] if leaves else []
        run = LoggedRun(
            model=model,
            task=piped[1].replace(":", "_") if piped else task.results.get("task_name", name),
            figures=figures,
            headline=headline_of(figures),
            settings=_merged([own for own, _ in parts]),
            model_settings=_merged([own for _, own in parts]),
            revision=revision,
            started=started,
            limited=bool(limit),
            partial=next(filter(None, (each.fault for each in leaves or [task])), None),
            notes=[*notes, *group],
        )
        yield with_own(run, log, task)


def _task(log: Values, name: str, file: Path | None) -> Task:
    results = log["results"][name]
    config = (log.get("configs") or {}).get(name) or {}
    described = log.get("config_tasks") or {}
    piped = described.get(name) or described.get(name.rpartition("|")[0])
    counts = (
        ((log.get("n-samples") or {}).get(name) or {}).get("effective"),
        results.get("sample_len"),
        results.get("samples"),
        piped.get("effective_num_docs") if isinstance(piped, dict) else None,
    )
    items = next((n for n in map(whole_number, counts) if n is not None), None)
    task = Task(name, results, config, (log.get("higher_is_better") or {}).get(name) or {}, items)
    try:
        samples = read_samples(file) if file else (log.get("samples") or {}).get(name)
    except InputError as error:
        return replace(task, fault=str(error).rstrip("."))
    if samples is None:
        return task
    filters = list(dict.fromkeys(filter_ for _, filter_ in stated(results)))
    groups = by_filter(samples, filters)
    fewest = min((len(groups.get(each, ())) for each in filters), default=0)
    if items is not None and fewest < items:
        return replace(task, fault=f"it has {fewest:,} of the {items:,} samples that it states")
    return replace(task, samples=groups)


def _leaves(log: Values, name: str, above: tuple[str, ...]) -> Iterator[str]:
    subtasks = log.get("group_subtasks") or {}
    for each in subtasks.get(name) or ():
        if each not in above:
            yield from _leaves(log, each, (*above, each)) if subtasks.get(each) else [each]


def _settings(log: Values, task: Task) -> tuple[dict[str, Setting], dict[str, Setting]]:
    piped = _PIPED.fullmatch(task.name)
    shots = int(piped[2]) if piped else logged.shots_of(log, task.name, task.config)
    prompt = settings({"prompt": task.results.get("prompt_name")})
    return (
        logged.task_settings(log, task.name, task.config, shots) | prompt,
        logged.model_settings(log, task.config, shots),
    )


def _merged(parts: Sequence[Mapping[str, Setting]]) -> dict[str, Setting]:
    """A group's settings: its tasks', or a digest of those on which they differ."""
    merged: dict[str, Setting] = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        levels = sorted({part.get(name) for part in parts}, key=str)
        if len(levels) > 1:
            merged |= settings({f"{name}_by_task": levels})
        elif levels[0] is not None:
            merged[name] = levels[0]
    return merged
