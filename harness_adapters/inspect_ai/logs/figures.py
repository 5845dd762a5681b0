"""The figures that an Inspect log states."""

import re
from collections.abc import Sequence
from functools import partial

from inspect_ai.log import EvalLog, EvalMetric, EvalScore

from harness_adapters.inspect_ai.logs.samples import records_of
from safetyrepro.importing.values import number, settings
from safetyrepro.spec.log_format import Figure
from safetyrepro.tables.directions import StockTask

_SPREAD = re.compile(r"(.*_)?(stderr|std|var|bootstrap_std|ci|ci_lower|ci_upper)\d*")


def figures_of(log: EvalLog, task: StockTask) -> list[Figure]:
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
            records = partial(records_of, log, score, name, rule) if sampled and not part else None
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
