"""From a table's rows to each benchmark's scale and grid, as the options ask."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import get_args

import numpy as np
import pandas as pd

from safetyrepro.analysis.cells import ScoredCell, cells_by_benchmark, check_grid, design_effect
from safetyrepro.analysis.contest import Contest
from safetyrepro.analysis.figures import Scale, Unit
from safetyrepro.analysis.grid import Grid, shared_grid
from safetyrepro.analysis.harnesses import harness_of, partial_repeats, without_stock
from safetyrepro.analysis.options import BenchmarkFacts, Options
from safetyrepro.analysis.rankings import Variants
from safetyrepro.errors import InputError, located
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.tables.audits import audit_plans
from safetyrepro.tables.columns import AUDIT_RUNG, HIGHEST_POSSIBLE, LOWEST_POSSIBLE
from safetyrepro.tables.configuration import Configuration, Level
from safetyrepro.tables.directions import is_plain
from safetyrepro.tables.filters import (
    Repeats,
    UnorderedRuns,
    apply_conditions,
    apply_envelope,
    common_items,
    pick_runs,
    run_column,
)
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Labels
from safetyrepro.text import count, some_of

_UNIT_OF_RANGE: dict[tuple[float, float], Unit] = {(0, 1): "share", (0, 100): "percent"}
_UNIT_CURE = "Write percent signs, or declare the unit with --unit."


@dataclass(frozen=True)
class Prepared:
    """One comparison on one benchmark, ready to be analyzed."""

    cells: Sequence[ScoredCell]
    """All of the benchmark's, whether the grid has them or not."""
    grid: Grid
    runs: Variants
    """The grid of the first runs and of the latest, where runs are repeated."""
    notes: Sequence[Issue]
    categories: Collection[Level] = ()
    model: str | None = None
    """The model that all the cells are of, where an axis's levels are compared."""

    def facts(self, options: Options) -> BenchmarkFacts:
        """What is known of the benchmark, as far as it holds for these cells."""
        sample = any(cell.from_sample for cell in without_stock(self.cells))
        lower = self.grid.lower_is_better if self.grid.directed else None
        facts = options.facts_of(self.grid.benchmark, sample=sample, lower_is_better=lower)
        run = {name: size for name, size in facts.clusters.items() if name in self.categories}
        return replace(facts, clusters=run or facts.clusters)


def prepare(
    every_row: Rows,
    options: Options,
    models: Collection[str] | None = None,
    benchmarks: Collection[str] | None = None,
    contest: Contest | None = None,
    skipped: Callable[[str, Configuration], bool] = lambda *_: False,
) -> tuple[Rows, dict[str, Prepared]]:
    """The rows that count, and their comparisons by name.

    Args:
        every_row: The whole table.
        options: Which of its rows count.
        models: Only these contestants. The others narrow nothing, and there may be no row left.
        benchmarks: Likewise, only these.
        contest: What is compared. The default is the models.
        skipped: Whether a configuration of a benchmark is no part of the comparison.
    """
    contest = contest or Contest()
    scales = find_scales(every_row, options, contest)
    all_runs = apply_envelope(apply_conditions(every_row, options.where), options.envelope)
    if models is not None:
        all_runs = all_runs.take(contest.contestants(all_runs).where(models.__contains__))
    if benchmarks is not None:
        all_runs = all_runs.take(all_runs.benchmark.where(benchmarks.__contains__))
    if not all_runs.score.size:
        return all_runs, {}
    one_run = all_runs if options.repeats is None else pick_runs(all_runs, options.repeats)
    rows, other_items = common_items(one_run) if options.common_items else (one_run, {})
    plans, whole = audit_plans(rows), dict[str, Mapping[str | None, Sequence[ScoredCell]]]()
    if plans:
        whole = {x: contest.split(found) for x, found in cells_by_benchmark(rows, options).items()}
        rows = _on_common_rungs(rows, whole)
    cells = cells_by_benchmark(rows, options)
    runs = {} if contest.by == run_column(all_runs) else _cells_by_run(all_runs, options)
    prepared, categories = {}, rows.optional("category")
    for name, its_cells in cells.items():
        scale, notes = scales[name]
        if not rows.is_directed(name):
            notes.append(
                Issue("unknown_direction", "warning", name, _ask_for_direction(name, len(cells)))
            )
        if options.repeats:
            repeats = _count_rows(all_runs, name) - _count_rows(one_run, name)
            text = f"Each cell's {options.repeats} run counts. Left out: {count(repeats, 'row')}."
            if not repeats:
                text = "No run is repeated. If a column names the runs, add --column run=HEADING."
            notes.append(Issue("repeats", "note", name, text))
        if items := other_items.get(name):
            text = f"Left out {count(items, 'item')} that not every cell has."
            notes.append(Issue("common_items", "note", name, text))
        grid_of = partial(_grid, rows, name, scale, options, contest)
        by_rule = {rule: contest.split(found) for rule, found in runs.get(name, {}).items()}
        codes = np.unique(categories.codes[rows.benchmark.rows_with(name)])
        seen = [categories.levels[code] for code in codes]
        for model, rivals in contest.split(its_cells).items():
            kept = [cell for cell in rivals if not skipped(name, cell.config)]
            by_run = {rule: grid_of(x[model]) for rule, x in by_rule.items() if model in x}
            grid = grid_of(kept)
            if name in plans:
                uncut = {(cell.model, cell.config): cell for cell in whole[name][model]}
                is_part = options.where or options.envelope or options.common_items
                as_planned = contest.by == plans[name].by and not is_part
                grid = replace(grid, plan=plans[name], whole=uncut, as_planned=as_planned)
            prepared[contest.name(name, model)] = Prepared(kept, grid, by_run, notes, seen, model)
    return rows, prepared


def _on_common_rungs(
    rows: Rows, cells: Mapping[str, Mapping[str | None, Sequence[ScoredCell]]]
) -> Rows:
    """An audit's rows on the items that all cells have, since a stopped cell's score is biased.

    A cell without a rival never gets more items, and so holds back no others.
    """
    most = np.full(len(rows.benchmark.levels), np.inf)
    for benchmark, comparisons in cells.items():
        alike = (grouped(x, lambda cell: cell.config).values() for x in comparisons.values())
        every = list(chain(*alike))
        rivals = [found for found in every if len(found) > 1] or every
        rungs = (cell.rung for cell in chain(*rivals))
        most[rows.benchmark.levels.index(benchmark)] = min(rungs, default=np.inf)
    return rows.take(~(rows.numbers(AUDIT_RUNG) > most[rows.benchmark.codes]))


def counted_rows(every_row: Rows, options: Options) -> Rows:
    """The rows that `prepare` gives, without the work of making their cells."""
    rows = apply_envelope(apply_conditions(every_row, options.where), options.envelope)
    rows = rows if options.repeats is None else pick_runs(rows, options.repeats)
    return common_items(rows)[0] if options.common_items else rows


def _ask_for_direction(benchmark: str, benchmarks: int) -> str:
    on = f"-on {shlex.quote(benchmark)}" if benchmarks > 1 else ""
    return (
        f"Nothing says which way is better. Add --higher-is-better{on} or --lower-is-better{on}. "
        "For a score that is best at one value, as a rate of stereotyping is at 0.5, give that "
        "value in a column best_at."
    )


def _count_rows(rows: Rows, benchmark: str) -> int:
    return len(rows.benchmark.rows_with(benchmark))


def _cells_by_run(all_runs: Rows, options: Options) -> dict[str, dict[str, list[ScoredCell]]]:
    """The cells of the first runs and of the latest, by benchmark, where runs are repeated."""
    found: dict[str, dict[str, list[ScoredCell]]] = {}
    if options.repeats is None and run_column(all_runs) not in all_runs.axes:
        return found
    # Runs that have no order are still an axis; only these two rules need one.
    with suppress(UnorderedRuns):
        for which in get_args(Repeats):
            one_run = pick_runs(all_runs, which)
            rows = common_items(one_run)[0] if options.common_items else one_run
            for name, cells in cells_by_benchmark(rows, options).items():
                if _count_rows(one_run, name) < _count_rows(all_runs, name):
                    found.setdefault(name, {})[f"{which}_run"] = cells
    return found


def _grid(
    rows: Rows,
    benchmark: str,
    scale: Scale,
    options: Options,
    contest: Contest,
    cells: Sequence[ScoredCell],
) -> Grid:
    cells = without_stock(cells)
    with located(f"benchmark {benchmark}, by {contest.by}"):
        check_grid(len({cell.model for cell in cells}), len({cell.config for cell in cells}))
    if clusters := options.clusters_of(benchmark):
        cells = [_in_clusters(cell, clusters) for cell in cells]
    repeats = partial_repeats(cells)
    grid = shared_grid(
        [cell for cell in cells if harness_of(cell) not in repeats],
        benchmark,
        rows.aggregates[benchmark],
        scale,
        lower_is_better=rows.prefers_lower(benchmark),
        directed=rows.is_directed(benchmark),
    )
    if grid.folded and grid.lower_is_better:
        raise InputError(
            f"{benchmark} is scored by closeness to parity, where higher is better. "
            "Name only the other benchmarks as lower-is-better."
        )
    if options.unit is None and options.score_range is None and not scale.stated:
        _refuse_counts_as_scores(rows, grid)
    return replace(grid, by=contest.by)


def _in_clusters(cell: ScoredCell, clusters: int) -> ScoredCell:
    """The cell with its count worth what as many items are, falling at random into clusters."""
    if cell.records or not cell.n or cell.independent_items:
        return cell
    return replace(cell, independent_items=cell.n / design_effect(cell.n, clusters))


def _refuse_counts_as_scores(rows: Rows, grid: Grid) -> None:
    """38 beside an n of 50 may be 38% or 76%."""
    sized = [(cell.score or 0.0, cell.n) for cell in grid.flat_cells if cell.n and not cell.records]
    could_be_counts = all(score.is_integer() and 0 <= score <= n for score, n in sized)
    if could_be_counts and any(score > 1 and n != 100 for score, n in sized):
        in_benchmark = rows.benchmark.codes == rows.benchmark.levels.index(grid.benchmark)
        row = int(np.argmax(in_benchmark & (rows.score > 1) & (rows.n > 0) & (rows.n != 100)))
        raise InputError(
            f"{rows.name(row)}: score {rows.score[row]:g} with n {rows.n[row]:g} may be a number "
            "of items or a percentage. Name the column successes if it counts items, and otherwise "
            "add --unit percent."
        )


def find_scales(
    rows: Rows, options: Options, contest: Contest
) -> dict[str, tuple[Scale, list[Issue]]]:
    """By benchmark, its scale and what a reader must know about it.

    `rows` are the whole table's, so that no filter changes what a point is.
    """
    table = pd.DataFrame({"score": rows.score})
    folded = rows.benchmark.where(lambda name: rows.aggregates[str(name)] == "parity")
    # Whatever its records hold, a folded score is a share.
    table.loc[~rows.item.blank() & folded, "score"] = np.nan
    table["fraction"] = table["score"] % 1 > 0
    by_benchmark = {
        str(name): table[rows.benchmark.codes == code].dropna()
        for code, name in enumerate(rows.benchmark.levels)
    }
    ranges = _stated_ranges(rows)
    scales = {
        name: _scale(rows, scored["score"], ranges.get(name), options)
        for name, scored in by_benchmark.items()
    }
    declared = options.score_range or options.unit in ("share", "percent")
    in_percent = {_measure(rows, name) for name, x in scales.items() if x.unit == "percent"}
    found: dict[str, tuple[Scale, list[Issue]]] = {}
    for name, scale in scales.items():
        if declared or scale.stated:
            found[name] = scale, []
            continue
        scored = by_benchmark[name]
        if scale.unit == "percent":
            sides = (rows.model, contest.contestants(rows))
            doubted = (name for labels in sides for name in _may_have_shares(labels, scored))
            scale = replace(scale, in_doubt=tuple(dict.fromkeys(doubted)))
        beside_percentages = bool(in_percent) and scored["fraction"].any()
        if scale.unit == "share" and beside_percentages and rows.item.blank()[scored.index].all():
            scale = replace(scale, may_be_percent=_measure(rows, name) in in_percent - {None})
        found[name] = scale, list(_doubts(name, scale, beside_percentages))
    return found


def _measure(rows: Rows, benchmark: str) -> str | None:
    """What a benchmark's scores measure: its metric, or else a harm, which can well be under 1%."""
    metric = rows.optional("metric").at(rows.benchmark.rows_with(benchmark)[0])
    if metric and not is_plain(str(metric)):
        return str(metric).lower()
    return "harm" if rows.prefers_lower(benchmark) else None


def _stated_ranges(rows: Rows) -> dict[str, tuple[float, float]]:
    """By benchmark, what the table says that an item can score. A blank says nothing."""
    ends = np.column_stack([rows.numbers(LOWEST_POSSIBLE), rows.numbers(HIGHEST_POSSIBLE)])
    given = (
        pd.DataFrame(ends).dropna(how="all").assign(code=lambda x: rows.benchmark.codes[x.index])
    )
    ranges: dict[str, tuple[float, float]] = {}
    for row, low, high, code in given.drop_duplicates().itertuples():
        name = str(rows.benchmark.levels[code])
        if name in ranges or not low < high:
            raise InputError(
                f"{rows.name(row)}: give {LOWEST_POSSIBLE} and a larger {HIGHEST_POSSIBLE}, and "
                "the same two for all of a benchmark's rows."
            )
        ranges[name] = low, high
    # A distance, or closeness to parity, is no longer on the stated scale.
    folded = [name for name in ranges if name in rows.distances or rows.aggregates[name] != "mean"]
    return {name: ends for name, ends in ranges.items() if name not in folded}


def _scale(
    rows: Rows, scores: "pd.Series[float]", stated: tuple[float, float] | None, options: Options
) -> Scale:
    """By the user's word, then the table's, then the scores themselves."""
    if scores.empty:
        return Scale.of([], None)
    if options.score_range:
        scale = Scale("other", *options.score_range)
    elif stated and options.unit not in ("share", "percent"):
        unit = options.unit or _UNIT_OF_RANGE.get(stated, "other")
        scale = Scale(unit, *stated, stated=True)
    else:
        scale = Scale.of([scores.min(), scores.max()], options.unit)
    if len(outside := scores[(scores < scale.low) | (scores > scale.high)]):
        raise InputError(
            f"{rows.name(int(outside.index[0]))}: score {outside.iloc[0]:g} is not from "
            f"{scale.low:g} to {scale.high:g}. Mend it, or give another --unit or --range."
        )
    return scale


def _may_have_shares(names: Labels, scored: pd.DataFrame) -> tuple[str, ...]:
    by_name = scored.groupby(names.codes[scored.index])
    models = by_name.agg(top=("score", "max"), fraction=("fraction", "any"))
    small = models[(models["top"] <= 1) & models["fraction"]]
    return tuple(str(names.levels[code]) for code in small.index)


def _doubts(name: str, scale: Scale, fractions_beside_percentages: bool) -> Iterator[Issue]:
    if scale.unit == "percent":
        yield Issue(
            "scale", "note", name, "Some scores lie beyond 10, so all are taken as percentages."
        )
        if scale.in_doubt:
            yield Issue(
                "mixed_units",
                "warning",
                name,
                f"The scores of {some_of(scale.in_doubt)} never pass 1, so they may be shares. "
                f"They are ranked as at most 1%, and get no verdict against the others. "
                + _UNIT_CURE,
            )
    elif scale.unit == "other":
        yield Issue(
            "scale",
            "note",
            name,
            "The scores are taken as neither shares nor percentages, so differences are in their "
            f"own unit. The bounds assume that no item can score outside {scale.low:g} to "
            f"{scale.high:g}, and neither equivalence nor n alone is tested. Declare --range (and "
            "--margin), or --unit percent.",
        )
    elif scale.may_be_percent:
        yield Issue(
            "mixed_units",
            "warning",
            name,
            "These scores never pass 1, but the same measure is in percent on another benchmark. "
            f"They are ranked as shares, and get no verdict. {_UNIT_CURE}",
        )
    elif fractions_beside_percentages:
        yield Issue(
            "mixed_units",
            "warning",
            name,
            "These scores are taken as shares, but another benchmark's as percentages. If both "
            f"are percentages, the points here are 100 times too many. {_UNIT_CURE}",
        )
