"""What the user asks of an import: metrics, names, and whether partial logs count."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.log_format import Figure, LoggedRun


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
