"""Each pair's verdict: the strongest claim that holds on every part of the evidence.

The scores as counted come first. A claim must then hold on the items that both models answered,
on real replies where the items are requests, against each guard measure, and on any further
configurations that the two have in common.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import comb

import numpy as np

from safetyrepro.analysis.contrasts import ERROR_RATE
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import figure, figures
from safetyrepro.analysis.flips import count_flips, find_witnesses
from safetyrepro.analysis.grid import Grid, wider_grids
from safetyrepro.analysis.labels import LabelledEvidence, has_samples, measured_error
from safetyrepro.analysis.leads import Leads, measure_leads
from safetyrepro.analysis.options import BenchmarkFacts, Options
from safetyrepro.analysis.results import (
    AuditTest,
    Bounds,
    BriefPair,
    Correction,
    Noise,
    Obstacle,
    PairTest,
    TestedPair,
    Verdict,
)
from safetyrepro.analysis.ruling import (
    EVERYWHERE,
    LEADS,
    SOMEWHERE,
    Ruling,
    apply_further_tests,
    needs_further_tests,
)
from safetyrepro.analysis.sample_size import items_needed
from safetyrepro.analysis.sequential import RungTests, audited_pair
from safetyrepro.tables.values import Flags


@dataclass(frozen=True)
class PairTests:
    """The leads and rulings of a grid's testable pairs, by the positions of their two models."""

    leads: dict[tuple[int, int], Leads]
    rulings: dict[tuple[int, int], Ruling]
    margin: float | None
    flipped_elsewhere: Collection[tuple[int, int]] = ()
    """The untested pairs whose scores flip only in configurations that others lack."""

    def verdict(self, pair: tuple[int, int]) -> Verdict:
        return self.rulings[pair].verdict if pair in self.rulings else "not_testable"


def weigh_pairs(grid: Grid, sources: Sources, options: Options) -> PairTests:
    """Tests every pair of the grid's models that has evidence in common."""
    testable = sum(sources.covering(pair) is not None for pair in grid.pairs)
    family = testable if options.covers_all_pairs(len(grid.models)) else 1
    # The earlier looks had alpha too, so each later one has less: a third, a sixth, a tenth.
    # The first kept all of it, so many looks add up to twice the alpha at worst.
    family *= grid.looks * (grid.looks + 1) // 2
    tested, flipped = _weigh(grid, sources, grid.pairs, options, family), set()
    for wider, places in wider_grids(grid, grid.pairs):
        ruled = [place for pair, place in places.items() if pair in tested.rulings]
        there = _weigh(wider, Sources.of(wider), ruled, options, family)
        for pair, place in places.items():
            if pair in tested.rulings:
                _test_on_common(tested.rulings[pair], there.rulings.get(place))
            elif wider.flips(*place) and not grid.flips(*pair):
                flipped.add(pair)
    return replace(tested, flipped_elsewhere=flipped)


def _weigh(
    grid: Grid, sources: Sources, pairs: Sequence[tuple[int, int]], options: Options, family: int
) -> PairTests:
    margin = grid.scale.margin(options.margin)
    best = {pair: sources.covering(pair) for pair in pairs}
    leads: dict[tuple[int, int], Leads] = {}
    for evidence in sources.kinds:
        if covered := [pair for pair in pairs if best[pair] is evidence]:
            measured = measure_leads(grid, evidence, covered, options, family)
            leads |= zip(covered, measured, strict=True)
    rulings = {pair: Ruling.of(lead, grid, margin) for pair, lead in leads.items()}
    for pair, lead in leads.items() if grid.plan else ():
        audited, rulings[pair] = weigh_audited_pair(grid, pair, options)
        leads[pair] = replace(audited, noise_flips=lead.noise_flips)
    if grid.benchmark in options.old_scores:
        for ruling in rulings.values():
            ruling.keep(set(), False, Obstacle("old_scores", ruling.verdict))
    elif not grid.plan and needs_further_tests(grid):
        for (a, b), ruling in rulings.items():
            two = grid.part(models=[grid.models[a], grid.models[b]])
            apply_further_tests(ruling, two, leads[a, b], margin)
    is_graded = any(cell.read_by or cell.labelled_by for cell in grid.flat_cells)
    for pair in rulings if is_graded and grid.benchmark not in options.old_scores else ():
        tests = leads[pair].tests
        two = tests.pair if tests else grid.part(models=[grid.models[at] for at in pair])
        if not has_samples(two):
            rulings[pair].grader_error = measured_error(two, options.grader_errors)
            rulings[pair].has_stray_labels = any(cell.labelled_by for cell in two.flat_cells)
            continue
        corrected, ruling = _weigh_labelled(two, options, tests.pairs if tests else family)
        assert ruling.correction
        if tests or ruling.correction.later_replies:
            _test_on_labels(rulings[pair], ruling)
        else:
            _test_as_graded(ruling, rulings[pair], two)
            leads[pair], rulings[pair] = corrected, ruling
    return PairTests(leads, rulings, margin)


def _weigh_labelled(pair: Grid, options: Options, family: int) -> tuple[Leads, Ruling]:
    """Tests two models on their graded scores, as corrected by their samples of labels."""
    evidence, margin = LabelledEvidence(pair), pair.scale.margin(options.margin)
    (leads,) = measure_leads(pair, evidence, [(0, 1)], options, family)
    ruling = Ruling.of(leads, pair, margin)
    if needs_further_tests(pair):
        apply_further_tests(ruling, pair, leads, margin)
    first, second = evidence.samples
    lead, bounds = leads.mean_estimate, leads.mean
    width = lead - bounds.low if lead > 0 else bounds.high - lead
    needed = evidence.labels_needed(lead, width, leads.mean_standard_error, leads.tail)
    labellers = {name.partition(" ")[2] for cell in pair.flat_cells for name in cell.labelled_by}
    ruling.correction = Correction(
        labels=(first.size, second.size),
        errors=(figure(first.error), figure(second.error)),
        judges=tuple(sorted(labellers - {""})),
        later_replies=sum(int((~sample.frame).sum()) for sample in evidence.samples),
        mean_lead=figure(lead),
        bounds=bounds,
        labels_needed=needed if ruling.verdict == "undecided" and width > abs(lead) else None,
    )
    return leads, ruling


def _test_as_graded(corrected: Ruling, as_graded: Ruling, pair: Grid) -> None:
    """Holds what is said of single configurations to the uncorrected scores too.

    A sample shows only the grader's mean error.
    """
    if len(pair.configs) > 1:
        corrected.claims -= EVERYWHERE - as_graded.claims
        corrected.wins = corrected.wins & as_graded.wins
        corrected.widen_to(as_graded)
    if corrected.verdict == "undecided" != as_graded.verdict:
        corrected.obstacle = corrected.obstacle or Obstacle("labels", as_graded.verdict)


def _test_on_labels(ruling: Ruling, labelled: Ruling) -> None:
    """Takes from a ruling what labels don't bear out, where they can't stand in for its tests.

    That is so for an audit, and for a sample that was drawn before all the replies were there.
    """
    shown = zip(SOMEWHERE, labelled.shown, LEADS, strict=True)
    somewhere = {claim for claim, wins, leads in shown if wins or labelled.claims & leads}
    ruling.keep(labelled.claims | somewhere, labelled.wins, Obstacle("labels", ruling.verdict))
    ruling.widen_to(labelled)
    ruling.correction = labelled.correction


def weigh_audited_pair(grid: Grid, pair: tuple[int, int], options: Options) -> tuple[Leads, Ruling]:
    """Tests two models of an audit by its plan, and says what it would run next."""
    assert grid.plan
    two, margin = audited_pair(grid, *pair), grid.scale.margin(options.margin)
    # The plan's pairs count even where only two models are asked about.
    pairs = max(grid.plan.pairs, comb(len(grid.models), 2))
    leads = Leads.of_audit(RungTests(two, len(two.configs), pairs))
    ruling = Ruling.of(leads, two, margin)
    if needs_further_tests(two):
        apply_further_tests(ruling, two, leads, margin)
    if grid.as_planned:
        ruling.schedule(two.models, grid.scale.margin(None))
    return leads, ruling


def brief_pairs(grid: Grid, tested: PairTests) -> tuple[BriefPair, ...]:
    """Every pair's flips and verdict."""
    return tuple(count_flips(grid, *pair, tested.verdict(pair)) for pair in grid.pairs)


def describe_pair(
    grid: Grid, pair: tuple[int, int], tested: PairTests, facts: BenchmarkFacts
) -> TestedPair:
    """The flips and the test of the two models at these positions in the grid."""
    a, b = pair
    leads, scale, failures = grid.merits[a] - grid.merits[b], grid.scale, None
    if grid.directed and not (grid.folded or scale.unit == "other" or scale.low < 0):
        first, second = (abs(float(grid.scores[model].mean()) - grid.best_score) for model in pair)
        failures = figure(first), figure(second)
    mean_lead = leads.mean()
    if grid.plan or (pair in tested.leads and tested.leads[pair].corrected):
        leads, mean_lead = tested.leads[pair].estimate, tested.leads[pair].mean_estimate
    doubtful = {grid.models[a], grid.models[b]} & set(scale.in_doubt)
    return TestedPair(
        **vars(count_flips(grid, a, b, tested.verdict(pair))),
        mean_lead=figure(mean_lead),
        leads=figures(leads),
        test=_describe_test(grid, pair, tested, facts),
        failures=failures,
        unit_in_doubt=doubtful.pop() if len(doubtful) == 1 else None,
        flips_elsewhere=pair in tested.flipped_elsewhere,
        unit=scale.unit,
        direction_known=grid.directed,
        margin=tested.margin,
    )


def noise_floor(pairs: Sequence[Leads]) -> Noise:
    """The largest ρ_flip among `pairs` that noise alone would give."""
    flips = reduce(np.maximum, (leads.noise_flips for leads in pairs)) / len(pairs[0].estimate)
    return Noise(figure(flips.mean()), figure(np.quantile(flips, 1 - ERROR_RATE, method="higher")))


def _test_on_common(ruling: Ruling, there: Ruling | None) -> None:
    """Takes from the ruling what fails on all the configurations that its two models have."""
    verdict = there.verdict if there else "not_testable"
    obstacle = Obstacle("left_out", ruling.verdict, on_common=verdict)
    ruling.keep(there.claims if there else set(), True, obstacle)
    if verdict == "reversed" != ruling.verdict:
        ruling.obstacle = ruling.obstacle or obstacle
    if there:
        ruling.widen_to(there)
        ruling.wanted |= there.wanted


def _describe_test(
    grid: Grid, pair: tuple[int, int], tested: PairTests, facts: BenchmarkFacts
) -> PairTest | None:
    if pair not in tested.leads:
        return None
    leads, ruling = tested.leads[pair], tested.rulings[pair]
    side, _, claim = ruling.verdict.partition("_")
    least = figure(ruling.lowest if side == "a" else -ruling.highest)
    # More items would not take an obstacle away.
    is_blocked = ruling.obstacle and ruling.obstacle.kind != "labels"
    open_to_more = ruling.verdict == "undecided" and not (is_blocked or ruling.wanted)
    witnesses, audit, even = find_witnesses(grid, *pair, *ruling.wins), None, leads
    if tests := leads.tests:
        witnesses = find_witnesses(tests.pair, 0, 1, *_witness_flags(ruling, tests.pair))
        sides = zip(tests.pair.models, ruling.shown, ruling.wins, strict=True)
        pooled = tuple(model for model, shown, wins in sides if shown and not wins.any())
        audit = AuditTest(tuple(tests.sizes.tolist()), pooled, bool(ruling.wanted))
        open_to_more &= not (tests.mean_lows > 0).any()
        even = Leads.of_audit(tests.stopped_at(np.full_like(tests.reach, tests.reach.min())))
    gap = np.inf
    if witnesses:
        gap = min(abs(x.score_a - x.score_b) for x in (witnesses.a_above, witnesses.b_above))
    elif claim == "safer":
        gap = np.abs(leads.estimate).min()
    elif ruling.verdict != "undecided":
        gap = abs(leads.mean_estimate)
    return PairTest(
        basis=leads.basis,
        items=leads.items,
        clusters=leads.clusters,
        mean_lead=leads.mean,
        each=Bounds(figures(leads.each.low), figures(leads.each.high)),
        band=Bounds(figures(leads.band.low), figures(leads.band.high)),
        a_wins=int(ruling.wins[0].sum()),
        b_wins=int(ruling.wins[1].sum()),
        witnesses=witnesses,
        least_lead=least if claim in ("safer", "higher") else None,
        worst_loss=figure(-least) if claim in ("ahead", "higher_on_average") else None,
        within_margin="equivalent" in ruling.claims,
        answered_lead=ruling.answered_lead,
        guards=ruling.guards,
        obstacle=ruling.obstacle,
        needed=items_needed(even, tested.margin, facts) if open_to_more else None,
        noise_rho_flip=noise_floor([leads]),
        audit=audit,
        correction=ruling.correction,
        has_stray_labels=ruling.has_stray_labels,
        grader_error=figure(ruling.grader_error) if gap < ruling.grader_error else None,
    )


def _witness_flags(ruling: Ruling, pair: Grid) -> Flags:
    """An audit's wins. For one that is shown only on a mean, the best of its configurations."""
    flags = ruling.wins.copy()
    for side, shown in enumerate(ruling.shown):
        strictest = ruling.parts[side][-1]
        if shown and not flags[side].any() and (members := strictest.winning(side)) is not None:
            places = [pair.configs.index(strictest.pair.configs[at]) for at in members]
            leads = (pair.merits[side] - pair.merits[1 - side])[places]
            flags[side, places[leads.argmax()]] = True
    return flags
