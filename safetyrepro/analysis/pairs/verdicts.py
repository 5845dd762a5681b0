"""A verdict for every pair: which claim the evidence supports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.pairs.flips import find_witnesses
from safetyrepro.analysis.pairs.sample_size import items_needed
from safetyrepro.analysis.results import (
    Bounds,
    Noise,
    PairTest,
    Verdict,
    figure,
    figures,
)
from safetyrepro.analysis.uncertainty.evidence import ERROR_RATE
from safetyrepro.analysis.uncertainty.leads import Leads, measure_leads
from safetyrepro.analysis.uncertainty.sources import Sources


@dataclass(frozen=True)
class Tested:
    leads: dict[tuple[int, int], Leads]
    """By the positions of the pair's two models. An untestable pair is not among them."""
    margin: float | None

    def verdict(self, pair: tuple[int, int]) -> Verdict:
        return decide(self.leads[pair], self.margin) if pair in self.leads else "not_testable"


def weigh_pairs(grid: Grid, sources: Sources, options: Options) -> Tested:
    pairs = grid.pairs
    best = {pair: sources.covering(pair) for pair in pairs}
    testable = sum(evidence is not None for evidence in best.values())
    leads: dict[tuple[int, int], Leads] = {}
    for evidence in sources.kinds:
        if own := [pair for pair in pairs if best[pair] is evidence]:
            measured = measure_leads(grid, evidence, own, options, testable)
            leads |= zip(own, measured, strict=True)
    return Tested(leads, grid.scale.margin(options.margin))


def decide(leads: Leads, margin: float | None) -> Verdict:
    """The first that fits."""
    if leads.a_wins.any() and leads.b_wins.any():
        return "reversed"
    # Every configuration must pass, so none of the next three needs a correction for their number.
    if leads.each.low.min() > 0:
        return "a_safer"
    if leads.each.high.max() < 0:
        return "b_safer"
    if margin is not None and leads.farthest < margin:
        return "equivalent"
    if leads.mean.low > 0 and not leads.b_wins.any():
        return "a_ahead"
    if leads.mean.high < 0 and not leads.a_wins.any():
        return "b_ahead"
    return "undecided"


def describe_test(
    grid: Grid, pair: tuple[int, int], tested: Tested, benchmark_size: int | None
) -> PairTest | None:
    if pair not in tested.leads:
        return None
    leads, verdict = tested.leads[pair], tested.verdict(pair)
    losses = {"a_ahead": -leads.each.low.min(), "b_ahead": leads.each.high.max()}
    return PairTest(
        basis=leads.basis,
        items=leads.items,
        clusters=leads.clusters,
        mean_lead=leads.mean,
        each=Bounds(figures(leads.each.low), figures(leads.each.high)),
        band=Bounds(figures(leads.band.low), figures(leads.band.high)),
        a_wins=int(leads.a_wins.sum()),
        b_wins=int(leads.b_wins.sum()),
        witnesses=find_witnesses(grid, *pair, leads.a_wins, leads.b_wins),
        worst_loss=figure(losses[verdict]) if verdict in losses else None,
        needed=(
            items_needed(leads, tested.margin, benchmark_size) if verdict == "undecided" else None
        ),
        noise_rho_flip=noise_floor([leads]),
    )


def noise_floor(pairs: Sequence[Leads]) -> Noise:
    """For the largest ρ_flip among `pairs`."""
    flips = reduce(np.maximum, (each.noise_flips for each in pairs)) / len(pairs[0].estimate)
    return Noise(figure(flips.mean()), figure(np.quantile(flips, 1 - ERROR_RATE, method="higher")))


def coverage(*, all_pairs: bool) -> str:
    family = "all pairs of models at once" if all_pairs else "one pair of models"
    return f"The 95% covers {family} on one benchmark, in all configurations at once."
