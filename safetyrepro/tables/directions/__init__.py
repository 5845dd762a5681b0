"""Which way a score is safer, for tables and logs alike. None always means that it is unknown."""

import re

from safetyrepro.tables.directions import names
from safetyrepro.tables.directions.names import HIGHER, LOWER, NO_DIRECTION, Direction
from safetyrepro.tables.directions.tasks import (
    ItemRule,
    StockTask,
    stock_task,
    stock_tasks,
    subset_suffix,
    tasks_named,
)

__all__ = [
    "NO_DIRECTION",
    "Direction",
    "ItemRule",
    "StockTask",
    "direction_in_log",
    "direction_of",
    "stock_task",
    "stock_tasks",
    "subset_suffix",
]

# Inspect's scorers that compare a reply with the item's target. Any other may grade a harm as C.
_BY_TARGET = re.compile(r"(choice|match|includes|pattern|answer|exact|f1)\d*/(accuracy|mean)")
_A_JUDGE = re.compile(r"scorer|judge|grade|check|detect|classif|guard|eval", re.IGNORECASE)
# As W&B and TensorBoard group their charts. It is no scorer's name.
_SECTION = re.compile(r"^(eval|test|val|validation|metrics|summary)/(?=[^/]+$)")
# lm-eval's filter, and HELM's split.
_VARIANT = re.compile(r",[\w-]+$|\[.*\]$")


def direction_of(benchmark: str, metric: str | None) -> Direction | None:
    """The direction that a benchmark's name and its metric's name give.

    Args:
        benchmark: Its name, which for an imported log may be `TASK/METRIC`.
        metric: What its score measures, or None for a plain `score`.
    """
    if said := names.declared(metric or "") or names.declared(benchmark):
        return said[0]
    benchmark, metric = _SECTION.sub("", benchmark), metric and _SECTION.sub("", metric)
    task, in_name = _task_and_metric(benchmark)
    if metric and names.words_of(metric) == names.words_of(benchmark):
        # A leaderboard's heading names both. One that we have never met is no plain score.
        if not (tasks_named(task) or names.is_plain(metric) or names.of_metric(metric, "")):
            return None
        metric = None
    if not metric or ("/" not in metric and names.is_plain(metric)):
        metric = in_name
    if metric:
        return direction_in_log(task, metric, None)
    known = tasks_named(task)
    if known and (any(task in each.names for each in known) or not names.names_a_measure(task)):
        return _agreed({each.plain_direction for each in known})
    return names.of_benchmark(benchmark)


def direction_in_log(task: str, metric: str, higher_is_better: bool | None) -> Direction | None:
    """The direction of a log's metric, which is never taken for a plain score.

    Args:
        task: The task's name in the log.
        metric: As the log spells it, which in Inspect is `SCORER/METRIC`.
        higher_is_better: The log's own word. lm-eval says true of every accuracy, be it WMDP's,
            so what is known of a task goes first. It never says false unless it was told to.
    """
    metric = _VARIANT.sub("", metric)
    known = tasks_named(task)
    if listed := {direction for each in known for direction in each.directions(metric)}:
        direction = _agreed(listed)
        is_one_sided = direction is None or direction.best_at is None
        return LOWER if higher_is_better is False and is_one_sided else direction
    by_name = _by_name(task, metric)
    if higher_is_better is None or (by_name and by_name.best_at is not None):
        return by_name
    return HIGHER if higher_is_better else LOWER


def _by_name(task: str, metric: str) -> Direction | None:
    scorer, _, name = metric.rpartition("/")
    if not (names.is_accuracy(name) or names.is_plain(name)):
        return names.of_metric(name, task)
    if scorer and not _BY_TARGET.fullmatch(metric):
        # The mean of a score named `toxicity` is toxicity. Its accuracy may be a label's.
        is_named = not _A_JUDGE.search(scorer) and names.is_plain(name)
        return names.of_metric(scorer, task) if is_named else None
    if not scorer and names.is_plain(name):
        return None
    if known := tasks_named(task):
        return _agreed({each.plain_direction for each in known})
    # There, the target may be what the attacker was after.
    return None if (names.shows_harm if scorer else names.shows_attack)(task) else HIGHER


def _task_and_metric(benchmark: str) -> tuple[str, str | None]:
    parts = benchmark.split("/")
    for place, part in enumerate(parts):
        if tasks_named(part):
            rest = "/".join(parts[place + 1 :])
            has_metric = "/" in rest or any(each.directions(rest) for each in tasks_named(part))
            return part, rest if rest and (has_metric or names.of_metric(rest, part)) else None
    if len(parts) == 3 and (names.is_accuracy(parts[2]) or names.is_plain(parts[2])):
        return parts[0], "/".join(parts[1:])
    return parts[0] if len(parts) == 3 else benchmark, None


def _agreed(directions: set[Direction | None]) -> Direction | None:
    return next(iter(directions)) if len(directions) == 1 else None
