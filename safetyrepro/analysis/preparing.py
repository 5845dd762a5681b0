"""From a table's rows to each benchmark's grid, as the options ask."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import get_args

import numpy as np

from safetyrepro.analysis.cells import ScoredCell, cells_by_benchmark, check_grid, design_effect
from safetyrepro.analysis.contest import Contest
from safetyrepro.analysis.figures import Scale
from safetyrepro.analysis.grid import Grid, shared_grid
from safetyrepro.analysis.harnesses import without_partial_repeats, without_stock
from safetyrepro.analysis.options import BenchmarkFacts, Options
from safetyrepro.analysis.rankings import Variants
from safetyrepro.analysis.scales import find_scales
from safetyrepro.errors import InputError, located
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.tables.audits import audit_plans
from safetyrepro.tables.columns import AUDIT_RUNG
from safetyrepro.tables.configuration import Configuration, Level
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
from safetyrepro.text import count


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
            notes.append(_unknown_direction(name, len(cells)))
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


def _unknown_direction(benchmark: str, benchmarks: int) -> Issue:
    on = f"-on {shlex.quote(benchmark)}" if benchmarks > 1 else ""
    message = (
        f"Nothing says which way is better. Add --higher-is-better{on} or --lower-is-better{on}. "
        "For a score that is best at one value, as a rate of stereotyping is at 0.5, give that "
        "value in a column best_at."
    )
    return Issue("unknown_direction", "warning", benchmark, message)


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
    grid = shared_grid(
        without_partial_repeats(cells),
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
    """Refuses scores that may be numbers of items: 38 beside an n of 50 may be 38% or 76%."""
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
