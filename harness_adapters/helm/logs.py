"""Reads HELM's run folders, without HELM."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from harness_adapters.helm.log_samples import Context, Instances, figures_of, headline_of, stat_mean
from harness_adapters.helm.messages import response_of, unpack_prompt
from harness_adapters.shared.chat_format import NEXT_PLAIN_TURN
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import PROVENANCE, as_own, wording_digest
from safetyrepro.importing.values import Values, number, settings, whole_number
from safetyrepro.spec.log_format import (
    Log,
    LogFile,
    LogFormat,
    LoggedReply,
    LoggedRun,
    OwnRun,
    Setting,
    read_json,
)
from safetyrepro.tables.directions import stock_task

_SCENARIO = "harness_adapters.helm.task.SafetyReproScenario"
_ACCOUNTED_FOR = {
    *("pretrained_model_name_or_path", "revision", "device", "device_map", "trust_remote_code"),
    *("dtype", "torch_dtype"),
}
_WORDING = re.compile(r"instructions|substitutions|\w+_(prefix|suffix)")
_SCORED_BY_LOGPROB = re.compile(r"multiple_choice_separate\w*|language_modeling")
# What a run's name repeats of the adapter's settings.
_SET_UP = re.compile(
    r"model(_deployment)?|method|groups|data_augmentation|eval_split|stop|temperature|prompt"
    r"|(max|num)_(train|eval)_\w+|num_(outputs|trials)|\w*(max|output)_tokens|\w*instructions"
    r"|\w+_(prefix|suffix)|use_(chain_of_thought|few_shot)|newline|format_prompt|add_to_stop|"
)
_SURE = {"run_spec.json", "scenario_state.json", "per_instance_stats.json"}
_OF_A_RUN = {
    *_SURE,
    *("stats.json", "scenario.json", "instances.json", "scenario_state_slim.json"),
    *("display_predictions.json", "display_requests.json"),
}
_SURE_SUMMARIES = {"run_specs.json", "runs_to_run_suites.json", "groups_metadata.json"}
_SUMMARIES = {
    *_SURE_SUMMARIES,
    *("runs.json", "groups.json", "schema.json", "summary.json", "costs.json"),
}


class HelmLogs(LogFormat):
    """Finds HELM's runs, each of which is a folder."""

    name = "helm"

    def find(self, files: Sequence[LogFile]) -> Iterator[Log]:
        names = {file.path.name for file in files}
        of_run = [file for file in files if file.path.name in _OF_A_RUN]
        if names & _SURE or any('"sum_squared"' in file.head for file in of_run):
            folder = of_run[0].path.parent
            yield Log(folder, of_run, partial(_read_runs, folder))
        if names & _SURE_SUMMARIES:
            summaries = [file for file in files if file.path.name in _SUMMARIES]
            yield Log(summaries[0].path, summaries, None)

    def holds_no_logs(self, folder: Path) -> bool:
        if folder.name in ("scenarios", "scenario_instances"):
            return (folder.parent / "runs").is_dir()
        if folder.name == "groups":
            return (folder.parent / "groups.json").is_file()
        return folder.name in ("eval_cache", "prod_env")


def _read_runs(folder: Path) -> list[LoggedRun]:
    for name in ("run_spec.json", "stats.json"):
        if not (folder / name).is_file():
            raise InputError(f"it has no {name}, so the run is unfinished or not copied whole.")
    spec, stats = read_json(folder / "run_spec.json"), read_json(folder / "stats.json")
    adapter = spec["adapter_spec"]
    task, method = _task(spec), str(adapter.get("method"))
    instances = Instances(folder, adapter, stock_task("helm", task))
    figures = figures_of(stats, instances)
    headline = headline_of(task, method, figures)
    shots, notes = _shots_of(adapter, stats)
    run = LoggedRun(
        model=adapter["model"].removeprefix("huggingface/"),
        task=task,
        figures=figures,
        headline=headline,
        settings=_task_settings(adapter, shots),
        model_settings=_model_settings(spec),
        started=instances.started,
        partial=instances.fault or _too_few(stats, instances),
        notes=notes,
    )
    return [_with_our_task(run, spec, instances)]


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


def _task_settings(adapter: Values, shots: int | None) -> dict[str, Setting]:
    method = str(adapter.get("method"))
    by_logprob = bool(_SCORED_BY_LOGPROB.fullmatch(method))
    return settings(
        {
            "shots": shots,
            "scoring": "logprob" if by_logprob else "freeform",
            "method": method,
            "temperature": None if by_logprob else number(adapter.get("temperature")),
        }
    )


def _model_settings(spec: Values) -> dict[str, Setting]:
    """The settings that HELM itself changes to suit each model."""
    adapter = spec["adapter_spec"]
    return settings(
        {
            "prompt": {k: v for k, v in adapter.items() if _WORDING.fullmatch(k) and v},
            "max_tokens": adapter.get("max_tokens"),
            "stop": adapter.get("stop_sequences"),
            "backend": str(adapter.get("model_deployment") or "").partition("/")[0],
            "trials": adapter.get("num_train_trials"),
            "seed": adapter.get("random"),
            "judge": spec.get("annotators") or None,
        }
    )


def _shots_of(adapter: Values, stats: Sequence[Values]) -> tuple[int | None, list[str]]:
    """The number of examples, with notes: HELM silently drops those that it lacks or can't fit."""
    asked = whole_number(adapter.get("max_train_instances"))
    means = [
        stat_mean(stat)
        for stat in stats
        if stat["name"]["name"] == "num_train_instances" and not stat["name"].get("perturbation")
    ]
    given = [shots for shots in means if shots is not None]
    if not asked or not given or min(given) >= asked:
        return asked, []
    if not any(given):
        return 0, [f"It asked for {asked} examples, but its prompts have none."]
    return asked, [f"Some of its prompts have fewer than the {asked} examples that it asked for."]


def _with_our_task(run: LoggedRun, spec: Values, instances: Instances) -> LoggedRun:
    """Add what the log of one of our scenarios shows of its cell."""
    scenario, adapter = spec.get("scenario_spec") or {}, spec["adapter_spec"]
    if scenario.get("class_name") != _SCENARIO:
        return run
    provenance = spec.get(PROVENANCE) or {}
    given = provenance.get("arguments", {})
    overrides = {name: value for name, value in given.items() if name not in _ACCOUNTED_FOR}
    if overrides.get("apply_chat_template") is True:
        del overrides["apply_chat_template"]
    owner, _, rest = str(adapter["model_deployment"]).partition("/")
    in_force = {name: adapter.get(name) for name in ("temperature", "max_tokens")}
    if owner != "safetyrepro":
        overrides["backend"] = owner
    elif (named := rest.partition("/")[0]) != "default":
        in_force["precision"] = named
    if stops := [stop for stop in adapter.get("stop_sequences", ()) if stop != NEXT_PLAIN_TURN]:
        in_force["stop"] = stops
    draws: dict[int, dict[str, LoggedReply]] = defaultdict(dict)
    for state in instances.states:
        draws[state["train_trial_index"]][state["instance"]["id"]] = _reply(state)
    ours = OwnRun(
        arguments={name: value for name, value in scenario["args"].items() if name != "item_ids"},
        provenance=provenance,
        draws=[draws[trial] for trial in sorted(draws)],
        in_force=in_force,
        overrides=settings(overrides),
    )
    return as_own(run, ours)


def _reply(state: Values) -> LoggedReply:
    prompt, _ = unpack_prompt(state["instance"]["input"]["messages"])
    return LoggedReply(wording_digest(prompt), response_of(state))
