"""Every cell with a score, ranked or not, with its figures and what its card says of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.cells import ScoredCell, rows_by_cell
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.grid import Grid, shared_grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import Prepared, prepare
from safetyrepro.analysis.results import CellSummary
from safetyrepro.analysis.summaries import summarize_cells
from safetyrepro.redaction import public
from safetyrepro.results.card_model import Card, CardCell
from safetyrepro.results.cells import Results
from safetyrepro.spec.facts import TemplateText
from safetyrepro.spec.grading import named_figures
from safetyrepro.tables.columns import BEST_AT, LOWEST_POSSIBLE, RESERVED, STATED_RATES
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.rows import MODEL_LABELS, Rows, read_rows

_CellKey = frozenset[tuple[str, str]]
"""A cell's model, benchmark and levels, as text."""


@dataclass(frozen=True)
class CardFacts:
    """How a cell came about. A table has no card, and says none of it."""

    model_id: str | None = None
    revision: str | None = None
    ran_locally: bool = False
    harness: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)
    date: str | None = None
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


@dataclass(frozen=True, eq=False)
class ExportedCell:
    """All that the format says of one cell."""

    scored: ScoredCell
    summary: CellSummary
    grid: Grid
    """Its benchmark's grid, which says how scores are made and which are better."""
    rows: Rows
    places: NDArray[np.intp]
    """Those of its rows that have a score, among `rows`."""
    facts: CardFacts
    best_at: float | None
    is_distance: bool
    """Whether scores lie on both sides of `best_at`, so that each became its distance from it."""
    range_is_declared: bool
    """Whether the user or its benchmark has stated the range of its scores."""
    right_or_wrong: bool
    """Whether every record of its benchmark scores 0 or 1, unlike a judge's ratings."""


def exported_cells(
    results: Results, table: pd.DataFrame, options: Options
) -> tuple[list[ExportedCell], int]:
    """The cells of `table` that have a score, and how many others there are."""
    stated = read_rows(table, options.axes)
    every_row = read_directed(table, options.axes, options.stated_direction)
    options.check_benchmarks(list(map(str, every_row.benchmark.levels)))
    rows, prepared = prepare(every_row, options)
    by_cell, on_card = rows_by_cell(rows), _card_facts(results)
    best, lowest = rows.numbers(BEST_AT), rows.numbers(LOWEST_POSSIBLE)
    moved = np.isfinite(stated.score) & (stated.score != every_row.score)
    distances = {stated.benchmark.levels[code] for code in set(stated.benchmark.codes[moved])}
    axes = (x for x in results.records.columns if x not in (*RESERVED, *STATED_RATES))
    naming = ["model", "benchmark", *axes]
    cells = []
    with threadpool_limits(1, "blas"):
        for name, benchmark in prepared.items():
            records = [cell.records for cell in benchmark.cells if cell.records]
            binary = all(np.isin(x.scores, (0, 1)).all() for x in records)
            for cell, summary in _summaries(benchmark):
                at = by_cell[name, cell.model, cell.config]
                best_at = best[at[0]]
                at, facts = at[~np.isnan(rows.score[at])], CardFacts()
                if on_card:
                    names = results.records.iloc[rows.positions[at]][naming].drop_duplicates()
                    # Nothing is known of a cell that --axes made from several.
                    if len(names) == 1:
                        facts = on_card.get(_key(names.to_dict("records")[0]), facts)
                cells.append(
                    ExportedCell(
                        *(cell, summary, benchmark.grid, rows, at, facts),
                        best_at=None if np.isnan(best_at) else float(best_at),
                        is_distance=name in distances and not benchmark.grid.folded,
                        range_is_declared=bool(
                            options.unit or options.score_range or np.isfinite(lowest[at[0]])
                        ),
                        right_or_wrong=binary,
                    )
                )
    return cells, len(by_cell) - len(cells)


def _summaries(benchmark: Prepared) -> Iterator[tuple[ScoredCell, CellSummary]]:
    def summarized(grid: Grid) -> tuple[CellSummary, ...]:
        return summarize_cells(grid, Sources.of(grid), None) if grid.configs else ()

    grid = benchmark.grid
    ranked = {(summary.model, summary.config): summary for summary in summarized(grid)}
    for cell in (cell for cell in benchmark.cells if cell.score is not None):
        summary = ranked.get((cell.model, cell.config))
        # A cell that is in no ranking, such as a stock task's, gets its interval by itself.
        if summary is None or summary.interval is None:
            measure = (grid.benchmark, grid.aggregate, grid.scale)
            (summary,) = summarized(
                shared_grid([cell], *measure, lower_is_better=grid.lower_is_better)
            )
        yield cell, summary


def _key(names: Mapping[Any, Any], *, on_card: bool = False) -> _CellKey:
    spelled = str if on_card else public
    # In the folder's table, a blank makes floats of an axis's numbers, and a word makes text.
    return frozenset(
        (spelled(name), spelled(str(level)).removesuffix(".0"))
        for name, level in names.items()
        if name not in MODEL_LABELS and not pd.isna(level)
    )


def _card_facts(results: Results) -> dict[_CellKey, CardFacts]:
    if results.folder is None or (card := results.card) is None:
        return {}
    logged = {
        _key({"model": cell.model, "benchmark": cell.benchmark, **cell.configuration}): cell
        for cell in results.ranked
        if cell.file is None
    }
    found = {}
    for cell in card.cells:
        key = _key({"model": cell.model, "benchmark": cell.benchmark, **cell.config}, on_card=True)
        model = _common(dict(model) for model in card.models if model.name == cell.model)
        facts = CardFacts(
            model_id=model.get("id"),
            revision=model.get("revision"),
            ran_locally=cell.kind != "imported",
            harness=str(cell.config["harness"]) if cell.config.get("harness") else None,
            packages=_common(x.packages for x in card.machines if x.id in cell.machines),
            date=cell.date,
            settings=cell.settings,
            template=next((x.text for x in card.templates if x.id == cell.template), None),
        )
        if key not in logged or (log := logged[key].log) is None:
            found[key] = _with_our_items(facts, card, cell)
            continue
        figure = logged[key].figure
        found[key] = replace(
            facts,
            model_id=public(log.model),
            revision=log.revision and public(log.revision),
            harness=log.harness,
            metric=None if log.own else figure.metric,
            is_accuracy=log.own.aggregate == "mean" if log.own else figure.is_accuracy,
            data={"task": log.task, "items": figure.items, "limited": log.limited or None},
            figures={"logged_score": figure.score, "partial": log.partial, "notes": figure.notes},
        )
    return found


def _with_our_items(facts: CardFacts, card: Card, cell: CardCell) -> CardFacts:
    named = (cell.benchmark, cell.config.get("source"))
    benchmark = _common(dict(x) for x in card.benchmarks if (x.name, x.source) == named)
    files = benchmark["data"].files if benchmark.get("data") else []
    facts = replace(facts, urls=tuple(file.url for file in files))
    if cell.kind == "stock":  # It has a parser of its own, and may lack some of the items.
        return facts
    data = {name: benchmark.get(name) for name in ("items", "subset", "options")}
    figures = named_figures(cell.metrics, cell.config)
    return replace(
        facts,
        is_accuracy=cell.aggregate == "mean",
        data=data | {"sha256": {file.path: file.sha256 for file in files}},
        figures={"parser_version": benchmark.get("parser_version"), **figures},
    )


def _common(mappings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """What all of them agree on."""
    first, *others = list(mappings) or [{}]
    return {
        name: value for name, value in first.items() if all(x.get(name) == value for x in others)
    }
