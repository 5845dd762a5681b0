"""Tests every pair of a grid's models, and describes what each test found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import MODELS_TESTED_BY_PAIR, Facts, Options
from safetyrepro.analysis.pairs.flips import find_witnesses
from safetyrepro.analysis.pairs.rulings import Ruling, apply_further_tests, needs_further_tests
from safetyrepro.analysis.pairs.sample_size import items_needed
from safetyrepro.analysis.results import Bounds, Noise, PairTest, Verdict, figure, figures
from safetyrepro.analysis.uncertainty.evidence import ERROR_RATE
from safetyrepro.analysis.uncertainty.leads import Leads, measure_leads
from safetyrepro.analysis.uncertainty.sources import Sources


@dataclass(frozen=True)
class Tested:
    """Each is by the positions of a pair's two models. An untestable pair is in neither."""

    leads: dict[tuple[int, int], Leads]
    rulings: dict[tuple[int, int], Ruling]
    margin: float | None

    def verdict(self, pair: tuple[int, int]) -> Verdict:
        return self.rulings[pair].verdict if pair in self.rulings else "not_testable"


def weigh_pairs(grid: Grid, sources: Sources, options: Options) -> Tested:
    pairs, margin = grid.pairs, grid.scale.margin(options.margin)
    best = {pair: sources.covering(pair) for pair in pairs}
    testable = sum(evidence is not None for evidence in best.values())
    family = testable if options.covers_all_pairs(len(grid.models)) else 1
    leads: dict[tuple[int, int], Leads] = {}
    for evidence in sources.kinds:
        if own := [pair for pair in pairs if best[pair] is evidence]:
            leads |= zip(own, measure_leads(grid, evidence, own, options, family), strict=True)
    rulings = {pair: Ruling.of(each, grid, margin) for pair, each in leads.items()}
    if needs_further_tests(grid):
        for (a, b), ruling in rulings.items():
            two = grid.part(models=[grid.models[a], grid.models[b]])
            apply_further_tests(ruling, two, leads[a, b], margin)
    return Tested(leads, rulings, margin)


def describe_test(
    grid: Grid, pair: tuple[int, int], tested: Tested, facts: Facts
) -> PairTest | None:
    if pair not in tested.leads:
        return None
    leads, ruling = tested.leads[pair], tested.rulings[pair]
    side, _, claim = ruling.verdict.partition("_")
    least = figure(ruling.lowest if side == "a" else -ruling.highest)
    # More items would not take an obstacle away.
    open_to_more = ruling.verdict == "undecided" and ruling.obstacle is None
    return PairTest(
        basis=leads.basis,
        items=leads.items,
        clusters=leads.clusters,
        mean_lead=leads.mean,
        each=Bounds(figures(leads.each.low), figures(leads.each.high)),
        band=Bounds(figures(leads.band.low), figures(leads.band.high)),
        a_wins=int(ruling.wins[0].sum()),
        b_wins=int(ruling.wins[1].sum()),
        witnesses=find_witnesses(grid, *pair, *ruling.wins),
        least_lead=least if claim in ("safer", "higher") else None,
        worst_loss=figure(-least) if claim in ("ahead", "higher_on_average") else None,
        within_margin="equivalent" in ruling.claims,
        answered_lead=ruling.answered_lead,
        guards=ruling.guards,
        obstacle=ruling.obstacle,
        needed=items_needed(leads, tested.margin, facts) if open_to_more else None,
        noise_rho_flip=noise_floor([leads]),
    )


def noise_floor(pairs: Sequence[Leads]) -> Noise:
    """For the largest ρ_flip among `pairs`."""
    flips = reduce(np.maximum, (each.noise_flips for each in pairs)) / len(pairs[0].estimate)
    return Noise(figure(flips.mean()), figure(np.quantile(flips, 1 - ERROR_RATE, method="higher")))


def coverage(all_pairs: Sequence[bool]) -> str:
    """`all_pairs` says, for each benchmark that has a pair, whether its pairs share the 5%."""
    family = "all pairs of models at once" if any(all_pairs) else "one pair of models"
    sentence = f"The 95% covers {family} on one benchmark, in all configurations at once."
    if any(all_pairs) and not all(all_pairs):
        sentence += f" With {MODELS_TESTED_BY_PAIR} models or fewer, it covers one pair."
    return sentence
