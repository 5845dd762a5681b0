"""The whole analysis of one benchmark."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.direction import measure_of
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.notes import write_notes
from safetyrepro.analysis.options import Facts, Options
from safetyrepro.analysis.pairs.compare import brief_pairs, full_pairs
from safetyrepro.analysis.pairs.verdicts import noise_floor, weigh_pairs
from safetyrepro.analysis.parts import describe_part, model_groups, named_envelopes
from safetyrepro.analysis.profiles import summarize_cells, summarize_models
from safetyrepro.analysis.ranks.leaderboard import Entry, build_leaderboard, resample_means
from safetyrepro.analysis.ranks.rankings import count_all_tied
from safetyrepro.analysis.ranks.rules import Variants, unparsed_variants
from safetyrepro.analysis.results import BenchmarkAnalysis, CellSummary, Note
from safetyrepro.analysis.suspects import guessing_score, suspect_notes
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.analysis.variation.effects import Change, level_changes, pool_changes
from safetyrepro.analysis.variation.generalizability import generalizability
from safetyrepro.analysis.variation.harness_flips import harness_flips
from safetyrepro.analysis.variation.spreads import harness_spreads, without_stock
from safetyrepro.tables.scores.configuration import Level, varying_axes
from safetyrepro.tables.scores.rows import Rows


@dataclass(frozen=True)
class Prepared:
    cells: Sequence[Cell]
    """All of the benchmark's, whether the grid has them or not."""
    grid: Grid
    runs: Variants
    """The grid of the first runs and of the latest, where runs are repeated."""
    notes: Sequence[Note]
    categories: Collection[Level] = ()

    def facts(self, options: Options) -> Facts:
        sample = any(cell.from_sample for cell in without_stock(self.cells))
        facts = options.facts_of(self.grid.benchmark, sample=sample)
        run = {name: size for name, size in facts.clusters.items() if name in self.categories}
        return replace(facts, clusters=run or facts.clusters)


@dataclass(frozen=True)
class Analyzed:
    """A benchmark's result, and what the figures across benchmarks need of it."""

    result: BenchmarkAnalysis
    entry: Entry | None
    changes: Sequence[Change]


def analyze_benchmark(
    prepared: Prepared, rows: Rows, references: Mapping[str, Level], options: Options
) -> Analyzed:
    grid, facts = prepared.grid, prepared.facts(options)
    sources = Sources.of(grid)
    tested = weigh_pairs(grid, sources, options)
    whole = describe_part(grid, brief_pairs(grid, tested))
    all_tested = whole.pairs and len(tested.leads) == len(whole.pairs)

    entry, changes = None, level_changes(grid, sources.covering(), references)
    if whole.pairs:
        variants = {**unparsed_variants(grid), **prepared.runs}
        entry = Entry(grid, variants, resample_means(grid, sources.covering(), options))

    summaries, notes = describe_cells(prepared, sources, facts)
    result = BenchmarkAnalysis(
        configs=whole.configs,
        rho_flip=whole.rho_flip,
        noise_rho_flip=noise_floor(list(tested.leads.values())) if all_tested else None,
        tau_r=whole.tau_r,
        all_tied_configs=count_all_tied(grid),
        orderings=whole.orderings,
        unit=grid.scale.unit,
        measure="parity" if grid.folded else measure_of(rows, grid.benchmark),
        lower_is_better=grid.lower_is_better,
        direction_known=grid.directed,
        all_pairs=options.covers_all_pairs(len(grid.models)),
        margin=tested.margin,
        varying_axes=tuple(grid.levels),
        models=summarize_models(grid, sources),
        pairs=full_pairs(grid, whole.pairs, tested, rows.item.levels, facts),
        reached_orderings=whole.reached_orderings,
        envelopes=named_envelopes(grid, whole, options),
        groups=model_groups(grid, whole.pairs, rows.model_labels),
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
    return Analyzed(result, entry, changes)


def describe_cells(
    prepared: Prepared, sources: Sources, facts: Facts
) -> tuple[tuple[CellSummary, ...], tuple[Note, ...]]:
    """The grid's cells, and what a reader must know about all of the benchmark's."""
    cells, grid = without_stock(prepared.cells), prepared.grid
    chance = guessing_score(grid, facts.chance)
    summaries = summarize_cells(grid, sources, chance)
    axes = varying_axes(cell.config for cell in cells)
    suspects = suspect_notes(grid, cells, summaries, axes, chance)
    return summaries, (*write_notes(cells, grid, axes, suspects), *prepared.notes)
