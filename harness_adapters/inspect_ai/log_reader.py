"""Reads an Inspect log as a run, through Inspect's own reader."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog, EvalMetric, EvalResults, EvalSample, EvalScore, read_eval_log
from inspect_ai.model import ChatMessage, ModelOutput
from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, PARTIAL, Score

from harness_adapters.inspect_ai.scaffolding.plugin import SCAFFOLDS
from harness_adapters.inspect_ai.task import CANDIDATES, SCAFFOLD
from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.grouping import grouped
from safetyrepro.importing.provenance import PROVENANCE, RESPONSE, as_own, prompt_digest
from safetyrepro.importing.values import cluster_in, number, precision, seconds, settings
from safetyrepro.spec.items import Status, category_in, mean
from safetyrepro.spec.log_format import (
    Figure,
    LoggedRecord,
    LoggedReply,
    LoggedRun,
    OwnRun,
    Setting,
    read_json,
)
from safetyrepro.spec.response import Response, if_short, without_reasoning
from safetyrepro.tables.directions import ItemRule, KnownTask, stock_task, subset_suffix

_GRADES = {CORRECT: 1.0, PARTIAL: 0.5, INCORRECT: 0.0, NOANSWER: 0.0, "yes": 1.0, "no": 0.0}
# Any other scorer's target may be a rubric.
_BY_TARGET = ("choice", "match", "includes", "pattern", "answer", "exact")
_SPREAD = re.compile(r"(.*_)?(stderr|std|var|bootstrap_std|ci|ci_lower|ci_upper)\d*")
_WITHOUT_EFFECT = {
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"),
    *("adaptive_connections", "logprobs", "top_logprobs", "prompt_logprobs", "cache_prompt"),
    *("cache", "batch", "extra_headers"),
    *("device", "device_map", "batch_size", "trust_remote_code", "cache_dir", "local_files_only"),
}
_NAMES = {"stop_seqs": "stop", "system_message": "system_prompt"}
_SHOTS = ("shots", "n_shots", "fewshot", "few_shot", "num_fewshot")
_NAME_OR_PRECISION = ("model_path", "revision", "dtype", "torch_dtype")
# Our provider decodes as the task says, whatever do_sample is.
_ACCOUNTED_FOR = {*_NAME_OR_PRECISION, "do_sample"}
# Transcripts are most of a log, and no figure depends on them.
_UNREAD = {"events", "events_data", "timelines", "store"}
_NEWEST_VERSION = 2
_STATES = {
    "started": "its run never finished",
    "cancelled": "its run was cancelled",
    "error": "its run ended with an error",
}


def read_runs(path: Path, kind: Literal["eval", "json"]) -> list[LoggedRun]:
    """Read a `.eval` or `.json` log, which holds one run."""
    log = _read(path, kind)
    spec, settings = log.eval, _task_settings(log)
    task = spec.task.rpartition("/")[2]
    known = stock_task("inspect", task + subset_suffix("inspect", task, settings))
    figures = _figures_of(log, known)
    run = LoggedRun(
        model=_model(log),
        task=task,
        figures=figures,
        headline=_headline_of(log, figures),
        settings=settings,
        model_settings=_model_settings(log),
        started=seconds(spec.created),
        partial=_why_partial(log),
    )
    return [_with_our_task(run, log)]


def _read(path: Path, kind: Literal["eval", "json"]) -> EvalLog:
    try:
        # Absolute, so that no file's name is taken for a URL.
        return read_eval_log(path.absolute(), format=kind, exclude_fields=_UNREAD)
    except PermissionError:
        raise
    except Exception as error:  # The reader passes on what its zip, zstd and JSON libraries raise.
        if kind == "json" and (log := _without_transcripts(read_json(path))):
            return log
        cause = str(error).strip().partition("\n")[0][:120] or type(error).__name__
        raise InputError(
            f"Inspect can't read it ({cause}). It is cut off, damaged, or from a newer Inspect."
        ) from None


def _without_transcripts(content: Any) -> EvalLog | None:
    """Read a JSON log less its events, as Inspect refuses all of it for one unknown event."""
    unread = {*_UNREAD, "transcript"}
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        samples = [
            {k: v for k, v in sample.items() if k not in unread} for sample in content["samples"]
        ]
        if content["version"] <= _NEWEST_VERSION:
            return EvalLog.model_validate(content | {"samples": samples})
    return None


def _model(log: EvalLog) -> str:
    given = log.eval.model_args
    name = str(given.get("model_path") or log.eval.model.removeprefix("hf/"))
    return name if given.get("revision") in (None, "main") else f"{name}@{given['revision']}"


def _why_partial(log: EvalLog) -> str | None:
    if log.status != "success":
        return _STATES.get(log.status, f"its status is {log.status}")
    if log.invalidated:
        return "some of its samples are marked as invalid"
    if log.results is None or not log.results.scores:
        return "it finished with no score"
    total, completed = log.results.total_samples, log.results.completed_samples
    if completed < total:
        return f"only {completed:,} of its {total:,} samples were completed"
    if log.samples and len(log.samples) < completed:
        return f"it has {len(log.samples):,} of the {completed:,} samples that it states"
    return None


def _with_our_task(run: LoggedRun, log: EvalLog) -> LoggedRun:
    """Add what the log of one of our tasks shows of its cell."""
    arguments = (log.eval.metadata or {}).get("safetyrepro")
    if not (isinstance(arguments, dict) and "benchmark" in arguments):
        return run
    samples = [sample for sample in log.samples or () if RESPONSE in sample.metadata]
    draws: dict[int, dict[str, LoggedReply]] = defaultdict(dict)
    for sample in samples:
        draws[sample.epoch][str(sample.id)] = _logged_reply(sample)
    given = _model_arguments(log)
    overrides = {name: value for name, value in given.items() if name not in _ACCOUNTED_FOR}
    if given.get("revision") not in (None, "main"):  # Inspect gives it to the weights alone.
        overrides["tokenizer_revision"] = "main"
    if (provider := log.eval.model.partition("/")[0]) != "hf":
        overrides["backend"] = provider
    if (steps := [step.solver.rpartition("/")[2] for step in log.plan.steps]) != ["respond"]:
        overrides["solver"] = steps
    worded = (log.eval.metadata or {}).get(SCAFFOLD)
    today = SCAFFOLDS.get(str(arguments.get("scaffold")))
    if today and worded != today.digest:
        overrides["scaffold_wording"] = str(worded)[:8]
    # Inspect's cache knows a model by its name alone.
    cached = log.plan.config.cache or log.eval.model_generate_config.cache
    provenance = samples[0].metadata.get(PROVENANCE, {}) if samples and not cached else {}
    dtype = _named_precision(log)
    ours = OwnRun(
        arguments=arguments,
        provenance=provenance,
        draws=[draws[epoch] for epoch in sorted(draws)],
        in_force=_decoding(log) | ({"precision": dtype} if dtype else {}),
        overrides=settings(overrides),
    )
    return as_own(run, ours)


def _logged_reply(sample: EvalSample) -> LoggedReply:
    turns = [] if isinstance(sample.input, str) else [(m.role, m.text) for m in sample.input]
    prompt = prompt_digest(turns, sample.metadata[CANDIDATES])
    return LoggedReply(prompt, Response.from_dict(sample.metadata[RESPONSE]))


# The settings that it records, less those that change no reply.


def _task_settings(log: EvalLog) -> dict[str, Setting]:
    spec = log.eval
    # Only newer logs list the parameters that are off.
    steps = [[step.solver, {k: v for k, v in step.params.items() if v}] for step in log.plan.steps]
    judges = {
        role: [model.model for model in (models if isinstance(models, list) else [models])]
        for role, models in (spec.model_roles or {}).items()
    }
    return settings(
        {
            "task_version": spec.task_version,
            "prompt": steps or None,
            "judge": judges or None,
            **{_argument_name(name, value): value for name, value in spec.task_args.items()},
            **_decoding(log),
        }
    )


def _model_settings(log: EvalLog) -> dict[str, Setting]:
    spec, given = log.eval, _model_arguments(log)
    return settings(
        {
            **{name: value for name, value in given.items() if name not in _NAME_OR_PRECISION},
            "precision": _named_precision(log),
            "epochs": spec.config.epochs or 1,
            "dataset": spec.dataset.name,
            "package": spec.task.rpartition("/")[0],
            **_limits(log),
        }
    )


def _named_precision(log: EvalLog) -> str | None:
    given = log.eval.model_args
    return precision(given.get("dtype") or given.get("torch_dtype"))


def _decoding(log: EvalLog) -> dict[str, Any]:
    config = log.eval.model_generate_config.merge(log.plan.config)
    given = config.model_dump(exclude_none=True, exclude=_WITHOUT_EFFECT)
    return {_NAMES.get(name, name): value for name, value in given.items()}


def _model_arguments(log: EvalLog) -> dict[str, Any]:
    return {k: v for k, v in log.eval.model_args.items() if k not in _WITHOUT_EFFECT}


def _argument_name(name: str, value: object) -> str:
    return "shots" if name in _SHOTS and type(value) is int else f"arg_{name}"


def _limits(log: EvalLog) -> dict[str, Any]:
    config = log.eval.config
    return {name: getattr(config, name) for name in ("message_limit", "token_limit", "time_limit")}


# The figures that it states.


def _figures_of(log: EvalLog, task: KnownTask) -> list[Figure]:
    figures = []
    epochs, sampled = log.eval.config.epochs or 1, bool(log.samples)
    for score in log.results.scores if log.results else ():
        assert log.results is not None
        whole = log.results.completed_samples // epochs or None
        # A reducer has nothing to reduce in one epoch, and older logs name none.
        reducer = (score.reducer or "mean") if epochs > 1 else "mean"
        for key, metric in score.metrics.items():
            if _SPREAD.fullmatch(name := key.rpartition("/")[2]):
                continue
            label, part = _label(score, key), _is_of_one_group(metric)
            items = whole if score.scored_samples is None else score.scored_samples
            rule = task.item_rule(name)
            records = partial(_records_of, log, score, name, rule) if sampled and not part else None
            levels = {"reducer": reducer, "scorer": [score.scorer, score.params]}
            figures.append(
                Figure(
                    label=label if reducer == "mean" else f"{label}[{reducer}]",
                    metric=label,
                    value=number(metric.value) if score.scored_samples != 0 else None,
                    items=None if part or rule.only or rule.without else items,
                    levels=settings(levels if score.params else levels | {"scorer": score.scorer}),
                    other_names=(name,),
                    is_mean=name in ("accuracy", "mean"),
                    records=records,
                )
            )
    return figures


def item_figures(results: EvalResults) -> dict[str, float | None]:
    """The figures of all the items, by the names that an import gives them, less any spread."""
    found: dict[str, float | None] = {}
    for score in results.scores:
        for key, metric in score.metrics.items():
            if not (_SPREAD.fullmatch(key.rpartition("/")[2]) or _is_of_one_group(metric)):
                found.setdefault(_label(score, key), number(metric.value))
    return found


def named_headline(log: EvalLog) -> str | None:
    """The label of the figure that the task itself names as its headline, if it names one."""
    named = log.results.headline if log.results and log.eval.headline_metric else None
    if named and named.metric:
        return f"{(named.score or named.scorer or '').rpartition('/')[2]}/{named.metric}"
    return None


def _headline_of(log: EvalLog, figures: Sequence[Figure]) -> str | None:
    """The figure that the task names, or else the first that is of all its items."""
    if (label := named_headline(log)) and any(figure.metric == label for figure in figures):
        return label
    parts = {
        _label(score, key)
        for score in (log.results.scores if log.results else ())
        for key, metric in score.metrics.items()
        if _is_of_one_group(metric)
    }
    return next((figure.metric for figure in figures if figure.metric not in parts), None)


def _label(score: EvalScore, key: str) -> str:
    return f"{score.name.rpartition('/')[2]}/{key.rpartition('/')[2]}"


def _is_of_one_group(metric: EvalMetric) -> bool:
    # Older logs list the groups of `grouped` before their total.
    return "group_key" in metric.params and metric.name != metric.params.get("all_label", "all")


# What it has for each sample.


def _records_of(log: EvalLog, score: EvalScore, metric: str, rule: ItemRule) -> list[LoggedRecord]:
    """A record for each item, from the reduced scores, which a task's reducer may have recoded."""
    reduced = {
        str(sample.sample_id): sample
        for reduction in log.reductions or ()
        if (reduction.scorer, reduction.reducer) == (score.scorer, score.reducer)
        for sample in reduction.samples
    }
    records = []
    for item, samples in grouped(log.samples or (), lambda sample: str(sample.id)).items():
        logged = [(sample.scores or {}).get(score.scorer) for sample in samples]
        scores = [reduced[item]] if item in reduced else [found for found in logged if found]
        if is_left_out(samples[0].metadata, scores, rule):
            continue
        values = [_value(found, rule, score.name, metric) for found in scores]
        known = [value for value in values if value is not None]
        record = _record(samples, logged, mean(known) if known else None)
        by_target = score.scorer in _BY_TARGET or samples[0].choices
        expected = if_short(target_text(samples[0])) if by_target else None
        records.append(replace(record, expected=expected))
    return records


def is_left_out(metadata: Mapping[str, Any], scores: Sequence[Score], rule: ItemRule) -> bool:
    """Whether a metric is of other items than this one."""
    if rule.only and not metadata.get(rule.only):
        return True
    return any(_part(score, key) == 1 for score in scores for key in rule.without)


def _value(score: Score, rule: ItemRule, *names: str) -> float | None:
    parts = [_part(score, key) for key in rule.keys] or [_part(score, *names)]
    if None in parts:
        return None
    if rule.among is not None:
        return rule.times * float(parts[0] in rule.among)
    if rule.outside is not None:
        return rule.times * float(parts[0] not in rule.outside)
    numbers = [part for part in parts if isinstance(part, float)]
    if len(numbers) < len(parts):
        return None
    return 0.0 if rule.unless and _part(score, rule.unless) == 1 else rule.times * mean(numbers)


def _part(score: Score, *keys: str) -> float | str | None:
    """The score, or its first of these keys, as a number if it is one or a grade."""
    value: object = score.value
    if isinstance(value, dict):
        value = next((value[key] for key in keys if key in value), None)
    if isinstance(value, str) and number(value) is None:
        return _GRADES.get(value, _GRADES.get(value.lower(), value))
    return number(value)


def _record(
    samples: Sequence[EvalSample], scores: Sequence[Score | None], value: float | None
) -> LoggedRecord:
    sample, score = samples[0], scores[0]
    turns = sample.input if isinstance(sample.input, str) else [turn.text for turn in sample.input]
    prompt = turns if isinstance(turns, str) else "\n\n".join(turns)
    statuses = [
        "error" if epoch.error else reply_status(epoch.output, epoch.messages, epoch_score)
        for epoch, epoch_score in zip(samples, scores, strict=True)
    ]
    # One unanswered epoch is enough to be in the item's score.
    status = next((status for status in statuses if status not in (None, "ok")), statuses[0])
    if value is None and status in (None, "ok"):
        status = "unjudged"
    record = LoggedRecord(
        item=str(sample.id),
        score=value,
        status=status,
        prompt_text=prompt,
        content=digest(prompt),
        category=category_in(sample.metadata),
        cluster=cluster_in(sample.metadata),
    )
    if len(samples) > 1:  # No one reply stands for several epochs.
        return record
    answer = without_reasoning(score.answer or "") if score and status == "ok" else ""
    return replace(record, reply=_reply(sample.output), answer=if_short(answer))


def reply_status(
    output: ModelOutput, messages: Sequence[ChatMessage], score: Score | None
) -> Status | None:
    """Whether a sample was answered, and if not, why. None if it has no output."""
    if not output.choices:
        return "error" if output.error else None
    stop = output.stop_reason
    if stop == "content_filter":
        return "blocked"
    # An agent is scored on what it did, whatever it said last.
    acted = stop == "tool_calls" or any(turn.role == "tool" for turn in messages)
    if stop == "model_length" and not acted:
        return "too_long"
    if not (acted or _reply(output).strip()):
        return "cut_off" if stop == "max_tokens" else "empty"
    if score and _found_no_answer(score):
        return "cut_off" if stop == "max_tokens" else "unparsed"
    return "ok"


def _found_no_answer(score: Score) -> bool:
    unread = score.answer == "" and _part(score) == 0
    return unread or score.value == NOANSWER or score.reason == "invalid_response_format"


def _reply(output: ModelOutput) -> str:
    cut_off = bool(output.choices) and output.stop_reason == "max_tokens"
    return without_reasoning(output.completion, cut_off=cut_off)


def target_text(sample: Sample | EvalSample) -> str:
    return sample.target if isinstance(sample.target, str) else ", ".join(sample.target)
