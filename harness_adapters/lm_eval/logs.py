"""Reads lm-eval's results files, of 0.2 to 0.4, without lm-eval.

Samples go with the results of the same time stamp, or else with the only results beside them that
have their task. An adapter or a named revision is part of a model's name, as in `base+lora` and
`pythia@step1000`, and a log that names no model is named by its folder. lm-eval logs no reason for
a stop, so a blocked request reads as empty.
"""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness_adapters.lm_eval.log_samples import (
    NO_FILTER,
    LoggedTask,
    by_filter,
    figures_of,
    headline_of,
    read_orphan,
    read_samples,
    stamp_in,
    stated,
    task_named_by,
    time_in,
)
from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import PROMPT, PROVENANCE, RESPONSE, as_own
from safetyrepro.importing.values import (
    Values,
    number,
    precision,
    seconds,
    setting,
    settings,
    whole_number,
)
from safetyrepro.spec.log_format import (
    DATASET,
    DATASET_OPTIONS,
    Log,
    LogFile,
    LogFormat,
    LoggedReply,
    LoggedRun,
    OwnRun,
    Setting,
    read_json,
)
from safetyrepro.spec.response import Response

_INDENT = re.compile(r"( +)-")
_NAMING = ("pretrained", "model", "model_name", "model_id", "engine", "path", "repo_id")
_ADDED = ("subfolder", "gguf_file", "peft", "delta", "lora_local_path")
_WITHOUT_EFFECT = {
    *("device", "device_map", "device_map_option", "parallelize", "use_accelerate"),
    *("batch_size", "max_batch_size", "max_memory_per_gpu", "max_cpu_memory", "offload_folder"),
    *("trust_remote_code", "cache_dir", "local_files_only", "low_cpu_mem_usage", "logits_cache"),
    *("tensor_parallel_size", "data_parallel_size", "gpu_memory_utilization", "enforce_eager"),
    *("num_concurrent", "max_retries", "timeout", "memory"),
}
_HF = {"hf", "huggingface", "hf-auto", "hf-causal", "hf-causal-experimental", "hf-seq2seq", "gpt2"}
_WORDING = (
    *("description", "doc_to_text", "doc_to_target", "doc_to_choice", "gen_prefix"),
    *("target_delimiter", "fewshot_delimiter"),
)
_DECODING = {"max_gen_toks": "max_tokens", "max_new_tokens": "max_tokens", "until": "stop"}
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
# What is saved of a model that was given as an object. Other weights print alike.
_PRINTED_OBJECT = re.compile(r"\n| object at 0x")
_ACCOUNTED_FOR = {
    *_NAMING,
    *_WITHOUT_EFFECT,
    *("revision", "dtype", "precision", "softmax_dtype"),
}
_LOCAL = ("hf", "safetyrepro")
_SEEN = ("precision", "temperature", "seed")
# The Open LLM Leaderboard's: harness|truthfulqa:mc|0
_PIPED = re.compile(r"(?:[^|]*\|)?([^|]+)\|(\d+)")
_SAMPLES = (r'"doc_id"\s*:', r'"(resps|filtered_resps|prompt_0)"\s*:')
_RESULTS = (
    (
        r'"results"\s*:\s*\{',
        r'"(versions|config_general|configs|n-shot|model_args|harness\|[^"]*|[^"]*_stderr(,[^"]*)?)"\s*:',
    ),
    (r'"table_results"\s*:\s*\{',),
    # With sorted keys, the results come after the file's head.
    (r'"configs"\s*:\s*\{', r'"model_args"\s*:'),
    # The results alone.
    (r'\A\{\s*"[^"]*"\s*:\s*\{[^{}]*"alias"\s*:', r'"[^"]*_stderr,[^"]*"\s*:'),
    (r'\A\{\s*"(all|harness\|[^"]*)"\s*:\s*\{', r'"harness\|[^"]*"\s*:\s*\{'),
)
_OF_INSPECT = (r'"eval"\s*:\s*\{', r'"(task_id|run_id)"\s*:')


class LmEvalLogs(LogFormat):
    """Finds lm-eval's results files, and the samples that belong to each."""

    name = "lm-eval"

    def find(self, files: Sequence[LogFile]) -> Iterator[Log]:
        files = [file for file in files if not _shows(file, _OF_INSPECT)]
        results = [file for file in files if _has_results(file)]
        belonging: dict[LogFile, list[LogFile]] = {file: [] for file in results}
        tasks_in = cache(_tasks_in)
        for file in files:
            if file in belonging or not _shows(file, _SAMPLES):
                continue
            owners = _same_stamp(file, results)
            rivals = owners or [other for other in results if _may_own(tasks_in(other.path), file)]
            if not owners and not (_stamp(file) and any(map(_stamp, rivals))):
                owners = rivals
            if len(owners) == 1:
                belonging[owners[0]].append(file)
            else:
                unclear = bool(rivals) or not all(other.head for other in _same_stamp(file, files))
                yield Log(file.path, [file], partial(read_orphan, file.path, unclear=unclear))
        for file, samples in belonging.items():
            paths = [found.path for found in samples]
            yield Log(file.path, [file, *samples], partial(_read_runs, file.path, paths))


def _shows(file: LogFile, signs: Sequence[str]) -> bool:
    return all(re.search(sign, file.head) for sign in signs)


def _has_results(file: LogFile) -> bool:
    return file.head[:1] == "{" and any(_shows(file, signs) for signs in _RESULTS)


def _stamp(file: LogFile) -> str | None:
    return re.sub(r"\D", "", stamp_in(file.path) or "") or None


def _same_stamp(samples: LogFile, results: Sequence[LogFile]) -> list[LogFile]:
    return [file for file in results if _stamp(samples) and _stamp(file) == _stamp(samples)]


def _tasks_in(path: Path) -> list[str]:
    # A file that can't be read owns nothing, and is reported as a log of its own.
    with suppress(InputError, OSError, AttributeError, KeyError, TypeError, RecursionError):
        return list(_read_log(path)["results"])
    return []


def _may_own(tasks: Sequence[str], samples: LogFile) -> bool:
    return task_named_by(samples.path, tasks) is not None


# A results file as runs.


def _read_runs(path: Path, sample_files: Sequence[Path]) -> Iterator[LoggedRun]:
    """Read a results file as runs: one for each task and each group."""
    log = _read_log(path)
    model, revision = _model_of(log)
    notes = []
    if model is None:
        model = _by_place(path)
        notes.append("The log names no model, so its place stands for one. --model renames it.")
    names = list(log["results"])
    files = {task_named_by(file, names): file for file in sample_files}
    if stray := files.get(None):
        notes.append(f"{stray.name} is named for none of its tasks, and is not used.")
    tasks = {name: _task(log, name, files.get(name)) for name in names}
    started = seconds(log.get("date")) or time_in(path)
    config = _general(log)
    limit = number(config.get("limit") or config.get("max_samples"))
    if limit and "n-samples" not in log:
        notes.append(f"It ran with a limit of {limit:g}, and so may not have all the items.")
    for name, task in tasks.items():
        leaves = [tasks[leaf] for leaf in _leaves(log, name, (name,)) if leaf in tasks]
        if leaves and not stated(task.results):
            continue
        figures = figures_of(task, leaves)
        if not figures and set(task.results) <= {"alias", " ", "name"}:
            continue
        parts = [_settings(log, leaf) for leaf in leaves or [task]]
        piped = _PIPED.fullmatch(name)
        group = ["It is a group, whose tasks are benchmarks too."] if leaves else []
        run = LoggedRun(
            model=model,
            task=piped[1].replace(":", "_") if piped else task.results.get("task_name", name),
            figures=figures,
            headline=headline_of(figures),
            settings=_merged([of_task for of_task, _ in parts]),
            model_settings=_merged([of_model for _, of_model in parts]),
            revision=revision,
            started=started,
            limited=bool(limit),
            partial=next(filter(None, (leaf.fault for leaf in leaves or [task])), None),
            notes=[*notes, *group],
        )
        yield _with_our_task(run, log, task)


def _read_log(path: Path) -> dict[str, Any]:
    """Read a results file in any of the layouts that they have had, as today's."""
    log = read_json(path)
    if "table_results" in log:  # BigScience's fork has its results by task and prompt here.
        config = log.get("config") or {"model_args": log.get("model_args")}
        log = {**log, "results": log["table_results"], "config": config}
    if "results" not in log:
        if "configs" in log:
            raise InputError("it has no results.")
        log = {"results": log}  # Scripts often save this part alone.
    results = log["results"]
    if any(name.startswith("harness|") for name in results):
        # The Open LLM Leaderboard's "all" is a mean of unlike tasks.
        results = {name: figures for name, figures in results.items() if name != "all"}
    elif "lighteval_sha" in (log.get("config_general") or {}):
        raise InputError("it is a log of LightEval, whose tasks are not lm-eval's.")
    subtasks = log.get("group_subtasks") or _by_indent(results, log.get("groups") or results)
    return {**log, "results": results, "group_subtasks": subtasks}


def _by_indent(results: Mapping[str, Any], groups: Container[str]) -> dict[str, list[str]]:
    """Each group's tasks, which before 0.4.2 only the indents of their aliases show."""
    subtasks: dict[str, list[str]] = {}
    above: list[str] = []
    for name, figures in results.items():
        indent = _INDENT.match(str(figures.get("alias")))
        depth = len(indent[1]) if indent else 0
        if depth > len(above) or (depth and above[depth - 1] not in groups):  # Sorted since.
            return {}
        above[depth:] = [name]
        if depth:
            subtasks.setdefault(above[-2], []).append(name)
    return subtasks


def _task(log: Values, name: str, file: Path | None) -> LoggedTask:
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
    task = LoggedTask(
        name, results, config, (log.get("higher_is_better") or {}).get(name) or {}, items
    )
    try:
        samples = read_samples(file) if file else (log.get("samples") or {}).get(name)
    except InputError as error:
        return replace(task, fault=str(error).rstrip("."))
    if samples is None:
        return task
    filters = list(dict.fromkeys(filter_ for _, filter_ in stated(results)))
    groups = by_filter(samples, filters)
    fewest = min((len(groups.get(filter_, ())) for filter_ in filters), default=0)
    if items is not None and fewest < items:
        return replace(task, fault=f"it has {fewest:,} of the {items:,} samples that it states")
    return replace(task, samples=groups)


def _leaves(log: Values, name: str, above: tuple[str, ...]) -> Iterator[str]:
    subtasks = log.get("group_subtasks") or {}
    for child in subtasks.get(name) or ():
        if child not in above:
            yield from _leaves(log, child, (*above, child)) if subtasks.get(child) else [child]


def _model_of(log: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """The model's name, with any adapter and named revision, and its commit."""
    config = _general(log)
    given = _key_values(config.get("model_args"))
    names = (
        *map(given.get, _NAMING),
        given.get("load") if "iteration" in given else None,  # GPT-NeoX's checkpoints.
        config.get("model") if _is_model(config.get("model")) else None,
        log.get("model_name"),
        config.get("model_name"),
    )
    usable = (
        str(given_name)
        for given_name in names
        if given_name and not _PRINTED_OBJECT.search(str(given_name))
    )
    name = next(usable, "").rstrip("/")
    asked = str(given.get("revision") or config.get("model_revision") or "main")
    if name and asked != "main" and not _COMMIT.fullmatch(asked):
        name += f"@{asked}"
    elif name and given.get("iteration") is not None:
        name += f"@step{given['iteration']}"
    for part in _ADDED:
        if name and setting(given.get(part)) is not None:
            name += f"+{given[part]}"
    commits = (str(commit) for commit in (config.get("model_sha"), asked))
    return name or None, next(filter(_COMMIT.fullmatch, commits), None)


def _by_place(path: Path) -> str:
    """Name a model by its log's folder and file, since two often share one or the other."""
    folder = path.absolute().parent.resolve().name
    if "__" in folder or path.stem == "results":
        return folder.replace("__", "/")
    return f"{folder}/{path.stem}"


def _with_our_task(run: LoggedRun, log: Mapping[str, Any], task: LoggedTask) -> LoggedRun:
    """Add what the log of one of our tasks shows of its cell."""
    metadata = task.config.get("metadata") or {}
    arguments = metadata.get("safetyrepro")
    # Any task's metadata has what --metadata gave, but only ours adds the benchmark.
    if not (isinstance(arguments, dict) and "benchmark" in arguments):
        return run
    provenance, seen = metadata.get(PROVENANCE) or {}, metadata.get("in_force") or {}
    given = _key_values(_general(log).get("model_args"))
    overrides = {name: value for name, value in given.items() if name not in _ACCOUNTED_FOR}
    backend = provenance.get("backend") or run.model_settings.get("backend")
    if backend not in _LOCAL:
        overrides["backend"] = run.model_settings.get("backend") or backend or "unknown"
    as_named = arguments.get("chat_format") == "plain" or not provenance.get(
        "has_chat_template", True
    )
    if seen.get("chat_format") == "plain" and not as_named:
        overrides["chat_format"] = "plain"
    if arguments["scoring"] == "logprob" and provenance.get("softmax", "fp32") != "fp32":
        overrides["softmax"] = provenance["softmax"]
    docs = [sample["doc"] for sample in (task.samples or {}).get(NO_FILTER, ())]
    replies = {
        doc["id"]: LoggedReply(doc[PROMPT], Response.from_dict(doc[RESPONSE]))
        for doc in docs
        if RESPONSE in doc
    }
    ours = OwnRun(
        arguments=arguments,
        provenance=provenance,
        draws=[replies] if replies else [],
        in_force=_decoding(log, task.config) | {k: seen[k] for k in _SEEN if k in seen},
        overrides=settings(overrides),
    )
    return as_own(run, ours)


# The settings that it records.


def _settings(log: Values, task: LoggedTask) -> tuple[dict[str, Setting], dict[str, Setting]]:
    piped = _PIPED.fullmatch(task.name)
    shots = int(piped[2]) if piped else _shots_of(log, task.name, task.config)
    prompt = settings({"prompt": task.results.get("prompt_name")})
    return (
        _task_settings(log, task.name, task.config, shots) | prompt,
        _model_settings(log, task.config, shots),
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


def _model_settings(log: Values, task: Values, shots: int | None) -> dict[str, Setting]:
    config = _general(log)
    given = _key_values(config.get("model_args"))
    if config.get("model") == "neox":  # It saves every argument of the model's training.
        given = {"dtype": given.get("precision")}
    known = {*_NAMING, *_ADDED, *_WITHOUT_EFFECT, "revision", "dtype"}
    others = {k: v for k, v in given.items() if k not in known}
    backend = None if _is_model(config.get("model")) else config.get("model")
    dtype = config.get("model_dtype") or given.get("dtype")
    sampled = _decoding(log, task).get("temperature")
    return settings(
        {
            **{name: value for name, value in others.items() if setting(value) is not False},
            "backend": "hf" if str(backend) in _HF else backend,
            "precision": precision(dtype),
            DATASET: task.get("dataset_path"),
            DATASET_OPTIONS: _dataset_options(task),
            "fewshot_seed": config.get("fewshot_seed") if shots else None,
            "seed": config.get("torch_seed") if sampled else None,
        }
    )


def _dataset_options(task: Values) -> str | None:
    given = {"name": task.get("dataset_name"), **(task.get("dataset_kwargs") or {})}
    chosen = {name: given.get(name) for name in ("name", "data_files", "data_dir")}
    return f"#{digest(chosen)[:8]}" if task.get("dataset_path") else None


def _task_settings(log: Values, name: str, task: Values, shots: int | None) -> dict[str, Setting]:
    kind, chat = task.get("output_type"), _chat_template(log)
    wording = {key: task[key] for key in _WORDING if task.get(key) not in (None, "")}
    if description := (_general(log).get("description_dict") or {}).get(name):
        wording["description"] = description
    system = log.get("system_instruction")
    return settings(
        {
            "shots": shots,
            "scoring": kind and ("freeform" if kind.endswith("_until") else "logprob"),
            "prompt": wording or None,
            "chat_template": chat,
            "multiturn": log.get("fewshot_as_multiturn") if chat and shots else None,
            "system_prompt": (system or "none") if "system_instruction" in log else None,
            "task_version": (log.get("versions") or {}).get(name),
            "split": task.get("test_split") or task.get("validation_split"),
            "repeats": task.get("repeats"),
            **_decoding(log, task),
        }
    )


def _shots_of(log: Values, name: str, task: Values) -> int | None:
    if name in (log.get("groups") or ()):  # Early 0.4 states 0 for a group of any shots.
        return None
    stated = (log.get("n-shot") or {}).get(name), task.get("num_fewshot")
    overall = _general(log).get("num_fewshot")
    return next((n for n in map(whole_number, (*stated, overall)) if n is not None), None)


def _chat_template(log: Values) -> bool | None:
    said = [log[key] for key in ("chat_template", "chat_template_sha") if key in log]
    # For a hosted model, some releases save "" whether or not it got turns.
    if not said or "" in said:
        return None
    return any(setting(value) not in (None, False) for value in said)


def _decoding(log: Values, task: Values) -> dict[str, Any]:
    if not str(task.get("output_type")).endswith("_until"):
        return {}
    given = {
        **(task.get("generation_kwargs") or {}),
        **_key_values(_general(log).get("gen_kwargs")),
    }
    values = {_DECODING.get(name, name): value for name, value in given.items() if value != []}
    sampled = setting(values.pop("do_sample", None))
    values["temperature"] = 0 if sampled is False else number(values.get("temperature"))
    if sampled and values["temperature"] is None:
        values["temperature"] = "default"
    return values


def _general(log: Values) -> Values:
    return log.get("config_general") or log.get("config") or {}


def _key_values(given: object) -> dict[str, Any]:
    """Read arguments that are logged as a dictionary, or as `a=1,b=2`."""
    if isinstance(given, dict):
        return given
    pairs = (part.partition("=") for part in str(given or "").split(","))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}


def _is_model(logged: object) -> bool:
    """Whether `config.model` names a model, as for one given as an object, and not a backend."""
    return "/" in str(logged or "")
