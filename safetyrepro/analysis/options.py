"""What a user can ask of an analysis."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import get_args

from safetyrepro.analysis.figures import Unit
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.configuration import ENVELOPES
from safetyrepro.tables.directions import Direction
from safetyrepro.tables.filters import Repeats

MODEL = "model"
"""What is compared, unless it is the levels of an axis."""
_NOUNS = (MODEL, "system_prompt", "template", "decoding", "precision", "scaffold", "seed", "run")
MODELS_TESTED_BY_PAIR = 3
"""With more models than this, the 95% covers all their pairs at once by default."""
DEFAULT_RESAMPLES = 10_000
# Fewer leave too few draws in a 5% tail to place it.
_RESAMPLES = (200, 1_000_000)


@dataclass(frozen=True)
class BenchmarkFacts:
    """What is known about a benchmark, and is not in the table."""

    chance: float | None = None
    size: int | None = None
    clusters: Mapping[str, int] = field(default_factory=dict)
    """By category, where items come in clusters."""
    requests: bool = False
    lower_is_better: bool = False
    lacks: Collection[str] = ()
    """What a harness's task can't have, as its card says."""


@dataclass(frozen=True)
class Options:
    """The choices of an analysis. `safetyrepro.analyze` explains each."""

    by: str | None = None
    axes: Sequence[str] | None = None
    envelope: str | None = None
    where: Sequence[str] = ()
    common_items: bool = False
    repeats: Repeats | None = None
    lower_is_better: bool | Collection[str] = False
    higher_is_better: bool | Collection[str] = False
    unit: Unit | None = None
    score_range: tuple[float, float] | None = None
    margin: float | None = None
    all_pairs: bool | None = None
    reference: Mapping[str, object] = field(default_factory=dict)
    chance: float | Mapping[str, float] | None = None
    resamples: int = DEFAULT_RESAMPLES
    seed: int = 0
    facts: Mapping[str, BenchmarkFacts] = field(default_factory=dict)
    """By a benchmark's name, in lower case."""
    old_scores: Collection[str] = ()
    """The benchmarks whose scorer has been corrected since, on which no verdict is given."""
    grader_errors: Mapping[str, float] = field(default_factory=dict)
    """By grader, how far it is known to move one model's score against another's."""

    def __post_init__(self) -> None:
        if self.envelope is not None and self.envelope not in ENVELOPES:
            raise unknown_name("envelope", self.envelope, ENVELOPES)
        if self.repeats is not None and self.repeats not in get_args(Repeats):
            raise unknown_name("rule for repeats", self.repeats, get_args(Repeats))
        if self.unit is not None and self.unit not in get_args(Unit):
            raise unknown_name("unit", self.unit, get_args(Unit))
        if self.score_range is not None and not _is_range(self.score_range):
            raise InputError(f"range is {self.score_range}. Give the lowest and highest, like 1,5.")
        if self.score_range is not None and self.unit in ("share", "percent"):
            raise InputError(f"the unit {self.unit} has a range of its own. Give one of the two.")
        if self.margin is not None and not _within(self.margin, math.ulp(0), 1e100):
            raise InputError(f"margin is {self.margin}. Give a positive number of points, like 2.")
        if not (_whole(self.resamples) and _within(self.resamples, *_RESAMPLES)):
            fewest, most = _RESAMPLES
            raise InputError(
                f"resamples is {self.resamples}. Give a whole number from {fewest} to {most:,}."
            )
        if not (_whole(self.seed) and self.seed >= 0):
            raise InputError(f"seed is {self.seed}. Give a whole number, 0 or more.")
        for chance in self.chance.values() if isinstance(self.chance, Mapping) else [self.chance]:
            if chance is not None and not _within(chance, 0, 1):
                raise InputError(f"chance is {chance}. Give a share from 0 to 1, like 0.25.")

        both = set(_named(self.lower_is_better)) & set(_named(self.higher_is_better))
        if both or (self.lower_is_better is True and self.higher_is_better is True):
            what = min(both, default="every benchmark")
            raise InputError(f"{what} is both lower-is-better and higher-is-better. Keep one.")

    def check_benchmarks(self, known: Collection[str]) -> None:
        """Refuses an option that names a benchmark which is not among those `known`."""
        chances = self.chance if isinstance(self.chance, Mapping) else ()
        for option, names in (
            ("lower-is-better", _named(self.lower_is_better)),
            ("higher-is-better", _named(self.higher_is_better)),
            ("chance", chances),
        ):
            for name in names:
                if name not in known:
                    raise InputError(f"{option}: {unknown_name('benchmark', name, known)}")

    def covers_all_pairs(self, models: int) -> bool:
        return models > MODELS_TESTED_BY_PAIR if self.all_pairs is None else bool(self.all_pairs)

    def stated_direction(self, benchmark: str) -> Direction | None:
        """The direction that the user gave, for this benchmark or else for all."""
        if benchmark in _named(self.higher_is_better):
            return Direction()
        if self.lower_is_better is True or benchmark in _named(self.lower_is_better):
            return Direction(lower_is_better=True)
        return Direction() if self.higher_is_better is True else None

    def clusters_of(self, benchmark: str) -> int:
        """How many clusters a benchmark is known to have, or else 0.

        Its name may be like `bbq/accuracy` or `bbq_generate`, or have a category: `bbq_age`.
        """
        task = benchmark.lower().partition("/")[0]
        names = (name for name in self.facts if re.match(rf"{re.escape(name)}($|[:_])", task))
        clusters = self.facts.get(max(names, key=len, default=""), BenchmarkFacts()).clusters
        named = (
            size
            for name, size in clusters.items()
            if task.endswith(("_" + name.lower(), "=" + name.lower()))
        )
        return min(named, default=sum(clusters.values()))

    def facts_of(
        self, benchmark: str, *, sample: bool, lower_is_better: bool | None
    ) -> BenchmarkFacts:
        """What is known of a benchmark whose scores point this way, or None if nothing says."""
        known = self.facts.get(benchmark.lower(), BenchmarkFacts())
        # Sample items, or a score that points another way, share only the benchmark's name.
        if sample or lower_is_better != known.lower_is_better:
            known = BenchmarkFacts()
        chance = self.chance.get(benchmark) if isinstance(self.chance, Mapping) else self.chance
        return known if chance is None else replace(known, chance=chance)


def noun_of(by: str) -> str:
    """What a sentence calls one of the things that are compared. Its plural ends in s."""
    return by.replace("_", " ") if by in _NOUNS else f"{by} level"


def _named(benchmarks: bool | Collection[str]) -> Collection[str]:
    return () if isinstance(benchmarks, bool) else benchmarks


def _is_range(ends: Sequence[float]) -> bool:
    finite = len(ends) == 2 and all(_within(end, -1e100, 1e100) for end in ends)
    return finite and ends[0] < ends[1]


def _whole(value: object) -> bool:
    return isinstance(value, Integral)


def _within(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high
