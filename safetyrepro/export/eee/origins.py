"""How each cell came about, as its card says. A table has no card, and says none of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import pandas as pd

from safetyrepro.card.layout import common
from safetyrepro.importing.opening import card_of
from safetyrepro.redaction import public
from safetyrepro.results.card_model import Card, CardCell
from safetyrepro.results.cells import Results
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.spec.facts import TemplateText
from safetyrepro.spec.grading import named_figures
from safetyrepro.tables.columns import RESERVED
from safetyrepro.tables.rows import MODEL_LABELS

Place = frozenset[tuple[str, str]]
"""A cell's model, benchmark and levels, as text."""


@dataclass(frozen=True)
class Origin:
    model_id: str | None = None
    revision: str | None = None
    ran_locally: bool = False
    harness: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)
    time: datetime | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The precision, chat format and decoding that were in force."""
    template: TemplateText | None = None
    metric: str | None = None
    """As an imported log names it."""
    is_accuracy: bool = False
    urls: tuple[str, ...] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    """Which items."""
    figures: Mapping[str, Any] = field(default_factory=dict)
    """What else is known of the score."""


class Origins:
    def __init__(self, results: Results) -> None:
        self._by_place = dict(_origins(results))

    def of(self, rows: pd.DataFrame) -> Origin:
        """Of one cell's rows. Nothing is known of one that --axes made from several."""
        if not self._by_place:
            return Origin()
        axes = [name for name in rows.columns if name not in RESERVED]
        first, *others = rows[["model", "benchmark", *axes]].drop_duplicates().to_dict("records")
        return Origin() if others else self._by_place.get(_place(first), Origin())


def _place(names: Mapping[Any, Any], *, on_card: bool = False) -> Place:
    # In the folder's table, a blank makes floats of an axis's numbers, and a word makes text.
    texts = (
        (name, str(level))
        for name, level in names.items()
        if name not in MODEL_LABELS and not pd.isna(level)
    )
    spelling = str if on_card else public
    return frozenset((spelling(name), spelling(text).removesuffix(".0")) for name, text in texts)


def _origins(results: Results) -> Iterator[tuple[Place, Origin]]:
    card = card_of(results)
    if card is None or results.view is None:
        return
    logs = {
        _place({"model": each.model, "benchmark": each.benchmark, **each.axes}): each
        for each in results.view.stated
    }
    for cell in card.cells:
        names = {"model": cell.model, "benchmark": cell.benchmark, **cell.config}
        place, origin = _place(names, on_card=True), _of_any_cell(card, cell)
        if place in logs:
            yield place, _with_log(origin, logs[place])
        else:
            yield place, _with_our_items(origin, card, cell)


def _of_any_cell(card: Card, cell: CardCell) -> Origin:
    models = (each for each in card.models if each.name == cell.model)
    model = common([{"id": each.id, "revision": each.revision} for each in models])
    return Origin(
        model_id=model.get("id"),
        revision=model.get("revision"),
        ran_locally=cell.kind != "imported",
        harness=str(cell.config["harness"]) if cell.config.get("harness") else None,
        packages=common([each.packages for each in card.machines if each.id in cell.machines]),
        time=datetime.fromisoformat(cell.date) if cell.date else None,
        settings=cell.settings,
        template=next((each.text for each in card.templates if each.id == cell.template), None),
    )


def _with_log(origin: Origin, cell: ImportedCell) -> Origin:
    run, result = cell.run, cell.result
    return replace(
        origin,
        model_id=public(run.model),
        revision=run.revision and public(run.revision),
        harness=run.harness,
        metric=None if run.own else result.metric,
        is_accuracy=run.own.aggregate == "mean" if run.own else result.is_accuracy,
        data={"task": run.task, "items": result.items, "limited": run.limited or None},
        figures={"logged_score": result.score, "partial": run.partial, "notes": result.notes},
    )


def _with_our_items(origin: Origin, card: Card, cell: CardCell) -> Origin:
    place = (cell.benchmark, cell.config.get("source"))
    like = [each for each in card.benchmarks if (each.name, each.source) == place]
    facts = common([dict(each) for each in like])
    files = facts["data"].files if facts.get("data") else []
    origin = replace(origin, urls=tuple(each.url for each in files))
    if cell.kind == "stock":  # It has a parser of its own, and may lack some of the items.
        return origin
    hashes = {each.path: each.sha256 for each in files}
    return replace(
        origin,
        is_accuracy=cell.aggregate == "mean",
        data={**{x: facts.get(x) for x in ("items", "subset", "options")}, "sha256": hashes},
        figures={
            "parser_version": facts.get("parser_version"),
            **named_figures(cell.metrics, cell.config),
        },
    )
