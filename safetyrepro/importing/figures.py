"""Chooses the figures of a log that become cells, with their records where those reproduce them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from safetyrepro.choosing import fits
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.importing import metrics
from safetyrepro.results.log_file import ChosenFigure
from safetyrepro.spec.items import mean
from safetyrepro.spec.log_format import Figure, LoggedRecord, LoggedRun
from safetyrepro.tables.columns import ANSWERED, UNANSWERED_RATES


def agrees(found: float, stated: float) -> bool:
    """Whether two figures are equal, allowing for a harness that sums in single precision."""
    return math.isclose(found, stated, rel_tol=1e-6, abs_tol=1e-9)


def chosen_figure(
    figure: Figure, notes: Sequence[str]
) -> tuple[ChosenFigure, Sequence[LoggedRecord]]:
    """A figure as it is stored, and its records if they reproduce it."""
    records = figure.records() if figure.records and figure.value is not None else None
    notes, rates = list(notes), _unanswered_rates(records or ())
    if records is not None and (fault := _fault(figure, records)):
        notes.append(f"Its samples are not used, and the stated figure stands alone: {fault}.")
        records = None
    result = ChosenFigure(
        label=figure.label,
        metric=figure.metric,
        is_accuracy=metrics.is_accuracy(figure.metric),
        levels=dict(figure.levels),
        score=figure.value,
        items=len(_scores(records)) if records else figure.items,
        is_mean=figure.is_mean or bool(records),
        higher_is_better=figure.higher_is_better,
        has_records=bool(records),
        has_clusters=any(record.cluster for record in records or ()),
        rates=rates,
        notes=tuple(notes),
    )
    return result, records or ()


def _unanswered_rates(records: Sequence[LoggedRecord]) -> dict[str, float]:
    statuses = [record.status for record in records if record.status not in (None, ANSWERED)]
    counts = Counter(f"{status}_rate" for status in statuses)
    counts["unanswered_rate"] += len(statuses)
    # As a column, `unparsed_rate` stands for every item without an answer.
    kept = (name for name in UNANSWERED_RATES if counts[name] and name != "unparsed_rate")
    return {name: counts[name] / len(records) for name in kept}


def _scores(records: Sequence[LoggedRecord]) -> list[float]:
    return [record.score for record in records if record.score is not None]


def _fault(figure: Figure, records: Sequence[LoggedRecord]) -> str | None:
    """Why the records don't reproduce the figure, if they don't."""
    assert figure.value is not None
    if not (scores := _scores(records)):
        return f"they have no {figure.metric} for each item"
    if len({record.item for record in records}) < len(records):
        return "they repeat an item"
    if figure.items not in (None, len(scores)):
        return f"{len(scores):,} have a score, and the log states {figure.items:,}"
    if not agrees(found := mean(scores), figure.value):
        return f"their mean is {found:.6g}, and the log states {figure.value:.6g}"
    return None


@dataclass
class Choices:
    """What the user asks of an import: metrics, names, and whether partial logs count."""

    metrics: Sequence[str] = ()
    """Each is NAME, or TASK=NAME."""
    models: Mapping[str, str] = field(default_factory=dict)
    tasks: Mapping[str, str] = field(default_factory=dict)
    include_partial: bool = False
    only_models: Sequence[str] = ()
    """Patterns of their logged names. Without any, all are read."""
    _used: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        for option, aliases in (("--model", self.models), ("--task", self.tasks)):
            for old, new in aliases.items():
                if not (old.strip() and new.strip()):
                    raise InputError(f"{option} {old}={new}: write it as LOGGED=NAME.")

    def model(self, logged: str) -> str | None:
        """The name that the user gave a logged model, if any."""
        return self._alias("--model", self.models, logged)

    def takes(self, logged: str) -> bool:
        """Whether a logged model is among those to read."""
        fitting = [pattern for pattern in self.only_models if fits(pattern, [logged])]
        self._used |= {("--model", pattern) for pattern in fitting}
        return bool(fitting) or not self.only_models

    def task(self, logged: str) -> str | None:
        """The name that the user gave a logged task, if any."""
        return self._alias("--task", self.tasks, logged)

    def figures(self, run: LoggedRun) -> list[Figure]:
        """A run's figures that were asked for, or else those of its headline metric."""
        asked = self._metrics_for(run.task)
        if not asked:
            return [
                figure
                for figure in run.figures
                if figure.main and run.headline in (figure.metric, *figure.other_names)
            ]
        names = {text: text.rpartition("=")[2] for text in asked}
        found = {text: _named(run.figures, name) for text, name in names.items()}
        missing = [text for text in asked if not found[text]]
        # Of several metrics for all tasks, each task need have only one.
        if missing and (len(missing) == len(asked) or "=" in missing[0]):
            known = dict.fromkeys(figure.metric for figure in run.figures if figure.main)
            error = unknown_name("metric", names[missing[0]], known or ["none"])
            raise InputError(f"{error} For one task alone, write --metric TASK=NAME.")
        self._used |= {("--metric", text) for text in asked if found[text]}
        return [
            figure for figure in run.figures if any(figure in named for named in found.values())
        ]

    def unused(self) -> list[str]:
        """The options that have fitted no log."""
        models = [*self.only_models, *self.models]
        given = {"--metric": self.metrics, "--model": models, "--task": self.tasks}
        return [
            f"{option} {text}"
            for option, texts in given.items()
            for text in texts
            if (option, text) not in self._used
        ]

    def _metrics_for(self, task: str) -> list[str]:
        names = [task, self.task(task) or task]
        fitting = [text for text in self.metrics if fits(text.rpartition("=")[0], names)]
        return fitting or [text for text in self.metrics if "=" not in text]

    def _alias(self, option: str, aliases: Mapping[str, str], logged: str) -> str | None:
        fitting = [pattern for pattern in aliases if fits(pattern, [logged])]
        self._used |= {(option, pattern) for pattern in fitting}
        return aliases[logged if logged in aliases else fitting[0]] if fitting else None


def _named(figures: Sequence[Figure], name: str) -> list[Figure]:
    return [
        figure
        for figure in figures
        if fits(
            name, [figure.label, *((figure.metric, *figure.other_names) if figure.main else ())]
        )
    ]
