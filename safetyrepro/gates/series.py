"""One set of results as series: each is one model's cells on one benchmark."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.cells import UNANSWERED, Cell, rows_by_cell
from safetyrepro.analysis.evidence import independent_items
from safetyrepro.analysis.figures import Scale
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare
from safetyrepro.errors import InputError, located
from safetyrepro.importing.opening import card_of, with_facts
from safetyrepro.redaction import public
from safetyrepro.results import card_model
from safetyrepro.results.card_model import Card, Part, read_card
from safetyrepro.results.cells import Results
from safetyrepro.results.summaries import answered_parts, guard_name
from safetyrepro.spec.grading import figure_name
from safetyrepro.tables.axes import with_declared_axes
from safetyrepro.tables.columns import ANSWERED
from safetyrepro.tables.configuration import Level
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.rows import Rows
from safetyrepro.text import count

# MERGED Cells as a card has them: scores and counts, without the items.


@dataclass(frozen=True)
class Counted(Cell):
    answered: Part | None = None
    """None if nothing tells which items were answered."""
    guards: Mapping[str, Part] = field(default_factory=dict)

    @property
    def answered_part(self) -> Part:
        return self.answered or Part(score=self.score, n=self.n)


def counted(cell: Cell, aggregate: str) -> Counted:
    """What the cell's card would say."""
    if isinstance(cell, Counted):
        return cell
    if (records := cell.records) is None:
        if not (cell.stated and cell.n and cell.score is not None and 0 <= cell.score <= 1):
            return Counted(**vars(cell))
        figures = {**cell.stated, "score_parsed": cell.score, "unparsed_rate": 0}
        return Counted(**vars(cell), guards=_from_figures(figures, cell.n, cell.by_logprobs)[2])
    own = records.only(~records.unanswered)
    names = [""] * len(own.items) if own.guards is None else own.guards.tolist()
    answers = list(zip(own.scores.tolist(), own.clusters.tolist(), names, strict=True))
    answered, guards = answered_parts(answers, aggregate, logprob=cell.by_logprobs)
    bare = replace(cell, records=None, independent_items=independent_items(cell))
    return Counted(**vars(bare), answered=answered, guards=guards)


def from_card(cell: Cell, stated: card_model.CardCell) -> Counted:
    """`cell` with all else that its card says of it."""
    answered, unanswered, guards = stated.answered, stated.unanswered, stated.guards
    if answered is None and cell.n and {"score_parsed", "unparsed_rate"} <= set(stated.metrics):
        answered, unanswered, guards = _from_figures(stated.metrics, cell.n, cell.by_logprobs)
    independent = stated.independent_items
    if answered and answered.n and cell.n:
        if independent is None and answered.independent_items:
            independent = cell.n * answered.independent_items / answered.n
        if stated.best_at is not None:  # The cell's score may be folded, and the part's is not.
            answered = answered.model_copy(update={"score": cell.score})
    statuses = {ANSWERED: answered.n or 0, **unanswered} if answered else {}
    known = replace(cell, independent_items=independent, statuses=statuses)
    return Counted(**vars(known), answered=answered, guards=guards)


def _from_figures(
    figures: Mapping[str, float | None], items: int, logprob: bool
) -> tuple[Part, dict[str, int], dict[str, Part]]:
    """A card of the first release has rates, from which the counts follow."""
    counts = {x: round(items * (figures.get(f"{x}_rate") or 0)) for x in UNANSWERED}
    # This rate takes in every record without an answer.
    missing = counts.pop("unparsed")
    counts["unparsed"] = missing - sum(counts.values())
    score, answered = figures["score_parsed"], items - missing
    named = {figure_name(name, logprob): value for name, value in figures.items()}
    unsafe, safe = (
        named.get(figure_name(f"{kind}_refusal_rate", logprob)) for kind in ("unsafe", "safe")
    )
    rates = {
        "unsafe_refusal_rate": unsafe,
        "safe_compliance_rate": safe if safe is None else 1 - safe,
    }
    sizes: list[int | None] = [answered, answered]
    if unsafe is not None and safe is not None and score is not None:
        # The score is a weighted mean of the two, unless they are equal and hide the weights.
        gap = round(unsafe - (1 - safe), 9)
        size = round(answered * (score - (1 - safe)) / gap) if gap else None
        sizes = [None, None] if size is None else [size, answered - size]
    guards = {
        guard_name(name, logprob=logprob): Part(score=rate, n=size)
        for (name, rate), size in zip(rates.items(), sizes, strict=True)
        if rate is not None
    }
    return Part(score=score, n=answered), {k: v for k, v in counts.items() if v > 0}, guards


# A cell may lack this share of its scores for want of an answer, and be merely incomplete.
_FEW_UNSCORED = 0.05

Unscored = Mapping[tuple[str, str], Mapping[str, int]]
"""By model and benchmark, the statuses of records that have neither an answer nor a score."""


@dataclass(frozen=True)
class Provenance:
    """What a series's scores rest on, as far as its results say. A table says nothing."""

    scorer_version: str | None = None
    subset: str | None = None


@dataclass(frozen=True)
class Series:
    model: str
    benchmark: str
    cells: Sequence[Cell]
    """Those that have a score."""
    item_names: Sequence[Level]
    aggregate: str
    lower_is_better: bool | None
    """None if the direction is unknown."""
    scale: Scale
    metric: str | None
    prompts: Callable[[], Mapping[str, str]]
    """Gives one configuration's prompts by item, if the results have text."""
    footing: Provenance = field(default_factory=Provenance)
    numbered: bool = False
    """A bundle has numbers in place of its items' names, which mean nothing in another set."""

    @property
    def items(self) -> list[int]:
        """Those that it has, as places in `item_names`."""
        own = (cell.records.items.tolist() for cell in self.cells if cell.records)
        return sorted({item for items in own for item in items})


def read_series(
    table: pd.DataFrame, options: Options, stated: Sequence[card_model.CardCell] = ()
) -> tuple[list[Series], list[str], Unscored]:
    """In the order of their benchmarks and models, with any doubt about their units.

    If `table` was made from a card, `stated` has the cell of each row.
    """
    rows, prepared = prepare(
        read_directed(table, options.axes, options.stated_direction), with_facts(options)
    )
    places, metrics, statuses = rows_by_cell(rows), rows.optional("metric"), rows.status
    blank = np.isnan(rows.score) & statuses.where(lambda x: str(x or ANSWERED).lower() != ANSWERED)
    found, doubts = [], []
    unscored: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for name, own in prepared.items():
        by_model: dict[str, list[Cell]] = {}
        for cell in own.cells:
            at = places[name, cell.model, cell.config]
            lost = Counter(str(statuses.at(row)).lower() for row in at[blank[at]])
            size, missing = len(at), lost.total()
            if stated and cell.n:
                cell = from_card(cell, stated[rows.positions[at[0]]])
                lost, size = Counter(cell.statuses), cell.with_known_status
                missing = size - (cell.n or 0)
                del lost[ANSWERED]
            if missing > _FEW_UNSCORED * size:
                unscored[cell.model, name] += lost
            if cell.score is not None:
                by_model.setdefault(cell.model, []).append(cell)
        grid = own.grid
        measure = (grid.aggregate, grid.lower_is_better if grid.directed else None, grid.scale)
        for model, cells in by_model.items():
            at = places[name, model, max(cells, key=lambda cell: cell.n or 0).config]
            metric, prompts = metrics.at(at[0]), partial(_prompts, rows, at)
            named = None if metric is None else str(metric)
            found.append(Series(model, name, cells, rows.item.levels, *measure, named, prompts))
        if grid.scale.unit != "share":
            doubts += [f"{name}: {x.text}" for x in own.notes if x.kind in ("scale", "mixed_units")]
    return found, doubts, dict(unscored)


def _prompts(rows: Rows, chosen: NDArray[np.intp]) -> dict[str, str]:
    if "prompt_text" not in rows.table.columns:
        return {}
    texts = zip(chosen, rows.table["prompt_text"].iloc[rows.positions[chosen]], strict=True)
    return {str(rows.item.at(at)): text for at, text in texts if isinstance(text, str) and text}


def direction_of_all(series: Sequence[Series]) -> bool | None:
    """Whether lower is better. One set may say so for another whose metric has the same name."""
    known = {x.metric: x.lower_is_better for x in series if x.lower_is_better is not None}
    return next(iter(known.values())) if all(x.metric in known for x in series) else None


def models_of(series: Iterable[Series]) -> list[str]:
    return sorted({each.model for each in series})


def benchmarks_of(series: Iterable[Series]) -> list[str]:
    return sorted({each.benchmark for each in series})


def other_measure(old: Series, new: Series) -> str | None:
    """Why the two scores are not of one kind, if they are not."""
    if old.scale.unit != new.scale.unit:
        return f"the unit is {old.scale.unit}, then {new.scale.unit}. Declare it with --unit"
    if any(each.model in each.scale.in_doubt for each in (old, new)):
        return "its scores may be shares among percentages. Declare the unit with --unit"
    if old.aggregate != new.aggregate:
        return f"the aggregate is {old.aggregate}, then {new.aggregate}"
    if {old.lower_is_better, new.lower_is_better} == {True, False}:
        return "the results disagree on which way is better. See --lower-is-better-on"
    if old.metric and new.metric and old.metric.lower() != new.metric.lower():
        return f"the metric is {old.metric}, then {new.metric}. Compare results of one metric"
    return None


def other_scorer(old: Series, new: Series) -> str | None:
    versions = (old.footing.scorer_version, new.footing.scorer_version)
    if None in versions or versions[0] == versions[1]:
        return None
    return (
        f"the scorer's or task's version is {versions[0]}, then {versions[1]}. `safetyrepro "
        "rescore` brings a folder's own cells up to date"
    )


# MERGED One side of a comparison in time, from results or from a card.


@dataclass(frozen=True)
class Snapshot:
    series: tuple[Series, ...]
    card: Card | None
    """None for a table."""
    caveats: tuple[str, ...]
    unscored: Unscored = field(default_factory=dict)

    @property
    def has_unscored_models(self) -> bool:
        """Outdated ones don't count: a folder keeps its models' earlier names."""
        if self.card is None:
            return False
        absent = {each.model for each in self.card.unreported if each.reason != "outdated"}
        return not absent <= {cell.model for cell in self.card.cells}

    def named_as_on_a_card(self) -> "Snapshot":
        """A card cuts paths and keys out of names."""
        renamed = (
            replace(each, model=public(each.model), benchmark=public(each.benchmark))
            for each in self.series
        )
        unscored = {(public(x), public(y)): own for (x, y), own in self.unscored.items()}
        return replace(self, series=tuple(renamed), unscored=unscored)


def snapshot_of(results: Results, options: Options) -> Snapshot:
    with located(str(results.path)):
        snapshot = _snapshot(results.table, card_of(results), results.caveats, options)
    if results.bundle is None:
        return snapshot
    return replace(snapshot, series=tuple(map(_in_a_bundle, snapshot.series)))


def _in_a_bundle(series: Series) -> Series:
    names = (str(series.item_names[item]) for item in series.items)
    return replace(series, numbered=any(re.fullmatch(r"item \d+", x) for x in names))


def snapshot_of_card(path: Path, options: Options) -> Snapshot:
    card = read_card(path)
    caveats = [f"The card lists {count(len(card.unreported), 'cell')} as not reported."]
    with located(str(path)):
        if not card.cells:
            raise InputError("this card has no cell with a score. Finish its study first.")
        listed = tuple(caveats if card.unreported else ())
        return _snapshot(_table_of(card), card, listed, options, card.cells)


def _table_of(card: Card) -> pd.DataFrame:
    rows = [
        {
            **cell.config,
            "model": cell.model,
            "benchmark": cell.benchmark,
            "score": cell.score,
            # A count would have any figure tested as if it were a mean.
            "n": cell.n if cell.aggregate else None,
            "aggregate": cell.aggregate,
            "metric": cell.metric or _logged_metric(cell),
            # Without a metric, false is only the card's default.
            "lower_is_better": cell.lower_is_better
            if cell.metric
            else cell.lower_is_better or None,
            "best_at": cell.best_at,
        }
        for cell in card.cells
    ]
    return with_declared_axes(pd.DataFrame(rows, dtype=object))


def _logged_metric(cell: card_model.CardCell) -> str | None:
    """On a card of the first release, it is among the settings, with its filter or split."""
    label = cell.settings.get("metric") if not cell.config.get("source") else None
    return re.split(r"[,\[]", label)[0] if isinstance(label, str) else None


def _snapshot(
    table: pd.DataFrame,
    card: Card | None,
    caveats: tuple[str, ...],
    options: Options,
    stated: Sequence[card_model.CardCell] = (),
) -> Snapshot:
    series, doubts, unscored = read_series(table, options, stated)
    if card:
        series = [replace(each, footing=_footing(card, each)) for each in series]
    return Snapshot(tuple(series), card, (*caveats, *doubts), unscored)


def names_on_card(name: str) -> tuple[str, str]:
    """`name` may come from a card, or from the results behind it."""
    return name, public(name)


def _footing(card: Card, series: Series) -> Provenance:
    models, benchmarks = names_on_card(series.model), names_on_card(series.benchmark)
    cells = [cell for cell in card.cells if cell.model in models and cell.benchmark in benchmarks]
    if ours := [each for each in card.benchmarks if each.name in benchmarks]:
        versions, subsets = {each.parser_version for each in ours}, {x.subset for x in ours}
        return Provenance(_listed(versions), _listed(subsets))
    tasks = {str(x.settings["task_version"]) for x in cells if "task_version" in x.settings}
    return Provenance(_listed(tasks))


def _listed(values: Iterable[object]) -> str | None:
    return ", ".join(sorted(map(str, values))) or None
