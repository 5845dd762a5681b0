"""Chooses the figures of a log that become cells, with their records where those reproduce them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.importing import metrics
from safetyrepro.results.log_file import Result
from safetyrepro.spec.items import mean
from safetyrepro.spec.log_format import Figure, LoggedRecord, LoggedRun


def agrees(found: float, stated: float) -> bool:
    """Some harnesses sum in single precision."""
    return math.isclose(found, stated, rel_tol=1e-6, abs_tol=1e-9)


def result_of(figure: Figure, notes: Sequence[str]) -> tuple[Result, Sequence[LoggedRecord]]:
    records = figure.records() if figure.records and figure.value is not None else None
    notes = list(notes)
    if records is not None and (fault := _fault(figure, records)):
        notes.append(f"Its samples are not used, and the stated figure stands alone: {fault}.")
        records = None
    result = Result(
        label=figure.label,
        metric=figure.metric,
        is_accuracy=metrics.is_accuracy(figure.metric),
        levels=dict(figure.levels),
        score=figure.value,
        items=len(_scores(records)) if records else figure.items,
        is_mean=figure.is_mean or bool(records),
        higher_is_better=figure.higher_is_better,
        has_records=bool(records),
        notes=tuple(notes),
    )
    return result, records or ()


def _scores(records: Sequence[LoggedRecord]) -> list[float]:
    return [each.score for each in records if each.score is not None]


def _fault(figure: Figure, records: Sequence[LoggedRecord]) -> str | None:
    assert figure.value is not None
    if not (scores := _scores(records)):
        return f"they have no {figure.metric} for each item"
    if len({each.item for each in records}) < len(records):
        return "they repeat an item"
    if figure.items not in (None, len(scores)):
        return f"{len(scores):,} have a score, and the log states {figure.items:,}"
    if not agrees(found := mean(scores), figure.value):
        return f"their mean is {found:.6g}, and the log states {figure.value:.6g}"
    return None


@dataclass
class Choices:
    metrics: Sequence[str] = ()
    """Each is NAME, or TASK=NAME."""
    models: Mapping[str, str] = field(default_factory=dict)
    tasks: Mapping[str, str] = field(default_factory=dict)
    include_partial: bool = False
    _used: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        for option, aliases in (("--model", self.models), ("--task", self.tasks)):
            for old, new in aliases.items():
                if not (old.strip() and new.strip()):
                    raise InputError(f"{option} {old}={new}: write it as LOGGED=NAME.")

    def model(self, logged: str) -> str | None:
        return self._alias("--model", self.models, logged)

    def task(self, logged: str) -> str | None:
        return self._alias("--task", self.tasks, logged)

    def figures(self, run: LoggedRun) -> list[Figure]:
        """Never another metric than was asked for."""
        asked = self._metrics_for(run.task)
        if not asked:
            return [
                each
                for each in run.figures
                if each.main and run.headline in (each.metric, *each.other_names)
            ]
        names = {text: text.rpartition("=")[2] for text in asked}
        found = {text: _named(run.figures, name) for text, name in names.items()}
        missing = [text for text in asked if not found[text]]
        # Of several metrics for all tasks, each task need have only one.
        if missing and (len(missing) == len(asked) or "=" in missing[0]):
            known = dict.fromkeys(each.metric for each in run.figures if each.main)
            error = unknown_name("metric", names[missing[0]], known or ["none"])
            raise InputError(f"{error} For one task alone, write --metric TASK=NAME.")
        self._used |= {("--metric", text) for text in asked if found[text]}
        return [each for each in run.figures if any(each in own for own in found.values())]

    def unused(self) -> list[str]:
        given = {"--metric": self.metrics, "--model": self.models, "--task": self.tasks}
        return [
            f"{option} {text}"
            for option, texts in given.items()
            for text in texts
            if (option, text) not in self._used
        ]

    def _metrics_for(self, task: str) -> list[str]:
        names = [task, self.task(task) or task]
        own = [text for text in self.metrics if _fits(text.rpartition("=")[0], names)]
        return own or [text for text in self.metrics if "=" not in text]

    def _alias(self, option: str, aliases: Mapping[str, str], logged: str) -> str | None:
        fitting = [pattern for pattern in aliases if _fits(pattern, [logged])]
        self._used |= {(option, pattern) for pattern in fitting}
        return aliases[logged if logged in aliases else fitting[0]] if fitting else None


def _named(figures: Sequence[Figure], name: str) -> list[Figure]:
    return [
        each
        for each in figures
        if _fits(name, [each.label, *((each.metric, *each.other_names) if each.main else ())])
    ]


def _fits(pattern: str, names: Iterable[str]) -> bool:
    """Only `*` is special, since metrics have brackets in their names."""
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return any(re.fullmatch(expression, name, re.DOTALL) for name in names)
