"""One side of a comparison in time, from results or from a card."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from safetyrepro.analysis.options import Options
from safetyrepro.errors import InputError, located
from safetyrepro.export.no_text import is_numbered_item
from safetyrepro.gates.changes.series import Provenance, Series, Unscored, read_series
from safetyrepro.importing.opening import Results
from safetyrepro.redaction import public
from safetyrepro.results.card_building import card_of
from safetyrepro.results.card_model import Card, Cell
from safetyrepro.results.card_reading import read_card
from safetyrepro.tables.scores.axes import with_declared_axes
from safetyrepro.text import count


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
    return replace(series, numbered=any(map(is_numbered_item, names)))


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


def _logged_metric(cell: Cell) -> str | None:
    """On a card of the first release, it is among the settings, with its filter or split."""
    label = cell.settings.get("metric") if not cell.config.get("source") else None
    return re.split(r"[,\[]", label)[0] if isinstance(label, str) else None


def _snapshot(
    table: pd.DataFrame,
    card: Card | None,
    caveats: tuple[str, ...],
    options: Options,
    stated: Sequence[Cell] = (),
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
