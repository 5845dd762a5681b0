"""The whole analysis of a table."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.contest import find_contest, own_axes, places_of
from safetyrepro.analysis.diagnostics import diagnose, guessing_score
from safetyrepro.analysis.effects import LevelChange, level_changes, pool_changes, reference_levels
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.flips import FlipExplainer
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.harnesses import harness_flips, harness_spreads, without_stock
from safetyrepro.analysis.options import MODEL, BenchmarkFacts, Options, noun_of
from safetyrepro.analysis.preparing import Prepared, prepare
from safetyrepro.analysis.rankings import (
    LeaderboardEntry,
    build_leaderboard,
    count_all_tied,
    resample_means,
    unparsed_variants,
)
from safetyrepro.analysis.results import (
    Analysis,
    BenchmarkAnalysis,
    CellSummary,
    MeasureKind,
    Method,
    Overall,
    Pair,
)
from safetyrepro.analysis.summaries import (
    VerdictCache,
    model_groups,
    summarize_cells,
    summarize_models,
)
from safetyrepro.analysis.variance import eta_squared, generalizability, variance_shares
from safetyrepro.analysis.verdicts import PairTests, describe_pair, noise_floor
from safetyrepro.issues import Issue
from safetyrepro.tables.configuration import Level
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.rows import Rows
from safetyrepro.text import some_of


def analyze_table(table: pd.DataFrame, options: Options | None = None) -> Analysis:
    """How far the ranking of the models in `table` depends on the configuration.

    A row is one item's record if it has an `item`, and a whole cell otherwise. The columns that are
    settings are the axes, unless the options list them. `table` is left as it is, and the order of
    its columns changes nothing; nor does that of its rows, unless it orders repeated runs.
    The result has numbers and issues. `report.verdicts.with_summaries` adds its sentences.

    Raises:
        InputError: The table is empty, lacks a column, repeats a row or holds a bad value.
    """
    return Analyzer(table, options or Options()).analyze()


class Analyzer:
    """Reads a table once, and analyzes it in as many envelopes as are asked for."""

    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        self.every_row = read_directed(table, options.axes, options.stated_direction)
        options.check_benchmarks([str(name) for name in self.every_row.benchmark.levels])
        self.contest, self._options = find_contest(self.every_row, options), options
        # Two models' comparisons have grids of the same names.
        self._caches = defaultdict[str | None, VerdictCache](partial(VerdictCache, options))

    def analyze(self, envelope: str | None = None) -> Analysis:
        """What `analyze_table` gives, with `envelope` in place of that of the options."""
        options = replace(self._options, envelope=envelope or self._options.envelope)
        rows, prepared = prepare(self.every_row, options, contest=self.contest)
        references = reference_levels(rows, options.reference)
        references.pop(self.contest.by, None)
        # On a busy machine, threads make these many small products tens of times slower.
        with threadpool_limits(1, "blas"):
            analyzed = {
                name: _analyze_benchmark(
                    found, rows, references, options, self._caches[found.model]
                )
                for name, found in prepared.items()
            }
            overall, notes = None, list[Issue]()
            if not self.contest.several_models:
                overall, notes = _across_benchmarks(list(analyzed.values()), options)
        if self.contest.by == MODEL and not any(found.entry for found in analyzed.values()):
            notes += _other_contests(rows)
        present = {found.grid.benchmark for found in prepared.values()}
        if gone := [str(name) for name in rows.benchmark.levels if name not in present]:
            message = f"No row of {some_of(gone)} is among those chosen."
            notes.append(Issue("left_out", "warning", "", message))
        notes += [Issue("not_axes", "note", "", message) for message in rows.notes_on_axes()]
        results = {name: benchmark.result for name, benchmark in analyzed.items()}
        method = Method(
            by=self.contest.by,
            all_pairs=any(result.all_pairs for result in results.values() if result.pairs),
            resamples=int(options.resamples),
            seed=int(options.seed),
            envelope=options.envelope,
            where=tuple(options.where),
            repeats=options.repeats,
            common_items=bool(options.common_items),
            references=references,
        )
        return Analysis(tuple(rows.axes), method, results, overall, tuple(notes))


def _other_contests(rows: Rows) -> Iterator[Issue]:
    """What could be compared, where one model leaves no ranking."""
    places = list(places_of(rows))
    if len({place.model for place in places}) == 1 and (axes := own_axes(places)):
        choices = " or ".join(f"--by {shlex.quote(axis)}" for axis in axes)
        message = f"There is one model. To compare the levels of an axis, add {choices}."
        yield Issue("one_model", "note", "", message)


@dataclass(frozen=True)
class _Analyzed:
    """A benchmark's result, and what the figures across benchmarks need of it."""

    result: BenchmarkAnalysis
    entry: LeaderboardEntry | None
    changes: Sequence[LevelChange]


def _analyze_benchmark(
    prepared: Prepared,
    rows: Rows,
    references: Mapping[str, Level],
    options: Options,
    cache: VerdictCache,
) -> _Analyzed:
    grid, facts = prepared.grid, prepared.facts(options)
    sources = Sources.of(grid)
    tested, whole = cache.test(grid, sources)
    all_tested = whole.pairs and len(tested.leads) == len(whole.pairs)

    entry, changes = None, level_changes(grid, sources.covering(), references)
    if whole.pairs:
        variants = {**unparsed_variants(grid), **prepared.runs}
        entry = LeaderboardEntry(grid, variants, resample_means(grid, sources.covering(), options))

    summaries, notes = describe_cells(prepared, sources, facts)
    unfolded: MeasureKind = "distance" if grid.benchmark in rows.distances else "score"
    result = BenchmarkAnalysis(
        benchmark=grid.benchmark,
        model=prepared.model,
        by=grid.by,
        configs=whole.configs,
        rho_flip=whole.rho_flip,
        noise_rho_flip=noise_floor(list(tested.leads.values())) if all_tested else None,
        tau_r=whole.tau_r,
        all_tied_configs=count_all_tied(grid),
        orderings=whole.orderings,
        unit=grid.scale.unit,
        measure="parity" if grid.folded else unfolded,
        lower_is_better=grid.lower_is_better,
        direction_known=grid.directed,
        all_pairs=len(grid.models) > 2 if grid.plan else options.covers_all_pairs(len(grid.models)),
        margin=tested.margin,
        varying_axes=tuple(grid.levels),
        models=summarize_models(grid, sources),
        unranked=tuple(sorted({x.model for x in without_stock(prepared.cells)} - {*grid.models})),
        pairs=_explained_pairs(grid, tested, rows.item.levels, facts),
        reached_orderings=whole.reached_orderings,
        envelopes=cache.named_envelopes(grid),
        groups=model_groups(grid, whole.pairs, rows.model_labels if grid.by == MODEL else {}),
        leaderboard=build_leaderboard([entry]) if entry else None,
        variance=whole.variance,
        generalizability=generalizability([grid], options),
        effects=pool_changes(changes, tested.margin),
        configurations=grid.configs,
        cells=summaries,
        left_out=grid.left_out,
        spreads=harness_spreads(prepared.cells, grid.scale),
        harness_flips=harness_flips(prepared.cells, grid, options),
        notes=notes,
    )
    return _Analyzed(result, entry, changes)


def describe_cells(
    prepared: Prepared, sources: Sources, facts: BenchmarkFacts
) -> tuple[tuple[CellSummary, ...], tuple[Issue, ...]]:
    """The grid's cells, and what a reader must know about all of the benchmark's."""
    cells, grid = without_stock(prepared.cells), prepared.grid
    chance = guessing_score(grid, facts.chance)
    summaries = summarize_cells(grid, sources, chance)
    return summaries, (*diagnose(cells, grid, summaries, chance), *prepared.notes)


def _explained_pairs(
    grid: Grid, tested: PairTests, item_names: Sequence[Level], facts: BenchmarkFacts
) -> tuple[Pair, ...]:
    explainer, pairs = FlipExplainer(grid, item_names), []
    for a, b in grid.pairs:
        pair = describe_pair(grid, (a, b), tested, facts)
        wins = tested.rulings[a, b].wins if pair.test else None
        witnesses = (pair.test and pair.test.witnesses) or pair.witnesses
        pairs.append(Pair(**vars(pair), why=explainer.explain(a, b, wins, witnesses)))
    return tuple(pairs)


def _across_benchmarks(
    analyzed: Sequence[_Analyzed], options: Options
) -> tuple[Overall | None, list[Issue]]:
    ranked = [(benchmark.entry, benchmark.changes) for benchmark in analyzed if benchmark.entry]
    if len(ranked) < 2:
        return None, []
    everywhere = set.intersection(*(set(entry.grid.models) for entry, _ in ranked))
    kinds = {(entry.grid.scale.unit, entry.grid.lower_is_better) for entry, _ in ranked}
    if not all(entry.grid.directed for entry, _ in ranked):
        text = "Not every benchmark has a known direction, so nothing is pooled."
        return None, [Issue("not_computed", "note", "", text)]
    if len(kinds) > 1 or len(everywhere) < 2:
        few = f"share fewer than two {noun_of(ranked[0][0].grid.by)}s"
        cause = "differ in unit or direction" if len(kinds) > 1 else few
        text = f"The benchmarks {cause}, so nothing is pooled."
        return None, [Issue("not_computed", "note", "", text)]

    notes = []
    if others := sorted({m for entry, _ in ranked for m in entry.grid.models} - everywhere):
        text = f"Not ranked across benchmarks, for want of one or more: {some_of(others)}."
        notes.append(Issue("left_out", "warning", "", text))
    entries = [entry.part(sorted(everywhere)) for entry, _ in ranked]
    grids = [entry.grid for entry in entries]
    # A folded score is not a mean of its observations.
    means = [grid for grid in grids if not grid.folded]
    observations, explained = (eta_squared(means) if means else None) or (None, None)
    margins = {grid.scale.margin(options.margin) for grid in grids}
    changes = [change for _, its_changes in ranked for change in its_changes]
    overall = Overall(
        benchmarks=tuple(grid.benchmark for grid in grids),
        observations=observations,
        eta_squared=explained,
        leaderboard=build_leaderboard(entries),
        variance=variance_shares(grids),
        generalizability=generalizability(grids, options),
        effects=pool_changes(changes, margins.pop() if len(margins) == 1 else None),
    )
    return overall, notes
