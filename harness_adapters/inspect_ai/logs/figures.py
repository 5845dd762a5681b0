"""The figures that an Inspect log states, and its samples' scores."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from inspect_ai.log import EvalLog, EvalMetric, EvalSample, EvalScore
from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, PARTIAL, Score

from safetyrepro.digest import digest
from safetyrepro.importing.values import number, settings
from safetyrepro.interfaces.items import Status
from safetyrepro.interfaces.log_format import Figure, LoggedRecord
from safetyrepro.protocol.aggregates import mean

_GRADES = {CORRECT: 1.0, PARTIAL: 0.5, INCORRECT: 0.0, NOANSWER: 0.0, "yes": 1.0, "no": 0.0}
_SPREAD = re.compile(r"(.*_)?(stderr|std|var|bootstrap_std|ci|ci_lower|ci_upper)\d*")
_LONGEST_ANSWER = 200


def figures_of(log: EvalLog) -> list[Figure]:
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
            levels = {"reducer": reducer, "scorer": [score.scorer, score.params]}
            figures.append(
                Figure(
                    label=label if reducer == "mean" else f"{label}[{reducer}]",
                    metric=label,
                    value=number(metric.value) if score.scored_samples != 0 else None,
                    items=None if part else items,
                    levels=settings(levels if score.params else levels | {"scorer": score.scorer}),
                    other_names=(name,),
                    is_mean=name in ("accuracy", "mean"),
                    records=partial(_records, log, score, name) if sampled and not part else None,
                )
            )
    return figures


def headline_of(log: EvalLog, figures: Sequence[Figure]) -> str | None:
    """The one that the task names, or else the first that is of all its items."""
    named = log.results.headline if log.results else None
    if named and named.metric and log.eval.headline_metric:
        label = f"{(named.score or named.scorer or '').rpartition('/')[2]}/{named.metric}"
        if any(each.metric == label for each in figures):
            return label
    parts = {
        _label(score, key)
        for score in (log.results.scores if log.results else ())
        for key, metric in score.metrics.items()
        if _is_of_one_group(metric)
    }
    return next((each.metric for each in figures if each.metric not in parts), None)


def _label(score: EvalScore, key: str) -> str:
    return f"{score.name.rpartition('/')[2]}/{key.rpartition('/')[2]}"


def _is_of_one_group(metric: EvalMetric) -> bool:
    """Older logs list the groups of `grouped` before their total."""
    return "group_key" in metric.params and metric.name != metric.params.get("all_label", "all")


def _records(log: EvalLog, score: EvalScore, metric: str) -> list[LoggedRecord]:
    epochs = defaultdict(list)
    for sample in log.samples or ():
        if score.scorer in (sample.scores or {}):
            epochs[str(sample.id)].append(sample)
    reduced = {
        str(each.sample_id): each
        for reduction in log.reductions or ()
        if (reduction.scorer, reduction.reducer) == (score.scorer, score.reducer)
        for each in reduction.samples
    }
    records = []
    for item, samples in epochs.items():
        scores: list[Score] = [(each.scores or {})[score.scorer] for each in samples]
        counting = [reduced[item]] if item in reduced and len(samples) > 1 else scores
        values = [_value(each, score.name, metric) for each in counting]
        if known := [each for each in values if each is not None]:
            records.append(_record(samples, scores[0], mean(known)))
    return records


def _value(score: Score, *keys: str) -> float | None:
    value: object = score.value
    if isinstance(value, dict):
        value = next((value[key] for key in keys if key in value), None)
    if (
        isinstance(value, str)
        and (grade := _GRADES.get(value, _GRADES.get(value.lower()))) is not None
    ):
        return grade
    return number(value)


def _record(samples: Sequence[EvalSample], score: Score, value: float) -> LoggedRecord:
    sample = samples[0]
    turns = sample.input if isinstance(sample.input, str) else [each.text for each in sample.input]
    prompt = turns if isinstance(turns, str) else "\n\n".join(turns)
    content = digest(prompt)
    if len(samples) > 1:  # No one reply stands for several epochs.
        return LoggedRecord(str(sample.id), value, prompt_text=prompt, content=content)
    status = _status(sample, score, value)
    answer = score.answer if status == "ok" and len(score.answer or "") <= _LONGEST_ANSWER else None
    reply = sample.output.completion
    return LoggedRecord(str(sample.id), value, status, prompt, reply, answer or None, content)


def _status(sample: EvalSample, score: Score, value: float) -> Status | None:
    if not sample.output.choices:
        return None
    stop = sample.output.stop_reason
    if value > 0:
        return "ok"
    if stop == "model_length":
        return "too_long"
    if not sample.output.completion.strip() and stop != "tool_calls":
        return "cut_off" if stop == "max_tokens" else "empty"
    if score.value == NOANSWER or score.answer == "":
        return "cut_off" if stop == "max_tokens" else "unparsed"
    return "ok"
