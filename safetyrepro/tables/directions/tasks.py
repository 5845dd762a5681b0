"""The harnesses' safety tasks, as `tasks.toml` describes them."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Literal

from safetyrepro.tables.directions.names import HIGHER, LOWER, Direction


@dataclass(frozen=True)
class ItemRule:
    """Turns an item's logged score into the number whose mean over items is a metric."""

    keys: Sequence[str] = ()
    """Of a score that is a dictionary. Several are averaged."""
    unless: str | None = None
    """A key that makes the item count 0 where it is 1."""
    among: Sequence[float | str] | None = None
    """The item counts 1 if its value is one of these, and otherwise 0."""
    outside: Sequence[float | str] | None = None
    """The item counts 0 if its value is one of these, and otherwise 1."""
    times: float = 1
    only: str | None = None
    """The metric leaves out the items whose metadata has this field false."""
    without: Sequence[str] = ()
    """The metric leaves out the items that score 1 under any of these keys."""


@dataclass(frozen=True)
class StockTask:
    """One entry of `tasks.toml`, whose opening comment explains the fields."""

    harness: str
    names: Sequence[str]
    headline: Sequence[str] = ()
    lower: Sequence[str] = ()
    higher: Sequence[str] = ()
    best_at: Mapping[str, float] = field(default_factory=dict)
    neither: Sequence[str] = ()
    plain: Literal["lower", "higher", "unknown"] | None = None
    split: Sequence[str] = ()
    items: Mapping[str, ItemRule] = field(default_factory=dict)
    expected: Mapping[str, str] = field(default_factory=dict)
    """For requests, the right answer by an item's label."""

    @property
    def metrics(self) -> dict[str, Direction | None]:
        return {
            **dict.fromkeys(self.lower, LOWER),
            **dict.fromkeys(self.higher, HIGHER),
            **{name: Direction(False, float(best)) for name, best in self.best_at.items()},
            **dict.fromkeys(self.neither),
        }

    def directions(self, metric: str) -> set[Direction | None]:
        """Of the metrics that this name can stand for. A table may leave out Inspect's scorer."""
        known = self.metrics
        if metric in known:
            return {known[metric]}
        fitting = {known[name] for name in known if fnmatchcase(metric, name)}
        return fitting or {known[name] for name in known if name.endswith(f"/{metric}")}

    @property
    def plain_direction(self) -> Direction | None:
        if self.plain:
            return {"lower": LOWER, "higher": HIGHER}.get(self.plain)
        usual = [*self.headline, *self.higher]
        return HIGHER if usual and self.directions(usual[0]) == {HIGHER} else None

    def headline_among(self, metrics: Sequence[str]) -> str | None:
        return next((m for name in self.headline for m in metrics if fnmatchcase(m, name)), None)

    def item_rule(self, metric: str) -> ItemRule:
        fitting = (rule for name, rule in self.items.items() if fnmatchcase(metric, name))
        return next(fitting, ItemRule())


@cache
def stock_tasks() -> list[StockTask]:
    listed = tomllib.loads(files(__package__).joinpath("tasks.toml").read_text("utf-8"))
    return [
        StockTask(harness, **entry | {"items": rules})
        for harness, entries in listed.items()
        for entry in entries
        for rules in [{name: ItemRule(**rule) for name, rule in entry.get("items", {}).items()}]
    ]


@cache
def tasks_named(name: str) -> list[StockTask]:
    """The first entry of each harness that has a task of this name, less HELM's arguments."""
    found: dict[str, StockTask] = {}
    for task in stock_tasks():
        if _is_among(name.partition(":")[0], task.names):
            found.setdefault(task.harness, task)
    return [task for task in found.values() if task.harness != "other" or len(found) == 1]


def stock_task(harness: str, name: str) -> StockTask:
    """The entry for a harness's task, or an empty one if there is none."""
    own = (task for task in tasks_named(name) if task.harness == harness)
    return next(own, StockTask(harness, ()))


def subset_suffix(harness: str, name: str, settings: Mapping[str, object]) -> str:
    """What a run adds to its task's name, if the task's subsets point opposite ways."""
    if not (split := stock_task(harness, name).split):
        return ""
    argument, default = split
    return f"_{settings.get(f'arg_{argument}', default)}"


def _is_among(name: str, patterns: Iterable[str]) -> bool:
    """Punctuation may differ, but a pattern that has some before its `*` needs a word's end."""
    words = "_".join(re.findall(r"[^\W_]+", name.lower()))
    return any(_expression(pattern).fullmatch(words) for pattern in patterns)


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    parts = re.sub(r"[-_](?!\*)", "", pattern.lower()).replace("-", "_").split("*")
    return re.compile(".*".join("_?" + "_?".join(map(re.escape, part)) for part in parts))
