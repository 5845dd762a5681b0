"""What a level of an axis, the scoring path or a seed does to the scores, all else equal."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from safetyrepro.analysis.contrasts import ERROR_RATE, TAIL, Evidence
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval, figure
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import Effect, ScoringGap, SeedVariation
from safetyrepro.errors import located, unknown_name
from safetyrepro.grouping import grouped
from safetyrepro.spec.configuration import default_of
from safetyrepro.tables.columns import column_name
from safetyrepro.tables.configuration import Level, level_order
from safetyrepro.tables.filters import known_level, matching, stands_for
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Floats, Indices

SEED_AXIS = "seed"


@dataclass(frozen=True)
class LevelChange:
    """An effect on one benchmark, in a form in which benchmarks can be pooled."""

    axis: str
    level: Level
    reference: Level
    comparisons: int
    items: float | None
    difference: float
    widths: Floats | None = None
    """Down and up to the two-sided bounds, then to the one-sided ones."""


def reference_levels(rows: Rows, chosen: Mapping[str, object]) -> dict[str, Level]:
    """For each axis that varies: the chosen level, or else its default, or else the first."""
    levels = {
        axis: [labels.levels[code] for code in np.flatnonzero(np.bincount(labels.codes))]
        for axis, labels in rows.axes.items()
    }
    references = {axis: _usual_level(axis, used) for axis, used in levels.items() if len(used) > 1}
    with located("reference"):
        for heading, level in chosen.items():
            if (axis := column_name(heading)) not in levels:
                raise unknown_name("axis", axis, levels)
            references[axis] = known_level(axis, level, levels[axis])
    return references


def level_changes(
    grid: Grid, evidence: Evidence | None, references: Mapping[str, Level]
) -> list[LevelChange]:
    """Each level's effect on one benchmark, pooled over the models and the other axes.

    Cells are weighted by their items where all those are known.
    """
    counted = all(cell.n for cell in grid.flat_cells)
    sizes = np.array([cell.n if counted else 1 for cell in grid.flat_cells], dtype=np.float64)
    found, entries = [], []
    for axis, levels in grid.levels.items():
        reference = next(iter(_like(axis, references[axis], levels)), references[axis])
        for level, columns in _matched(grid, axis, reference).items():
            cells, against = (grid.cell_numbers[:, side].ravel() for side in columns)
            items = (sizes[cells] + sizes[against]) / 2
            entries.append(_weights(grid, cells, against, items / items.sum()))
            (difference,) = entries[-1] @ grid.scores.ravel()
            total = float(items.sum()) if counted else None
            found.append(LevelChange(axis, levels[level], reference, len(cells), total, difference))
    if not found or evidence is None:
        return found
    contrasts = evidence.contrasts(sparse.csr_array(sparse.vstack(entries)))
    bounds = np.vstack([*contrasts.interval(TAIL), *contrasts.interval(ERROR_RATE)])
    widths = np.abs(bounds - contrasts.estimate).T
    return [replace(change, widths=bounds) for change, bounds in zip(found, widths, strict=True)]


def pool_changes(changes: Iterable[LevelChange], margin: float | None) -> tuple[Effect, ...]:
    """One effect for each level. Benchmarks share no items, so their errors are independent."""
    by_level = grouped(changes, lambda change: (change.axis, change.level))
    effects = (_pool(alike, margin) for alike in by_level.values())
    return tuple(sorted(effects, key=lambda effect: (effect.axis, level_order(effect.level))))


def scoring_gap(grid: Grid, sources: Sources, model: int) -> ScoringGap | None:
    """A model's free-form score less its logprob score.

    Only greedy free-form cells have a logprob cell that differs in nothing else.
    """
    paths = grid.levels.get("scoring", ())
    freeform, logprob = matching("freeform", paths), matching("logprob", paths)
    if not (freeform and logprob):
        return None
    columns = _matched(grid, "scoring", logprob[0]).get(paths.index(freeform[0]))
    if columns is None:
        return None
    gaps = grid.scores[model, columns[0]] - grid.scores[model, columns[1]]
    interval = None
    if evidence := sources.covering([model]):
        cells, against = grid.cell_numbers[model, columns]
        weights = _weights(grid, cells, against, np.full(len(cells), 1 / len(cells)))
        low, high = evidence.contrasts(weights).interval(TAIL)
        interval = Interval.of(low[0], high[0])
    widest = np.argmax(np.round(np.abs(gaps), DIGITS))
    return ScoringGap(
        comparisons=len(gaps),
        mean=figure(gaps.mean()),
        interval=interval,
        widest=figure(gaps[widest]),
        widest_at=grid.configs[columns[0, widest]].without("scoring"),
    )


def seed_variation(grid: Grid, model: int) -> SeedVariation | None:
    """Variation between seeds apart from that between configurations, by a random-effects ANOVA.

    None unless some configuration ran with several seeds.
    """
    if SEED_AXIS not in grid.levels:
        return None
    scores, groups = grid.scores[model], grid.alike_but_for[SEED_AXIS]
    sizes = np.bincount(groups)
    if sizes.max() < 2:
        return None
    means = np.bincount(groups, scores) / sizes
    within = ((scores - means[groups]) ** 2).sum() / (len(scores) - len(sizes))
    if len(sizes) == 1:
        return SeedVariation(figure(math.sqrt(within)), None)
    between = (sizes * (means - scores.mean()) ** 2).sum() / (len(sizes) - 1)
    seeds = (len(scores) - (sizes**2).sum() / len(scores)) / (len(sizes) - 1)
    noise, levels = within, len(grid.levels[SEED_AXIS])
    if (sizes == levels).all():
        # What a seed adds to all configurations alike does not set them apart.
        codes = grid.codes_of(SEED_AXIS)
        left = scores - means[groups]
        left -= (np.bincount(codes, left) / len(sizes))[codes]
        noise = (left**2).sum() / ((len(sizes) - 1) * (levels - 1))
    apart = math.sqrt(max(0, between - noise) / seeds)
    return SeedVariation(figure(math.sqrt(within)), figure(apart))


def _usual_level(axis: str, levels: Sequence[Level]) -> Level:
    usual = default_of(axis)
    return levels[0] if usual is None else (_like(axis, usual, levels) or levels)[0]


def _like(axis: str, wanted: Level, levels: Sequence[Level]) -> list[Level]:
    """That level, or else one in its place, as a harness task has `own` for `minimal`."""
    alike = (level for level in levels if stands_for(axis, level) == stands_for(axis, wanted))
    return matching(wanted, levels) or list(alike)


def _matched(grid: Grid, axis: str, reference: Level) -> dict[int, Indices]:
    """By level's code: configurations at that level, above those that differ in the reference."""
    if reference not in grid.levels[axis]:
        return {}
    codes, groups = grid.codes_of(axis), grid.alike_but_for[axis]
    at_reference = codes == grid.levels[axis].index(reference)
    partner = np.full(groups.max() + 1, -1)
    partner[groups[at_reference]] = np.flatnonzero(at_reference)
    usable = np.flatnonzero(~at_reference & (partner[groups] >= 0))
    return {
        int(code): np.stack([at_level, partner[groups[at_level]]])
        for code in np.unique(codes[usable])
        for at_level in [usable[codes[usable] == code]]
    }


def _weights(grid: Grid, cells: Indices, against: Indices, shares: Floats) -> sparse.csr_array:
    layout = (np.hstack([shares, -shares]), np.hstack([cells, against]), [0, 2 * len(cells)])
    return sparse.csr_array(layout, shape=(1, grid.scores.size))


def _pool(changes: Sequence[LevelChange], margin: float | None) -> Effect:
    counted = all(change.items for change in changes)
    shares = np.array(
        [change.items if counted else change.comparisons for change in changes], np.float64
    )
    shares /= shares.sum()
    difference = math.fsum(shares * [change.difference for change in changes])
    interval, equivalent = None, None
    widths = [change.widths for change in changes if change.widths is not None]
    if len(widths) == len(changes):
        down, up, below, above = np.linalg.norm(shares[:, None] * np.array(widths), axis=0)
        interval = Interval.of(difference - down, difference + up)
        if margin is not None:
            equivalent = bool(max(below - difference, difference + above) < margin)
    first, comparisons = changes[0], sum(change.comparisons for change in changes)
    return Effect(
        first.axis,
        first.level,
        first.reference,
        comparisons,
        figure(difference),
        interval,
        equivalent,
    )
