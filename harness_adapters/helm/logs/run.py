"""A HELM run folder as a run."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness_adapters.helm.logs.figures import figures_of, headline_of, stat_mean
from harness_adapters.helm.logs.own import with_own
from harness_adapters.helm.logs.samples import Context, Instances
from harness_adapters.helm.logs.settings import model_settings, shots_of, task_settings
from safetyrepro.errors import InputError
from safetyrepro.importing.values import Values, read_json, settings, whole_number
from safetyrepro.spec.log_format import LoggedRun
from safetyrepro.tables.directions import stock_task

# What a run's name repeats of the adapter's settings.
_SET_UP = re.compile(
    r"model(_deployment)?|method|groups|data_augmentation|eval_split|stop|temperature|prompt"
    r"|(max|num)_(train|eval)_\w+|num_(outputs|trials)|\w*(max|output)_tokens|\w*instructions"
    r"|\w+_(prefix|suffix)|use_(chain_of_thought|few_shot)|newline|format_prompt|add_to_stop|"
)


def read_runs(folder: Path) -> list[LoggedRun]:
    for name in ("run_spec.json", "stats.json"):
        if not (folder / name).is_file():
            raise InputError(f"it has no {name}, so the run is unfinished or not copied whole.")
    spec, stats = read_json(folder / "run_spec.json"), read_json(folder / "stats.json")
    adapter = spec["adapter_spec"]
    task, method = _task(spec), str(adapter.get("method"))
    instances = Instances(folder, adapter, stock_task("helm", task))
    figures = figures_of(stats, instances)
    headline = headline_of(task, method, figures)
    shots, notes = shots_of(adapter, stats)
    run = LoggedRun(
        model=adapter["model"].removeprefix("huggingface/"),
        task=task,
        figures=figures,
        headline=headline,
        settings=task_settings(adapter, shots),
        model_settings=model_settings(spec),
        started=instances.started,
        partial=instances.fault or _too_few(stats, instances),
        notes=notes,
    )
    return [with_own(run, spec, instances)]


def _task(spec: Values) -> str:
    """The run's name, with the arguments that choose its items. Some are only in the name."""
    name, *parts = re.split(r",|:(?=\w+=)", spec["name"])
    named = {key: value for key, _, value in (part.partition("=") for part in parts)}
    kept = {key: value for key, value in named.items() if not _SET_UP.fullmatch(key)}
    arguments = settings(kept | ((spec.get("scenario_spec") or {}).get("args") or {}))
    chosen = [f"{key}={value}" for key, value in sorted(arguments.items()) if value != "all"]
    return f"{name.rstrip(':')}:{','.join(chosen)}" if chosen else name.rstrip(":")


def _too_few(stats: Sequence[Values], instances: Instances) -> str | None:
    stated: Counter[str | None] = Counter()
    for stat in stats:
        context = Context.of(stat["name"])
        if stat["name"]["name"] == "num_instances" and not context.perturbation:
            stated[context.split] += whole_number(stat_mean(stat)) or 0
    found = sum(min(instances.count(split), n) for split, n in stated.items())
    if 0 < found < stated.total():
        return f"it has {found:,} of the {stated.total():,} instances that it states"
    return None
