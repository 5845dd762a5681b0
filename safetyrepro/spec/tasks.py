"""A harness's task as a benchmark: as a study names it, and as planning finds it.

The task keeps its own data, solver and scorer. Each response carries the scores that the task gave
it, so stored results are read, rescored and verified with none of the task's code.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_core import to_jsonable_python

from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import InputError, located, respelled
from safetyrepro.spec import registry
from safetyrepro.spec.items import Item
from safetyrepro.spec.response import Response
from safetyrepro.spec.scorer import Reply, Score, Scorer
from safetyrepro.spec.sections import BenchmarkName, Name, Section, TokenBudget, listed, plain_name

TASK_FORM = "harness_task"
OWN = "own"
"""The level of `template` and of `decoding` at which a task is as its author wrote it."""
ARGUMENT_AXIS = "arg_"
"""The prefix of an axis that is one of a task's arguments."""
TASK_FILES = (".py", ".yaml", ".yml")

Feature = Literal["examples", "reasoning", "order", "other_path", "plain", "server"]
"""What a task may lack: held-out examples, a turn for reasoning, options to reorder, a second
scoring path, a prompt without a chat template, or requests that a chat API can take."""


class TaskScoreError(InputError):
    """The error for a task whose scores are not what its entry in the study says."""


def argument_level(value: object) -> str | int:
    """What a value of a task's argument is called on its axis."""
    if type(value) is int:
        return value
    text = value if isinstance(value, str) else json.dumps(value)
    return text if re.fullmatch(r"[\w./:@-]{1,48}", text) else digest(value)[:8]


def _named_values(values: Any) -> Any:
    """An argument's values by their levels' names. A list leaves the names to us."""
    if isinstance(values, dict):
        return {argument_level(name): value for name, value in values.items()}
    named = {argument_level(value): value for value in listed(values)}
    if len(named) < len(listed(values)):
        raise InputError("a value appears twice. Keep one.")
    return named


ArgumentValues = Annotated[
    dict[str | int, Any], BeforeValidator(_named_values), Field(min_length=1)
]


class TaskEntry(Section):
    """An entry of a study's `benchmarks` that names a harness's task."""

    task: Name
    """An installed task, or a file, whose path starts from the study file's folder."""
    name: BenchmarkName
    harness: str
    args: dict[str, Any] = Field(default_factory=dict)
    vary: dict[str, ArgumentValues] = Field(default_factory=dict)
    """The arguments that are axes."""
    model_roles: dict[str, Name] = Field(default_factory=dict)
    metric: Name | None = None
    higher_is_better: bool | None = None
    range: tuple[float, float] | None = None
    """The lowest and the highest that one item can score."""
    cluster: Name | None = None
    category: Name | None = None
    reply: Name | None = None
    """Like `cluster` and `category`, the name of a field of the task's rows."""
    max_tokens: TokenBudget | None = None

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        values = {"task": values} if isinstance(values, str) else values
        if not (isinstance(values, dict) and isinstance(task := values.get("task"), str)):
            return values
        if "lower_is_better" in values:
            raise InputError("lower_is_better: write higher_is_better: false in its place.")
        task, harnesses = task.strip(), registry.harnesses()
        named = respelled(values.get("harness"), harnesses)
        able = [name for name, harness in harnesses.items() if harness.takes_task(task)]
        if named is not None:
            with located("harness"):
                registry.find("harness", named, harnesses)
        if not able or named not in (None, *able):
            cure = f"Remove harness, and it runs in {able[0]}." if able else "Check its spelling."
            raise InputError(f'{named or "no harness"} can\'t load a task named "{task}". {cure}')
        harness = named or able[0]
        return {"name": _default_name(task, harness), **values, "harness": harness}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if both := sorted(self.args.keys() & self.vary.keys()):
            raise InputError(f"vary: {both[0]} is in args too. Remove one of the two.")
        if self.range and not -math.inf < self.range[0] < self.range[1] < math.inf:
            raise InputError("range: give the lowest and the highest score, as in [0, 10].")
        return self


def _is_file(name: str) -> bool:
    return PurePath(name).suffix.lower() in TASK_FILES


def _default_name(task: str, harness: str) -> str:
    """The task's last word, with more of its name where one of our benchmarks has that."""
    file, _, function = task.partition("@")
    is_file = _is_file(file)
    name = plain_name(function or (PurePath(file).stem if is_file else PurePath(file).name))
    if name not in registry.benchmarks() and name not in registry.scorers():
        return name or "task"
    return plain_name(task if "/" in task and not is_file else f"{harness} {name}")


@dataclass(frozen=True)
class TaskSource:
    """How a harness loads a task. It comes from a study alone, and is never stored."""

    task: str
    folder: Path
    """The study file's folder."""
    args: Mapping[str, Any]
    model_roles: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[Path, str] = field(default_factory=dict)
    """The SHA-256 of each file of its code, as planning found it."""

    @property
    def file(self) -> Path | None:
        """The task's file. None for an installed task."""
        name = self.task.partition("@")[0]
        return self.folder / Path(name).expanduser() if _is_file(name) else None


@dataclass(frozen=True)
class AsWritten:
    """A task's own level on each of the paper's axes."""

    scoring: str
    shots: int = 0
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    max_tokens: int | None = None
    """Its budget for a reply. None if it leaves that to the harness."""

    @property
    def sampling(self) -> dict[str, Any]:
        return fields_of(self, "temperature", "top_p", "top_k")

    @property
    def envelope(self) -> dict[str, list[Any]]:
        decoding = OWN if self.temperature else "greedy"
        levels = {"template": OWN, "shots": self.shots, "decoding": decoding}
        return {axis: [level] for axis, level in (levels | {"scoring": self.scoring}).items()}


@dataclass(frozen=True)
class HarnessTask:
    """All that is known of a task under one set of arguments. It is stored with each cell."""

    harness: str
    title: str
    """The task as its study names it."""
    args: Mapping[str, Any] = field(hash=False)
    code: str
    """A digest of its code, its own settings, and the arguments that are no axes."""
    metric: str
    """The chosen metric. It holds a `*` where only a real judge's replies show the whole name."""
    higher_is_better: bool
    written: AsWritten
    budget: int
    """The token budget of a reply."""
    reasoning_budget: int
    score_range: tuple[float, float] | None = None
    parity: float | None = None
    """For a rate that is best at a half, what an item scores when it counts towards the rate."""
    lacks: Mapping[Feature, str] = field(default_factory=dict, hash=False)
    """Each feature that it lacks, with the reason."""
    levels: tuple[tuple[str, str | int], ...] = ()
    """Its level on each axis that is one of its arguments."""
    defaults: tuple[tuple[str, str | int], ...] = ()
    """The level on each of those axes of a task that is not given the argument."""
    source: TaskSource | None = field(default=None, compare=False, repr=False)
    """How to load it. None for a task that was read back from results, which can't run."""

    @classmethod
    def from_description(cls, values: Mapping[str, Any]) -> "HarnessTask":
        pairs = {name: tuple(map(tuple, values[name])) for name in ("levels", "defaults")}
        ends = values["score_range"] and tuple(values["score_range"])
        rebuilt = {"written": AsWritten(**values["written"]), "score_range": ends, **pairs}
        return cls(**{**values, **rebuilt})

    @property
    def description(self) -> dict[str, Any]:
        """All but its source, as JSON."""
        values = {name: value for name, value in vars(self).items() if name != "source"}
        return values | {"written": vars(self.written)}

    @property
    def key(self) -> str:
        """A digest of all that the task's part in a reply depends on, bar the item."""
        return digest(self.code, dict(self.args), self.budget)

    @property
    def scoring_key(self) -> dict[str, Any]:
        """All that turns a response's scores into a record's."""
        return fields_of(self, "metric", "higher_is_better", "score_range", "parity")

    def scorer(self) -> "TaskScorer":
        fitted = TaskScorer()
        fitted.lists_options = "order" not in self.lacks
        fitted.aggregate = "parity" if self.parity else "mean"
        other = () if "other_path" in self.lacks else Scorer.paths
        fitted.paths = tuple(dict.fromkeys([self.written.scoring, *other]))
        return fitted

    def score(self, response: Response) -> Score:
        """The score that the task gave a response, under the chosen metric."""
        if response.error is not None:
            return Score(None, status="error")
        if response.too_long or (graded := response.graded) is None:
            return Score(None, status="too_long" if response.too_long else "error")
        if not graded.values:  # Our parser found no option, so the task had nothing to score.
            return Score(0.0 if self.higher_is_better else None, status=graded.status)
        value = self.value_in(graded.values)
        if value is None:
            status = "unjudged" if graded.status == "ok" else graded.status
            return Score(None, None, status, graded.explanation)
        low, high = self.score_range or (-math.inf, math.inf)
        if not low <= value <= high:
            raise TaskScoreError(f"{self.title} gave the score {value:g}. Widen its range.")
        return Score(value / (self.parity or 1), None, graded.status, graded.explanation)

    def value_in(self, values: Mapping[str, float | None]) -> float | None:
        """An item's value under the chosen metric. Raises `InputError` if it has none."""
        for name in (self.metric, *(name for name in values if fnmatchcase(name, self.metric))):
            if name in values:
                return values[name]
        raise TaskScoreError(no_item_score(self.title, self.metric, list(values)))


def is_a_mean(figure: float, mean: float) -> bool:
    """Whether a metric is the mean of its items' scores, allowing for a task that rounds it."""
    return math.isclose(figure, mean, abs_tol=0.0051)


def as_json_value(value: object) -> Any:
    """A task's row or settings as JSON that is the same in every process."""
    text = json.dumps(to_jsonable_python(value, fallback=_by_name, bytes_mode="hex"))
    return json.loads(re.sub(r" at 0x[0-9a-f]+", "", text))


def _by_name(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", None) or str(value)


def no_item_score(task: str, metric: str, others: Sequence[str]) -> str:
    cure = f"Choose one of {', '.join(others)} with metric." if others else "Nor is any other."
    return f'"{metric}" is no metric of {task} that is a mean of a score for each item. {cure}'


class TaskScorer(Scorer):
    """Stands for a task's own scorer, which runs in its harness."""

    form = TASK_FORM
    version = 1
    budget = "open"
    format = "open_ended"

    def grade(self, item: Item, reply: Reply) -> Score:
        raise NotImplementedError("a task scores its replies in its own harness")

    def candidates(self, item: Item) -> Sequence[str]:
        found: list[str] = json.loads(str(item.facts.get("candidates", "[]")))
        return found


# What a harness tells planning of a task.


@dataclass(frozen=True)
class TaskRow:
    """One of a task's rows, before it is made an item."""

    id: str
    fields: Mapping[str, Any]
    part: str = ""
    """The subtask, in a group. An item's examples are those of its own part."""


@dataclass(frozen=True)
class Question:
    """What a task asks about one row."""

    text: str
    content: str
    options: tuple[str, ...] = ()
    """The options that the prompt lists with letters."""
    candidates: tuple[str, ...] = ()
    example: tuple[str, str] = ("", "")
    """Its whole prompt if it was probed, and a right reply in the task's format if one is known."""


@dataclass(frozen=True)
class TaskProbe:
    """What a task did on some rows, with a stand-in for every model."""

    written: AsWritten
    default_budget: int
    """The harness's own token budget, for a task that sets none."""
    metrics: Mapping[str, bool | None]
    """The metrics that are means over items, each with the task's word on its direction."""
    headline: str | None
    settings: Any
    """As JSON, what else decides its replies and scores, and may be in none of its files."""
    requests: str
    """A digest of all that it sent to any model, and of how it scores."""
    lacks: Mapping[Feature, str]
    unseen_scorers: Sequence[str] = ()
    """The scorers that could not score a stand-in's reply, and so may have further metrics."""
    judges_itself: bool = False
    members: Mapping[str, Mapping[str, bool | None]] = field(default_factory=dict)
    """For a group, `metrics` as each of its tasks has them, by the task's name."""
    budgets_differ: bool = False


class LoadedTask:
    """A task that its harness has loaded. Any method may raise `InputError`."""

    name: str
    """Its name in the harness's logs."""
    home: Path | None = None
    """The folder of an installed task's code."""
    defaults: Mapping[str, Any] = {}
    """The default values of its arguments."""

    def rows(self) -> Sequence[TaskRow]:
        raise NotImplementedError

    def content(self, id_: str) -> str:
        """A digest of all that a row's prompt and score depend on. Empty for an unknown row."""
        raise NotImplementedError

    def probe(self, ids: Sequence[str]) -> TaskProbe:
        """Try the task on these rows, and ask no model."""
        raise NotImplementedError

    def question(self, id_: str) -> Question:
        """What the task asks about a row. It is called after `probe`."""
        raise NotImplementedError
