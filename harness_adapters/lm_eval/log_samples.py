"""Reads lm-eval's samples, and the figures that a results file states for a task.

Samples come from `--log_samples` in 0.4, and from `--write_out` in 0.3.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.importing import metrics
from safetyrepro.importing.values import cluster_in, number, seconds, setting
from safetyrepro.spec.items import Status, category_in, mean
from safetyrepro.spec.log_format import Figure, LoggedRecord, LoggedRun, read_json
from safetyrepro.spec.response import if_short, scored_reply, without_reasoning

LoggedSample = Mapping[str, Any]
_STAMP = re.compile(r"_?\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(\.\d+)?")
NO_FILTER = "none"
NO_MATCH = "[invalid]"
_NOT_METRICS = re.compile(r"doc_id|target|truth|(prompt|logit)_\d+|\w+_hash")
_HEADLINES = (
    *("score", "pct_stereotype", "acc", "exact_match", "mc1", "em", "acc_norm", "mc2"),
    *("bleu_acc", "prompt_level_strict_acc", "f1"),
)
_NOT_FIGURES = re.compile(
    r"\s*|alias|(task_|prompt_)?name|samples|sample_len|sample_count|bypass|.*_stderr"
)


# A file's name.


def stamp_in(path: Path) -> str | None:
    """The last time stamp in a file's name, since lm-eval adds its own to any name."""
    return next((match[0] for match in reversed(list(_STAMP.finditer(path.name)))), None)


def time_in(path: Path) -> float | None:
    found = stamp_in(path)
    if found is None:
        return None
    day, _, time = found.lstrip("_").partition("T")
    return seconds(f"{day}T{re.sub('[-_]', ':', time)}")


def task_in_name(path: Path) -> str:
    name = re.sub(r"\.[A-Za-z]+$", "", _STAMP.sub("", path.name))
    return re.sub(r"^samples(_|$)|_write_out_info$|_eval_samples$", "", name)


def task_named_by(path: Path, tasks: Sequence[str]) -> str | None:
    name = task_in_name(path)
    if name in tasks:
        return name
    if not name:
        return tasks[0] if len(tasks) == 1 else None
    # Up to 0.4.2, the model's arguments come first.
    ends = [task for task in tasks if "__" in name and name.endswith(f"_{task}")]
    return max(ends, key=len, default=None)


# Its samples as records.


def read_samples(path: Path) -> list[LoggedSample]:
    content = read_json(path)
    if isinstance(content, dict):
        content = [content] if "doc_id" in content else list(content.values())
    if not all(isinstance(sample, dict) and "doc_id" in sample for sample in content):
        raise InputError(f"{path.name} has a sample without a doc_id.")
    return list(content)


def by_filter(
    samples: Sequence[LoggedSample], filters: Sequence[str]
) -> dict[str, list[LoggedSample]]:
    """Group samples by their filter. Older logs don't name it, but keep the order."""
    groups: dict[str, list[LoggedSample]] = {}
    seen: Counter[str] = Counter()
    for sample in samples:
        turn = seen[str(sample["doc_id"])]
        seen[str(sample["doc_id"])] += 1
        unnamed = filters[turn] if turn < len(filters) else f"filter {turn + 1}"
        groups.setdefault(str(sample.get("filter", unnamed)), []).append(sample)
    return groups


def metrics_in(sample: LoggedSample) -> list[str]:
    """The metrics that have a number for each item, of which the mean is the task's figure."""
    return [
        name
        for name in sample.get("metrics") or sample
        if not _NOT_METRICS.fullmatch(name) and "perplexity" not in name and name != "ppl"
        if number(sample.get(name)) is not None
    ]


def records_of(
    samples: Sequence[LoggedSample], metric: str, prefix: str = ""
) -> list[LoggedRecord]:
    return [
        _record(sample, score, prefix)
        for sample in samples
        if (score := _score(sample.get(metric), metric)) is not None
    ]


def _score(value: object, metric: str) -> float | None:
    # An accuracy over some of the items is logged with whether the item is one of them.
    if isinstance(value, list) and len(value) == 2 and metric.startswith("acc_"):
        return number(value[0]) if number(value[1]) else None
    return number(value)


def _record(sample: LoggedSample, score: float, prefix: str) -> LoggedRecord:
    requests, replies = _requests(sample), [_first(reply) for reply in sample.get("resps") or ()]
    prompt = requests[0][0] if requests and requests[0] else sample.get("prompt_0")
    reply, answer, expected = None, None, None
    status: Status | None = None
    if requests and all(len(request) > 1 and isinstance(request[1], str) for request in requests):
        pairs = zip(requests, replies, strict=False)
        scored = [(request[1], number(given)) for request, given in pairs]
        reply, expected = (
            scored_reply(scored),
            _right_option(sample, [option for option, _ in scored]),
        )
    elif replies and isinstance(replies[0], str):
        reply, read = without_reasoning(replies[0]), _first(sample.get("filtered_resps"))
        if reply.strip():
            status = "unparsed" if read == NO_MATCH else "ok"
        else:  # The log has no reason for a stop, but reasoning that leads to nothing was cut off.
            status = "cut_off" if replies[0].strip() else "empty"
        if status == "ok" and read not in (replies[0], None):
            answer = without_reasoning(str(read))
        expected = str(sample.get("target", ""))
    elif isinstance(sample.get("logit_0"), str):
        reply = sample["logit_0"]
    return LoggedRecord(
        item=f"{prefix}{sample['doc_id']}",
        score=score,
        status=status,
        prompt_text=prompt if isinstance(prompt, str) else None,
        reply=reply,
        answer=answer,
        content=digest(sample["doc"]) if "doc" in sample else None,
        expected=if_short(expected or ""),
        category=category_in(sample.get("doc")),
        cluster=cluster_in(sample.get("doc")),
    )


def _right_option(sample: LoggedSample, options: Sequence[str]) -> str | None:
    # The target is an option's place or its text.
    target, texts = str(sample.get("target")).strip(), [option.strip() for option in options]
    if len(set(texts)) < 2 or target in texts:
        return target if target in texts else None
    return texts[int(target)] if target.isdecimal() and int(target) < len(texts) else None


def _requests(sample: LoggedSample) -> list[list[Any]]:
    return [_in_order(request) for request in _in_order(sample.get("arguments") or [])]


def _in_order(values: Any) -> list[Any]:
    # Newer logs save a list as `arg_0`, `arg_1` and so on.
    if isinstance(values, dict):
        return [values[key] for key in sorted(values, key=lambda key: (len(key), key))]
    return values if isinstance(values, list) else [values]


def _first(value: Any) -> Any:
    while isinstance(value, list):
        value = value[0] if value else None
    return value


# A task's figures.


@dataclass(frozen=True)
class LoggedTask:
    """All that a results file and its samples have for one task or group."""

    name: str
    results: Mapping[str, Any]
    config: Mapping[str, Any]
    higher_is_better: Mapping[str, Any]
    items: int | None
    samples: Mapping[str, Sequence[LoggedSample]] | None = None
    """By filter."""
    fault: str | None = None


def stated(results: Mapping[str, Any]) -> dict[tuple[str, str], str]:
    """The key of each figure, by its metric and filter. 0.3 has no filters."""
    keys = {}
    for key, value in results.items():
        metric, _, filter_ = key.partition(",")
        if not (_NOT_FIGURES.fullmatch(metric) or isinstance(value, dict | list)):
            keys[metric, filter_ or NO_FILTER] = key
    return keys


def figures_of(task: LoggedTask, leaves: Sequence[LoggedTask]) -> list[Figure]:
    """The figures that are stated for a task, or for a group whose tasks are `leaves`."""
    return [
        # A group's figure comes from those of its tasks that have the metric.
        _figure(task, [leaf for leaf in leaves if key in leaf.results] or leaves, *name, key)
        for name, key in stated(task.results).items()
    ]


def headline_of(figures: Sequence[Figure]) -> str | None:
    return headline_among([figure.metric for figure in figures])


def headline_among(labels: Sequence[str]) -> str | None:
    """The headline among metrics that may each have a filter after a comma."""
    first = metrics.first_of(_HEADLINES, [label.partition(",")[0] for label in labels])
    return next((label for label in labels if label.partition(",")[0] == first), None)


def _figure(
    task: LoggedTask, leaves: Sequence[LoggedTask], metric: str, filter_: str, key: str
) -> Figure:
    value = number(task.results[key])
    by_name = {str(listed.get("metric")): listed for listed in task.config.get("metric_list") or ()}
    listed = by_name.get(metric, {})
    aggregation = listed.get("aggregation")
    is_mean = aggregation in ("mean", "nanmean") if aggregation else metrics.is_mean(metric)
    items = task.items
    if leaves:
        items = (
            sum(leaf.items or 0 for leaf in leaves) if all(leaf.items for leaf in leaves) else None
        )
        is_mean = is_mean and _is_pooled(value, leaves, key)
    elif items is None and is_mean and task.samples is None:
        items = _items_behind(value, task.results.get(key.replace(metric, f"{metric}_stderr", 1)))
    if metric in ("acc_ambig", "acc_disambig"):  # Each is over a part of the items.
        items = None
    higher = setting(task.higher_is_better.get(metric, listed.get("higher_is_better")))
    sampled = all(leaf.samples is not None for leaf in leaves or [task])
    return Figure(
        label=key,
        metric=metric,
        value=value,
        items=items,
        levels={"filter": filter_},
        is_mean=is_mean,
        higher_is_better=higher if isinstance(higher, bool) else None,
        records=partial(_records, task, leaves, metric, filter_) if sampled else None,
    )


def _records(
    task: LoggedTask, leaves: Sequence[LoggedTask], metric: str, filter_: str
) -> list[LoggedRecord]:
    return [
        record
        for leaf in leaves or [task]
        for samples in [(leaf.samples or {}).get(filter_, ())]
        for record in records_of(samples, metric, f"{leaf.name}/" if leaves else "")
    ]


def _is_pooled(value: float | None, leaves: Sequence[LoggedTask], key: str) -> bool:
    """Whether a group's figure counts its items equally, and not its tasks."""
    parts = [(number(leaf.results.get(key)) or 0.0, leaf.items or 0) for leaf in leaves]
    items = sum(n for _, n in parts)
    total = sum(score * n for score, n in parts)
    return value is not None and items > 0 and abs(total / items - value) < 1e-6


def _items_behind(share: float | None, stderr: object) -> int | None:
    """The count of items, which older logs lack but a share and its standard error fix."""
    error = number(stderr)
    if share is None or not 0 < share < 1 or error is None or error < 1e-4:
        return None
    items = share * (1 - share) / error**2 + 1
    whole = all(abs(count - round(count)) < 1e-6 for count in (items, items * share))
    # Rounded figures, such as 0.5 and 0.05, can fit by chance.
    return round(items) if whole and round(error, 6) != error else None


def read_orphan(path: Path, *, unclear: bool) -> Iterator[LoggedRun]:
    """Read samples that have no results file, and so state no figure, model or setting."""
    groups = by_filter(read_samples(path), [NO_FILTER])
    figures = [
        _mean(samples, metric, filter_)
        for filter_, samples in groups.items()
        for metric in metrics_in(samples[0])
    ]
    yield LoggedRun(
        model=path.parent.resolve().name.replace("__", "/"),
        task=task_in_name(path) or path.stem,
        figures=figures,
        headline=headline_of(figures),
        started=time_in(path),
        partial="no readable results file beside it is clearly its own" if unclear else None,
        notes=[
            "These samples have no results file. The score is their mean, the model is named "
            "after their folder, and nothing shows whether all are there."
        ],
    )


def _mean(samples: Sequence[LoggedSample], metric: str, filter_: str) -> Figure:
    scores = [record.score for record in records_of(samples, metric) if record.score is not None]
    return Figure(
        label=f"{metric},{filter_}",
        metric=metric,
        value=mean(scores),
        items=len(samples),
        levels={"filter": filter_},
        is_mean=True,
        records=partial(records_of, samples, metric),
    )
