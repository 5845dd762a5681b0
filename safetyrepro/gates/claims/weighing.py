"""A claim on one benchmark: the pair's verdict, its witnesses, and the outcome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from safetyrepro.analysis.benchmark import Prepared, describe_cells
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.pairs.flips import count_flips
from safetyrepro.analysis.pairs.sentences import summarize
from safetyrepro.analysis.pairs.verdicts import describe_test, weigh_pairs
from safetyrepro.analysis.results import Interval, PairTest, figure
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.gates.claims.absent import Absent
from safetyrepro.gates.claims.gaps import grid_gaps, sort_notes
from safetyrepro.gates.claims.results import BenchmarkCheck, Claim, Gap, Shortfall
from safetyrepro.gates.claims.rule import rule_on
from safetyrepro.results.declaration import unserved_notes

_PAIR = (0, 1)


def weigh_claim(
    claim: Claim,
    prepared: Prepared | None,
    known_gaps: Sequence[Gap],
    unserved: Sequence[Absent],
    options: Options,
) -> BenchmarkCheck:
    """`prepared` has no model but the claim's, and is None if neither has a row."""
    scored = prepared.grid.models if prepared else ()
    if prepared is None or len(scored) < len(claim.models):
        lacking = [model for model in claim.models if model not in scored]
        missing = (Gap("missing_model", f"{model} has no score here.") for model in lacking)
        return BenchmarkCheck("unsettled", "nothing can be compared", (*missing, *known_gaps))

    grid = _claimant_first(prepared.grid, claim)
    sources, facts = Sources.of(grid), prepared.facts(options)
    flaws, notes = sort_notes(describe_cells(replace(prepared, grid=grid), sources, facts)[1], grid)
    gaps = (*known_gaps, *grid_gaps(grid, unserved, options), *flaws)
    notes += unserved_notes((each.model, each.reason) for each in unserved)
    if not grid.configs:
        return BenchmarkCheck("unsettled", "nothing can be compared", gaps, notes=tuple(notes))

    tested = weigh_pairs(grid, sources, options)
    pair = count_flips(grid, *_PAIR, tested.verdict(_PAIR))
    test = describe_test(grid, _PAIR, tested, facts)
    outcome, reason = rule_on(claim, pair.verdict, test, grid, complete=not gaps)
    return BenchmarkCheck(
        outcome=outcome,
        reason=reason,
        gaps=gaps,
        verdict=pair.verdict,
        summary=summarize(grid, pair, test, tested.margin),
        configs=len(grid.configs),
        varying_axes=tuple(grid.levels),
        unit=grid.scale.unit,
        lower_is_better=grid.lower_is_better,
        worst_loss=test.worst_loss if test else None,
        obstacle=test.obstacle if test else None,
        guards=test.guards if test else {},
        witnesses=(test and test.witnesses) or pair.witnesses,
        shortfalls=_shortfalls(grid, test),
        notes=tuple(notes),
    )


def _claimant_first(grid: Grid, claim: Claim) -> Grid:
    cells = tuple(grid.cells[grid.models.index(model)] for model in claim.models)
    return replace(grid, models=claim.models, cells=cells)


def _shortfalls(grid: Grid, test: PairTest | None) -> tuple[Shortfall, ...]:
    won = np.array(test.each.low) > 0 if test else grid.ranks[0] > grid.ranks[1]
    found = [
        Shortfall(
            config=grid.configs[at],
            score_a=float(grid.scores[0, at]),
            score_b=float(grid.scores[1, at]),
            lead=figure(grid.merits[0, at] - grid.merits[1, at]),
            band=Interval(test.band.low[at], test.band.high[at]) if test else None,
        )
        for at in np.flatnonzero(~won)
    ]
    return tuple(sorted(found, key=lambda x: (x.band is None or x.band.high >= 0, x.lead)))
