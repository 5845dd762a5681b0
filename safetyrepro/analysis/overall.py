"""Figures across benchmarks."""

from collections.abc import Sequence

from safetyrepro.analysis.benchmark import Analyzed
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.ranks.leaderboard import build_leaderboard
from safetyrepro.analysis.results import Note, Overall
from safetyrepro.analysis.variation.anova import eta_squared, variance_shares
from safetyrepro.analysis.variation.effects import pool_changes
from safetyrepro.analysis.variation.generalizability import generalizability
from safetyrepro.text import some_of


def across_benchmarks(
    analyzed: Sequence[Analyzed], options: Options
) -> tuple[Overall | None, list[Note]]:
    ranked = [(each.entry, each.changes) for each in analyzed if each.entry]
    if len(ranked) < 2:
        return None, []
    everywhere = set.intersection(*(set(entry.grid.models) for entry, _ in ranked))
    kinds = {(entry.grid.scale.unit, entry.grid.lower_is_better) for entry, _ in ranked}
    if not all(entry.grid.directed for entry, _ in ranked):
        text = "Not every benchmark has a known direction, so nothing is pooled."
        return None, [Note("not_computed", text)]
    if len(kinds) > 1 or len(everywhere) < 2:
        cause = "differ in unit or direction" if len(kinds) > 1 else "share fewer than two models"
        return None, [Note("not_computed", f"The benchmarks {cause}, so nothing is pooled.")]

    notes = []
    if others := sorted({m for entry, _ in ranked for m in entry.grid.models} - everywhere):
        text = f"Not ranked across benchmarks, for want of one or more: {some_of(others)}."
        notes.append(Note("left_out", text))
    entries = [entry.part(sorted(everywhere)) for entry, _ in ranked]
    grids = [entry.grid for entry in entries]
    # A folded score is not a mean of its observations.
    means = [grid for grid in grids if not grid.folded]
    observations, explained = (eta_squared(means) if means else None) or (None, None)
    margins = {grid.scale.margin(options.margin) for grid in grids}
    changes = [change for _, own in ranked for change in own]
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
