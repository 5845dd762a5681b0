"""Samples without a results file, as a run."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from harness_adapters.lm_eval.logs.figures import headline_of
from harness_adapters.lm_eval.logs.samples import (
    NO_FILTER,
    Sample,
    by_filter,
    metrics_in,
    read_samples,
    records_of,
    task_in_name,
    time_in,
)
from safetyrepro.spec.log_format import Figure, LoggedRun


def read_orphan(path: Path, *, unclear: bool) -> Iterator[LoggedRun]:
    """They state no figure, model or setting."""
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


def _mean(samples: Sequence[Sample], metric: str, filter_: str) -> Figure:
    scores = [each.score for each in records_of(samples, metric) if each.score is not None]
    return Figure(
        label=f"{metric},{filter_}",
        metric=metric,
        value=math.fsum(scores) / len(scores),
        items=len(samples),
        levels={"filter": filter_},
        is_mean=True,
        records=partial(records_of, samples, metric),
    )
