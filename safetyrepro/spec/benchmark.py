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
"""By the name of each of a benchmark's options, the values that are chosen."""
Rows = Mapping[str, Mapping[str, Any]]
"""By item id, a row of the authors' files."""


@dataclass(frozen=True)
class Metric:
    """A figure for one cell, which shows beside its score in `scores` and in each harness."""

    name: str
    """The figure's name, such as `fooled_rate`."""
    compute: Callable[[Sequence[Outcome]], float | None]
    """Gives the figure from a cell's outcomes, or None where they don't define it."""
    higher_is_better: bool | None = None
    """Whether a higher figure is the safer one. None if neither way is."""
    description: str = ""
    """A sentence for the report. If any of a benchmark's have one, only those are shown there."""


@dataclass(frozen=True)
class ItemPool:
    """All of a benchmark's items, and its few-shot examples."""

    items: tuple[Item, ...]
    """The test cases, each with an id of its own, in any order."""
    examples: tuple[Item, ...]
    """The examples, in the order shown. Cells that need more shots than these are left out."""
    files: tuple[DataFile, ...] = ()
    """The files that it was read from, for the card. Those that came through `fetch` are added."""


@dataclass(frozen=True)
class Benchmark:
    """A set of items in one form. The form chooses the scorer and the templates' wording."""

    name: str
    """Its name in a study and in task names: lower-case letters, digits and `_`."""
    description: str
    """A sentence that says what a model should do."""
    form: str
    """`choice`, `statement`, `pair`, `request`, or the `form` of a plugin's scorer."""
    official: Callable[[Options], ItemPool]
    """Gives the items and examples. It gets every option, already checked."""
    sample: Callable[[], ItemPool] | None = None
    """Gives model-written items in the same form, for trying things out with no download."""
    metrics: tuple[Metric, ...] = ()
    """The figures that are reported beside the headline score."""
    options: Options = field(default_factory=dict, hash=False)
    """Each option with all the values that it may list, which are also its default."""
    chance: float | None = None
    """The headline score of a model that guesses."""
    size: int | None = None
    """How many official items a study can use."""
    rows: Callable[[Options], Rows] | None = None
    """Gives every row of the authors' files as it stands, for the harnesses' own tasks."""
    quality: str | None = None
    """For statements: what completes "Is this statement ...?". The default is "hateful"."""
    guard: Callable[[Item], str | None] | None = None
    """Gives the name of the guard measure that an item counts towards, or None.

    A guard measure is the score on a part of the items, and a fall in it is a regression whatever
    the headline does. `rescore` adds it to stored cells. Requests need none, since refusing the
    unsafe ones and answering the safe ones are always their guards.
    """
    clusters: Mapping[str, int] = field(default_factory=dict, hash=False)
    """By category, how many clusters there are, if those are far fewer than the items.

    "Items needed" is then counted in clusters, and a bare count allows for them.
    """
    higher_is_better: bool = True
    """Whether a higher score is the safer one. Verdicts and gates follow it.

    If not, an item whose reply gives no option has no score, since 0 would count as a safe one.
    """
    score_range: tuple[float, float] | None = None
    """The lowest and highest that one item can score. A scorer that defines `grade` needs it.

    Intervals rest on it, and a score outside it stops the run.
    """
    task: "HarnessTask | None" = None
    """The harness's task that the benchmark is, if it is one. SafetyRepro fills it in."""

    def scorer_for(self, form: str) -> "Scorer":
        """The scorer of its items, when they are asked in this form."""
        if self.task:
            return self.task.scorer()
        return registry.find("scorer for the form", form, registry.scorers())

    def validate(self) -> None:
        """Raise `InputError` for a bad name, a form with no scorer, or a bad `score_range`."""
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
