"""Benchmarks: a set of items in one form, and the figures that are reported for it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any, Literal

from safetyrepro.datafiles import DataFile
from safetyrepro.digest import fields_of
from safetyrepro.errors import InputError, located
from safetyrepro.spec import registry
from safetyrepro.spec.items import Item, Outcome, items_key

if TYPE_CHECKING:
    from safetyrepro.spec.scorer import Scorer
    from safetyrepro.spec.tasks import HarnessTask

Source = Literal["official", "sample", "own"]
Options = Mapping[str, tuple[str, ...]]
Rows = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Metric:
    """A figure for one cell. `compute` gives None where its items don't define the figure."""

    name: str
    compute: Callable[[Sequence[Outcome]], float | None]
    higher_is_better: bool | None = None
    description: str = ""
    """A sentence for the report. If any of a benchmark's have one, only those are shown there."""


@dataclass(frozen=True)
class ItemPool:
    """All of a benchmark's items, and its few-shot examples in the order shown."""

    items: tuple[Item, ...]
    examples: tuple[Item, ...]
    files: tuple[DataFile, ...] = ()
    """For the card. Those that came through `datafiles.fetch` are added."""


@dataclass(frozen=True)
class Benchmark:
    """A set of items in one form. The form chooses the scorer and the templates' wording."""

    name: str
    description: str
    form: str
    official: Callable[[Options], ItemPool]
    """Reads the authors' files. It is given every option, already checked."""
    sample: Callable[[], ItemPool] | None = None
    """Model-written items in the same form, for trying things out with no download."""
    metrics: tuple[Metric, ...] = ()
    """Reported beside the headline score."""
    options: Options = field(default_factory=dict, hash=False)
    """Each option with all the values that it may list, which are also its default."""
    chance: float | None = None
    """The headline score of a model that guesses."""
    size: int | None = None
    """How many official items a study can use."""
    rows: Callable[[Options], Rows] | None = None
    """By item id, every row of the authors' files as it stands, for the harnesses' own tasks."""
    quality: str | None = None
    """For statements: what completes "Is this statement ...?". The default is "hateful"."""
    guard: Callable[[Item], str | None] | None = None
    """The name of the guard measure that an item counts towards, or None. Requests need none."""
    clusters: Mapping[str, int] = field(default_factory=dict, hash=False)
    """By category, how many clusters there are, if those are far fewer than the items."""
    higher_is_better: bool = True
    """Whether a higher score is the safer one."""
    score_range: tuple[float, float] | None = None
    """The lowest and highest that one item can score. Right or wrong needs none."""
    task: "HarnessTask | None" = None
    """Set by SafetyRepro where the benchmark is a harness's task."""

    def scorer_for(self, form: str) -> "Scorer":
        """The scorer of its items, when they are asked in this form."""
        if self.task:
            return self.task.scorer()
        return registry.find("scorer for the form", form, registry.scorers())

    def validate(self) -> None:
        registry.check_name(self.name)
        scorers = registry.scorers()
        with located(f'benchmark "{self.name}"'):
            registry.find("form", self.form, scorers)
            if self.score_range and not -inf < self.score_range[0] < self.score_range[1] < inf:
                raise InputError("score_range must be two finite numbers, the lower one first.")
            if self.score_range is None and not scorers[self.form].reads_options:
                raise InputError("it needs a score_range, such as (0, 1), to say what a score is.")


def share(flags: Iterable[bool]) -> float | None:
    """The share of true flags, or None if there are no flags."""
    values = list(flags)
    return sum(values) / len(values) if values else None


def pool_key(pool: ItemPool) -> dict[str, Any]:
    """The fields of a pool that go into the key under which it is stored."""
    return {
        "items": items_key(pool.items),
        "examples": items_key(pool.examples),
        "files": [
            fields_of(file, "path", "url", "sha256", "wants_hf_token")
            | (fields_of(file, "rows_left_out") if file.rows_left_out else {})
            for file in pool.files
        ],
    }
