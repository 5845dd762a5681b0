"""The figures that a results file states for a task."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness_adapters.lm_eval.logs.samples import NO_FILTER, Sample, records_of
from safetyrepro.importing import metrics
from safetyrepro.importing.values import number, setting
from safetyrepro.spec.log_format import Figure, LoggedRecord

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
