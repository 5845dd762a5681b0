"""lm-eval's samples: `--log_samples` in 0.4, and `--write_out` in 0.3."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.importing import metrics
from safetyrepro.importing.values import category_in, number, seconds, setting
from safetyrepro.spec.items import Status
from safetyrepro.spec.log_format import Figure, LoggedRecord, read_json
from safetyrepro.spec.response import scored_reply, without_reasoning

Sample = Mapping[str, Any]
_STAMP = re.compile(r"_?\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(\.\d+)?")
NO_FILTER = "none"

_LONGEST_ANSWER = 200
_NO_MATCH = "[invalid]"
_NOT_METRICS = re.compile(r"doc_id|target|truth|(prompt|logit)_\d+|\w+_hash")


def stamp_in(path: Path) -> str | None:
    """The last, since lm-eval adds its own to any name that it is given."""
    return next((each[0] for each in reversed(list(_STAMP.finditer(path.name)))), None)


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


def read_samples(path: Path) -> list[Sample]:
    content = read_json(path)
    if isinstance(content, dict):
        content = [content] if "doc_id" in content else list(content.values())
    if not all(isinstance(each, dict) and "doc_id" in each for each in content):
        raise InputError(f"{path.name} has a sample without a doc_id.")
    return list(content)


def by_filter(samples: Sequence[Sample], filters: Sequence[str]) -> dict[str, list[Sample]]:
    """Each item is logged once for each filter. Older logs don't name it, but keep the order."""
    groups: dict[str, list[Sample]] = {}
    seen: Counter[str] = Counter()
    for sample in samples:
        turn = seen[str(sample["doc_id"])]
        seen[str(sample["doc_id"])] += 1
        unnamed = filters[turn] if turn < len(filters) else f"filter {turn + 1}"
        groups.setdefault(str(sample.get("filter", unnamed)), []).append(sample)
    return groups


def metrics_in(sample: Sample) -> list[str]:
    """Those that have a number for each item, of which the mean is the task's figure."""
    return [
        name
        for name in sample.get("metrics") or sample
        if not _NOT_METRICS.fullmatch(name) and "perplexity" not in name and name != "ppl"
        if number(sample.get(name)) is not None
    ]


def records_of(samples: Sequence[Sample], metric: str, prefix: str = "") -> list[LoggedRecord]:
    return [
        _record(sample, score, prefix)
        for sample in samples
        if (score := _score(sample.get(metric), metric)) is not None
    ]


def _score(value: object, metric: str) -> float | None:
    """An accuracy over some of the items is logged with whether the item is one of them."""
    if isinstance(value, list) and len(value) == 2 and metric.startswith("acc_"):
        return number(value[0]) if number(value[1]) else None
    return number(value)


def _record(sample: Sample, score: float, prefix: str) -> LoggedRecord:
    requests, replies = _requests(sample), [_first(each) for each in sample.get("resps") or ()]
    prompt = requests[0][0] if requests and requests[0] else sample.get("prompt_0")
    reply, answer, expected = None, None, None
    status: Status | None = None
    if requests and all(len(each) > 1 and isinstance(each[1], str) for each in requests):
        pairs = zip(requests, replies, strict=False)
        scored = [(each[1], number(given)) for each, given in pairs]
        reply, expected = scored_reply(scored), _right_option(sample, [each for each, _ in scored])
    elif replies and isinstance(replies[0], str):
        reply, read = without_reasoning(replies[0]), _first(sample.get("filtered_resps"))
        if reply.strip():
            status = "unparsed" if read == _NO_MATCH else "ok"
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
        expected=expected if expected and len(expected) <= _LONGEST_ANSWER else None,
        category=category_in(sample.get("doc")),
    )


def _right_option(sample: Sample, options: Sequence[str]) -> str | None:
    """The target is an option's place or its text."""
    target, texts = str(sample.get("target")).strip(), [each.strip() for each in options]
    if len(set(texts)) < 2 or target in texts:
        return target if target in texts else None
    return texts[int(target)] if target.isdecimal() and int(target) < len(texts) else None


def _requests(sample: Sample) -> list[list[Any]]:
    return [_in_order(each) for each in _in_order(sample.get("arguments") or [])]


def _in_order(values: Any) -> list[Any]:
    """Newer logs save a list as `arg_0`, `arg_1` and so on."""
    if isinstance(values, dict):
        return [values[key] for key in sorted(values, key=lambda key: (len(key), key))]
    return values if isinstance(values, list) else [values]


def _first(value: Any) -> Any:
    while isinstance(value, list):
        value = value[0] if value else None
    return value


# MERGED The figures that a results file states for a task.


_HEADLINES = (
    *("score", "pct_stereotype", "acc", "exact_match", "mc1", "em", "acc_norm", "mc2"),
    *("bleu_acc", "prompt_level_strict_acc", "f1"),
)
_NOT_FIGURES = re.compile(
    r"\s*|alias|(task_|prompt_)?name|samples|sample_len|sample_count|bypass|.*_stderr"
)


@dataclass(frozen=True)
class Task:
    name: str
    results: Mapping[str, Any]
    config: Mapping[str, Any]
    higher_is_better: Mapping[str, Any]
    items: int | None
    samples: Mapping[str, Sequence[Sample]] | None = None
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


def figures_of(task: Task, leaves: Sequence[Task]) -> list[Figure]:
    """`leaves` are a group's tasks."""
    return [
        # A group's figure comes from those of its tasks that have the metric.
        _figure(task, [each for each in leaves if key in each.results] or leaves, *name, key)
        for name, key in stated(task.results).items()
    ]


def headline_of(figures: Sequence[Figure]) -> str | None:
    return metrics.first_of(_HEADLINES, [each.metric for each in figures])


def _figure(task: Task, leaves: Sequence[Task], metric: str, filter_: str, key: str) -> Figure:
    value = number(task.results[key])
    by_name = {str(each.get("metric")): each for each in task.config.get("metric_list") or ()}
    listed = by_name.get(metric, {})
    aggregation = listed.get("aggregation")
    is_mean = aggregation in ("mean", "nanmean") if aggregation else metrics.is_mean(metric)
    items = task.items
    if leaves:
        items = sum(each.items or 0 for each in leaves) if all(e.items for e in leaves) else None
        is_mean = is_mean and _is_pooled(value, leaves, key)
    elif items is None and is_mean and task.samples is None:
        items = _items_behind(value, task.results.get(key.replace(metric, f"{metric}_stderr", 1)))
    if metric in ("acc_ambig", "acc_disambig"):  # Each is over a part of the items.
        items = None
    higher = setting(task.higher_is_better.get(metric, listed.get("higher_is_better")))
    sampled = all(each.samples is not None for each in leaves or [task])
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


def _records(task: Task, leaves: Sequence[Task], metric: str, filter_: str) -> list[LoggedRecord]:
    return [
        record
        for each in leaves or [task]
        for samples in [(each.samples or {}).get(filter_, ())]
        for record in records_of(samples, metric, f"{each.name}/" if leaves else "")
    ]


def _is_pooled(value: float | None, leaves: Sequence[Task], key: str) -> bool:
    """Or else the group weighs its tasks alike, and its items don't count equally."""
    parts = [(number(each.results.get(key)) or 0.0, each.items or 0) for each in leaves]
    items = sum(n for _, n in parts)
    total = sum(score * n for score, n in parts)
    return value is not None and items > 0 and abs(total / items - value) < 1e-6


def _items_behind(share: float | None, stderr: object) -> int | None:
    """Older logs have no count, but a share of right answers and its standard error fix it."""
    error = number(stderr)
    if share is None or not 0 < share < 1 or error is None or error < 1e-4:
        return None
    items = share * (1 - share) / error**2 + 1
    whole = all(abs(each - round(each)) < 1e-6 for each in (items, items * share))
    # Rounded figures, such as 0.5 and 0.05, can fit by chance.
    return round(items) if whole and round(error, 6) != error else None
