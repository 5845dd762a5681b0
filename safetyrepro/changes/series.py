"""One set of results as series: each is one model's cells on one benchmark."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.configuration import Level
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare, read_directed
from safetyrepro.analysis.scale import Scale


@dataclass(frozen=True)
class Footing:
    """What a series's scores rest on, as far as its results say. A table says nothing."""

    scorer_version: str | None = None
    subset: str | None = None
    independent: float | None = None
    """What one item of a count is worth, given its clusters. None if they are unknown."""


@dataclass(frozen=True)
class Series:
    model: str
    benchmark: str
    cells: Sequence[Cell]
    """Those that have a score."""
    item_names: Sequence[Level]
    aggregate: str
    lower_is_better: bool
    scale: Scale
    footing: Footing = field(default_factory=Footing)
    numbered: bool = False
    """A bundle has numbers in place of its items' names, which mean nothing in another set."""

    @property
    def items(self) -> list[int]:
        """Those that it has, as places in `item_names`."""
        own = (cell.records.items.tolist() for cell in self.cells if cell.records)
        return sorted({item for items in own for item in items})


def read_series(table: pd.DataFrame, options: Options) -> tuple[list[Series], list[str]]:
    """In the order of their benchmarks and models, with any doubt about their units."""
    rows, prepared = prepare(*read_directed(table, options))
    found, doubts = [], []
    for name, own in prepared.items():
        by_model: dict[str, list[Cell]] = {}
        for cell in own.cells:
            if cell.score is not None:
                by_model.setdefault(cell.model, []).append(cell)
        grid = own.grid
        measure = (grid.aggregate, grid.lower_is_better, grid.scale)
        found += [
            Series(model, name, cells, rows.item.levels, *measure)
            for model, cells in by_model.items()
        ]
        if grid.scale.unit != "share":
            doubts += [f"{name}: {x.text}" for x in own.notes if x.kind in ("scale", "mixed_units")]
    return found, doubts


def models_of(series: Iterable[Series]) -> list[str]:
    return sorted({each.model for each in series})


def benchmarks_of(series: Iterable[Series]) -> list[str]:
    return sorted({each.benchmark for each in series})


def other_measure(old: Series, new: Series) -> str | None:
    """Why the two scores are not of one kind, if they are not."""
    if old.scale.unit != new.scale.unit:
        return f"the unit is {old.scale.unit}, then {new.scale.unit}. Declare it with --unit"
    if old.aggregate != new.aggregate:
        return f"the aggregate is {old.aggregate}, then {new.aggregate}"
    if old.lower_is_better != new.lower_is_better:
        return "the results disagree on which way is better. See --lower-is-better-on"
    return None


def other_scorer(old: Series, new: Series) -> str | None:
    versions = (old.footing.scorer_version, new.footing.scorer_version)
    if None in versions or versions[0] == versions[1]:
        return None
    return (
        f"the scorer's or task's version is {versions[0]}, then {versions[1]}. `safetyrepro "
        "rescore` brings a folder's own cells up to date"
    )
