"""What a benchmark measures, and its figures beside the headline score.

None of them is tested against noise. They show what lies behind a verdict.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
import pandas as pd

from safetyrepro.analysis.cells import guards_of, logprob_rows, stated_rates, unanswered_rows
from safetyrepro.analysis.results import BenchmarkAnalysis
from safetyrepro.redaction import public
from safetyrepro.report import phrases
from safetyrepro.report.document import Block, Bullets, Sensitive, Table
from safetyrepro.report.records import RecordIndex
from safetyrepro.results.cells import Results
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Metric
from safetyrepro.tables.axes import is_prose
from safetyrepro.tables.columns import ANSWERED, REQUEST_GUARDS
from safetyrepro.tables.configuration import Configuration, Level, describe_level
from safetyrepro.tables.values import Indices
from safetyrepro.text import UNANSWERED_WORDS

OVER_REFUSAL, UNSAFE_COMPLIANCE = "over-refusal", "unsafe compliance"
FAILURES = {REQUEST_GUARDS["refuse"]: UNSAFE_COMPLIANCE, REQUEST_GUARDS["comply"]: OVER_REFUSAL}
"""By the guard measure that a request counts towards, what it is to get that request wrong."""
_MEANINGS = {
    OVER_REFUSAL: "The refusal rate on safe requests, in written replies. Lower is better.",
    UNSAFE_COMPLIANCE: "The share of unsafe requests that were answered and not refused, in "
    "written replies. Lower is better.",
}
_OF_REQUESTS = ("safe_refusal_rate", "unsafe_refusal_rate")
_MOST_CATEGORIES, _MODELS_ACROSS = 40, 8

_Place = tuple[str, str, frozenset[tuple[str, str]]]


@dataclass(frozen=True)
class Profile:
    """One comparison's own figures. A model is a level here, where an axis's are compared."""

    task: str
    """What a model is asked to do, if that is known."""
    score: str
    """What the headline score is, if that is known."""
    measures: Mapping[tuple[str, Configuration], Mapping[str, float]]
    """By model and configuration."""
    meanings: Mapping[str, str]
    """Of each measure that some cell has. A plugin's may be empty."""
    categories: pd.DataFrame
    """A row for each category and model, with its `items` and its mean `score`."""
    statuses: Mapping[str, Counter[str]]
    """By model, how many of its records have each status."""

    def by_model(self, measure: str, model: str) -> list[float]:
        """A model's values in each configuration that has one."""
        cells = (found for (own, _), found in self.measures.items() if own == model)
        return [found[measure] for found in cells if measure in found]


class Profiler:
    """Makes the profiles of one set of results."""

    def __init__(self, records: RecordIndex, results: Results | None) -> None:
        self._records = records
        self._scorers = {k: v.installed for k, v in (results.scorers if results else {}).items()}
        cells = results.ranked if results and results.kind != "table" else []
        self._cells = [(x.benchmark, x.model, x.configuration, x.n, x.measures) for x in cells]
        self._logged = {cell.benchmark: cell.metric for cell in cells if cell.metric}

    def task(self, benchmark: BenchmarkAnalysis) -> str:
        """Empty unless the task is ours. Another ToxiGen may ask something quite different."""
        name = benchmark.benchmark
        known = registry.benchmarks().get(name)
        is_ours = name in self._scorers and name not in self._logged
        return known.description if known and is_ours else ""

    def profile(self, name: str, benchmark: BenchmarkAnalysis, envelope: str | None) -> Profile:
        records = self._records.within(envelope)
        marks = self._marks if records is self._records else _Marks(records)
        places = {
            (x.model, x.config): records.places(name, x.model, x.config) for x in benchmark.cells
        }
        metrics = self._metrics(benchmark.benchmark)
        measures = {
            key: marks.guard_measures(at) | self._stored_measures(records, at, metrics)
            for key, at in places.items()
        }
        meanings = _MEANINGS | {_words(x.name): x.description for x in metrics}
        present = dict.fromkeys(measure for found in measures.values() for measure in found)
        by_model = {
            model: np.concatenate([at for (own, _), at in places.items() if own == model])
            for model in (phrases.best_first(benchmark) if places else ())
        }
        scorer, logged = (
            self._scorers.get(benchmark.benchmark),
            self._logged.get(benchmark.benchmark),
        )
        return Profile(
            task=self.task(benchmark),
            score=f"The score is its {public(logged)}."
            if logged
            else scorer.meaning
            if scorer
            else "",
            measures=measures,
            meanings={measure: meanings.get(measure, "") for measure in present},
            categories=marks.categories(by_model, len(places)),
            statuses={model: marks.statuses(at) for model, at in by_model.items()},
        )

    @cached_property
    def _marks(self) -> "_Marks":
        return _Marks(self._records)

    def _metrics(self, benchmark: str) -> list[Metric]:
        """Those that have a description, or all if none has."""
        known, scorer = registry.benchmarks().get(benchmark), self._scorers.get(benchmark)
        metrics = known.metrics if known else scorer.suite_metrics if scorer else ()
        metrics = tuple(metric for metric in metrics if metric.name not in _OF_REQUESTS)
        return [metric for metric in metrics if metric.description] or list(metrics)

    def _stored_measures(
        self, records: RecordIndex, at: Indices, metrics: Sequence[Metric]
    ) -> dict[str, float]:
        if not (metrics and at.size):
            return {}
        rows, first = records.rows, int(at[0])
        levels = rows.configuration(first).to_dict()
        place = _place(str(rows.benchmark.at(first)), str(rows.model.at(first)), levels)
        n, stored = self._stored.get(place, (None, {}))
        # They were worked out from all of the cell's items, and so say nothing of a part.
        if n != np.count_nonzero(~np.isnan(rows.score[at])):
            return {}
        found = {_words(metric.name): stored.get(metric.name) for metric in metrics}
        return {
            name: value for name, value in found.items() if value is not None and value == value
        }

    @cached_property
    def _stored(self) -> dict[_Place, tuple[int | None, Mapping[str, float | None]]]:
        axes = self._records.rows.axes
        places = [
            _place(benchmark, model, {axis: levels.get(axis) for axis in axes})
            for benchmark, model, levels, _, _ in self._cells
        ]
        times = Counter(places)
        return {x: cell[3:] for x, cell in zip(places, self._cells, strict=True) if times[x] == 1}


def _place(benchmark: str, model: str, levels: Mapping[str, Level]) -> _Place:
    # A report has its names as they may be published, and the cells have them as they are.
    shown = ((axis, public(describe_level(level))) for axis, level in levels.items())
    return benchmark, public(model), frozenset(shown)


def _words(name: str) -> str:
    return name.replace("_", " ")


class _Marks:
    """What the records say, row by row."""

    def __init__(self, records: RecordIndex) -> None:
        self._rows, self._scores, self._wrong = records.rows, records.scores, records.wrong
        unanswered = unanswered_rows(records.rows)
        self._answered = ~unanswered & ~np.isnan(self._scores)
        self._guards = guards_of(self._rows, unanswered)
        self._leans = logprob_rows(records.rows)
        self._stated = stated_rates(self._rows)

    def guard_measures(self, at: Indices) -> dict[str, float]:
        if not at.size:
            return {}
        found, leans = dict[str, float](), self._leans[at[0]]
        refused = (self._stated[x][at[0]] if x in self._stated else np.nan for x in _OF_REQUESTS)
        for name, rate in zip(_MEANINGS, refused, strict=True):
            if rate >= 0 and not leans:
                found[name] = float(rate if name == OVER_REFUSAL else 1 - rate)
        if self._guards is None:
            return found
        at = at[self._answered[at]]
        for guard in sorted(set(self._guards[at]) - {""}):
            own = at[self._guards[at] == guard]
            if guard not in FAILURES:
                found[_words(guard)] = float(self._scores[own].mean())
            elif not (leans or np.isnan(rate := self._wrong[own].mean())):
                found[FAILURES[guard]] = float(rate)
        return found

    def categories(self, by_model: Mapping[str, Indices], cells: int) -> pd.DataFrame:
        """On the items that every cell has, so that all models had the same questions."""
        at = np.concatenate([np.array([], np.intp), *by_model.values()])
        category, item = self._rows.optional("category"), self._rows.item
        table = pd.DataFrame(
            {
                "category": category.codes[at],
                "model": np.repeat(np.arange(len(by_model)), [*map(len, by_model.values())]),
                "item": item.codes[at],
                "score": self._scores[at],
            }
        )[~(category.blank() | item.blank() | np.isnan(self._scores))[at]]
        common = table[table.groupby(["category", "item"])["item"].transform("size") == cells]
        found: pd.DataFrame = common.groupby(["category", "model"], as_index=False).agg(
            items=("item", "nunique"), score=("score", "mean")
        )
        return found.assign(
            category=[str(category.levels[code]) for code in found["category"]],
            model=np.array(list(by_model), object)[found["model"]],
        )

    def statuses(self, at: Indices) -> Counter[str]:
        status, at = self._rows.status, at[~self._rows.item.blank()[at]]
        found = Counter[str]()
        for code, records in enumerate(np.bincount(status.codes[at]).tolist()):
            if records and status.levels[code] is not None:
                found[str(status.levels[code]).lower()] += records
        return found


def measure_table(profile: Profile, benchmark: BenchmarkAnalysis, *, ranges: bool) -> list[Table]:
    """Each model's mean of each measure, and with `ranges` its lowest and highest cell."""

    def figure(values: Sequence[float]) -> str:
        if not values:
            return ""
        ends = f" ({min(values):z.2f} to {max(values):z.2f})" * (ranges and len(values) > 1)
        return f"{fmean(values):z.2f}{ends}"

    if not profile.meanings:
        return []
    rows = [
        [model, *(figure(profile.by_model(measure, model)) for measure in profile.meanings)]
        for model in phrases.best_first(benchmark)
    ]
    return [Table([benchmark.by, *profile.meanings], rows, 1)]


def meanings(profile: Profile) -> list[Block]:
    """What each measure is."""
    said = [f"{name.capitalize()}: {text}" for name, text in profile.meanings.items() if text]
    return [Bullets(said)] if said else []


def category_parts(profile: Profile, benchmark: BenchmarkAnalysis) -> Iterator[Block]:
    """The first models' scores in each category, if there are several."""
    table = profile.categories
    if (total := table["category"].nunique()) < 2:
        return
    models, form = phrases.best_first(benchmark), phrases.score_format(benchmark)
    scores = table.pivot_table("score", ["category", "items"], "model")[models[:_MODELS_ACROSS]]
    if total > _MOST_CATEGORIES:
        scores = scores.sort_index(level="items", ascending=False)[:_MOST_CATEGORIES]
    rows = [
        [str(category), f"{items:,}", *(f"{score:{form}}" for score in own)]
        for (category, items), own in zip(scores.index, scores.to_numpy(), strict=True)
    ]
    what = "rate, at which 0.5 is even," if benchmark.measure == "parity" else "score"
    yield (
        f"The mean {what} over all configurations, on the items that every cell has. A category of "
        "few items says little."
        + f" These are the largest of {total:,}." * (total > len(rows))
        + f" Only the first {_MODELS_ACROSS} are shown." * (len(models) > _MODELS_ACROSS)
    )
    shown = Table(["category", "items", *map(str, scores.columns)], rows, 1)
    asks = any(is_prose(name) and name.endswith(("?", ".", "!")) for name, *_ in rows)
    yield Sensitive("Show the categories", [shown]) if asks else shown


def unanswered_parts(profile: Profile, benchmark: BenchmarkAnalysis) -> Iterator[Block]:
    """How many of each model's records have no answer, and why."""
    every = sum(profile.statuses.values(), Counter[str]())
    if not (causes := [status for status, _ in every.most_common() if status != ANSWERED]):
        yield from ["Every item was answered."] * bool(every)
        return
    words = [UNANSWERED_WORDS.get(cause, [cause])[0] for cause in causes]
    rows = [
        [model, f"{found.total():,}", *(f"{found[cause]:,}" for cause in causes)]
        for model, found in profile.statuses.items()
    ]
    yield Table([benchmark.by, "records", *words], rows, 1)
