"""One set of results as series: each is one model's cells on one benchmark."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.cells import ANSWERED, Cell, rows_by_cell
from safetyrepro.analysis.direction import read_directed
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.scale import Scale
from safetyrepro.gates.changes.counted import from_card
from safetyrepro.importing.opening import with_facts
from safetyrepro.results import card_model as card
from safetyrepro.tables.scores.configuration import Level
from safetyrepro.tables.scores.rows import Rows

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
    table: pd.DataFrame, options: Options, stated: Sequence[card.Cell] = ()
) -> tuple[list[Series], list[str], Unscored]:
    """In the order of their benchmarks and models, with any doubt about their units.

    If `table` was made from a card, `stated` has the cell of each row.
    """
    rows, prepared = prepare(*read_directed(table, with_facts(options)))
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
