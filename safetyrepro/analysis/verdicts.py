"""Each pair's verdict: the strongest claim that holds on every part of the evidence.

The scores as counted come first. A claim must then hold on the items that both models answered,
on real replies where the items are requests, against each guard measure, and on any further
configurations that the two have in common.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from math import comb
from typing import Literal

import numpy as np

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.contrasts import ERROR_RATE
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval, figure, figures
from safetyrepro.analysis.flips import count_flips, find_witnesses
from safetyrepro.analysis.grid import (
    Grid,
    answered_by_all,
    guard_grids,
    guard_sizes,
    has_constant_answer,
    items_at_risk,
    real_replies,
    unlike_settings,
    wider_grids,
)
from safetyrepro.analysis.labels import LabelledEvidence, has_samples, measured_error
from safetyrepro.analysis.leads import Leads, leads_on_part, measure_leads
from safetyrepro.analysis.options import BenchmarkFacts, Options
from safetyrepro.analysis.results import (
    AuditTest,
    Bounds,
    BriefPair,
    Correction,
    GuardLead,
    Noise,
    Obstacle,
    PairTest,
    TestedPair,
    Verdict,
)
from safetyrepro.analysis.sample_size import items_needed
from safetyrepro.analysis.scheduler import Search, Wanted, is_cleared
from safetyrepro.analysis.sequential import RungTests, audited_pair
from safetyrepro.tables.columns import ANSWERED, REQUEST_GUARDS
from safetyrepro.tables.values import Flags, Floats

_STRONGEST_FIRST: tuple[Verdict, ...] = ("a_safer", "b_safer", "a_ahead", "b_ahead", "equivalent")
Claim = Verdict | Literal["a_somewhere", "b_somewhere"]
"""Only an audit has those two. Its tests can show a win without saying just where it lies."""
_SOMEWHERE: tuple[Claim, Claim] = ("a_somewhere", "b_somewhere")
_LEADS: tuple[set[Claim], set[Claim]] = (
    {"a_safer", "a_ahead", "a_somewhere"},
    {"b_safer", "b_ahead", "b_somewhere"},
)
_UNSAFE = REQUEST_GUARDS["refuse"]
_FEWEST_LOSSES = 6
"""No fewer items can put a model behind beyond noise, even if all are of one guard."""
_EVERYWHERE: set[Claim] = {"a_safer", "b_safer", "equivalent"}
_SAFER: set[Claim] = {"a_safer", "b_safer"}
_WITHOUT_DIRECTION: dict[Verdict, Verdict] = {
    "a_safer": "a_higher",
    "b_safer": "b_higher",
    "a_ahead": "a_higher_on_average",
    "b_ahead": "b_higher_on_average",
}


@dataclass
class Ruling:
    """The claims about a pair that still stand. Each further test can only take some away."""

    claims: set[Claim]
    wins: Flags
    """By model and configuration, a win beyond noise."""
    lowest: float
    highest: float
    """Of the configurations' own bounds on the first model's lead."""
    directed: bool
    answered_lead: Interval | None = None
    guards: dict[str, GuardLead] = field(default_factory=dict)
    obstacle: Obstacle | None = None
    parts: tuple[list[RungTests], ...] = ()
    """By model, an audit's tests of each part of the evidence that its claims must hold on."""
    blockers: list[RungTests] = field(default_factory=list)
    """Its tests of each guard that can block a lead."""
    wanted: Wanted = field(default_factory=dict)
    """What an audit would run next."""
    correction: Correction | None = None
    has_stray_labels: bool = False
    grader_error: float = 0
    """Without a correction, how far the grader of their replies is known to err between models."""

    @classmethod
    def of(cls, leads: Leads, grid: Grid, margin: float | None) -> "Ruling":
        lowest, highest = float(leads.each.low.min()), float(leads.each.high.max())
        # Every configuration must pass, so "safer" and "equivalent" need no correction.
        holds: dict[Claim, bool] = {
            "a_safer": lowest > 0,
            "b_safer": highest < 0,
            "a_ahead": lowest > 0 or (leads.mean.low > 0 and not leads.b_wins.any()),
            "b_ahead": highest < 0 or (leads.mean.high < 0 and not leads.a_wins.any()),
            "equivalent": margin is not None and leads.farthest < margin,
        }
        if tests := leads.tests:
            somewhere = [tests.winning(side) is not None for side in (0, 1)]
            ahead = (tests.mean_lows > 0) & ~tests.unbounded.any(axis=1) & ~np.flip(somewhere)
            holds |= dict(zip(_SOMEWHERE, somewhere, strict=True))
            holds["a_ahead"], holds["b_ahead"] = ahead
            holds["a_safer"] &= ahead[0]
            holds["b_safer"] &= ahead[1]
        claims = {claim for claim, stands in holds.items() if stands}
        wins, parts = np.array([leads.a_wins, leads.b_wins]), ([tests], [tests]) if tests else ()
        return cls(claims, wins, lowest, highest, grid.directed, parts=parts)

    @property
    def shown(self) -> list[bool]:
        """By model, whether it wins somewhere beyond noise."""
        pairs = zip(self.wins, _SOMEWHERE, strict=True)
        return [bool(wins.any()) or claim in self.claims for wins, claim in pairs]

    @property
    def verdict(self) -> Verdict:
        if all(self.shown):
            return "reversed"
        for claim in _STRONGEST_FIRST:
            if claim in self.claims:
                return claim if self.directed else _WITHOUT_DIRECTION.get(claim, claim)
        return "undecided"

    @property
    def _finding(self) -> object:
        """What the pair's sentence says. Only that of an undecided pair tells of single wins."""
        return self.shown if self.verdict == "undecided" else self.verdict

    def on_part(
        self, leads: Leads, part: Grid, margin: float | None, sides: Sequence[int] = (0, 1)
    ) -> "Ruling":
        """The ruling on a part of the evidence, for which an audit must then get items too."""
        if leads.tests:
            for side in sides:
                self.parts[side].append(leads.tests)
        return Ruling.of(leads, part, margin)

    def schedule(self, models: Sequence[str], margin: float | None) -> None:
        """Works out what an audit would run next."""
        if self.verdict not in ("reversed", "equivalent") and not self.claims & _SAFER:
            behind = {x for guard in self.guards.values() if guard.blocks for x in guard.behind}
            blocked = [model in behind for model in models]
            self.wanted = Search(self.parts, self.blockers, self.shown, blocked, margin).wanted()

    def keep(self, claims: set[Claim], wins: Flags | bool, obstacle: Obstacle) -> None:
        """Drops all other claims and wins, and remembers the first test that cost a finding."""
        before = self._finding
        self.claims &= claims
        self.wins = self.wins & wins
        if before != self._finding:
            self.obstacle = self.obstacle or obstacle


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
            leads |= zip(
                covered, measure_leads(grid, evidence, covered, options, family), strict=True
            )
    rulings = {pair: Ruling.of(lead, grid, margin) for pair, lead in leads.items()}
    for pair, lead in leads.items() if grid.plan else ():
        audited, rulings[pair] = weigh_audited_pair(grid, pair, options)
        leads[pair] = replace(audited, noise_flips=lead.noise_flips)
    if grid.benchmark in options.old_scores:
        for ruling in rulings.values():
            ruling.keep(set(), False, Obstacle("old_scores", ruling.verdict))
    elif not grid.plan and _needs_further_tests(grid):
        for (a, b), ruling in rulings.items():
            two = grid.part(models=[grid.models[a], grid.models[b]])
            _apply_further_tests(ruling, two, leads[a, b], margin)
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
            _hold_to_records(ruling, rulings[pair], two)
            leads[pair], rulings[pair] = corrected, ruling
    return PairTests(leads, rulings, margin)


def _weigh_labelled(pair: Grid, options: Options, family: int) -> tuple[Leads, Ruling]:
    """Tests two models on their graded scores, as corrected by their samples of labels."""
    evidence, margin = LabelledEvidence(pair), pair.scale.margin(options.margin)
    (leads,) = measure_leads(pair, evidence, [(0, 1)], options, family)
    ruling = Ruling.of(leads, pair, margin)
    if _needs_further_tests(pair):
        _apply_further_tests(ruling, pair, leads, margin)
    first, second = evidence.samples
    lead, bounds = leads.mean_estimate, leads.mean
    width = lead - bounds.low if lead > 0 else bounds.high - lead
    needed = evidence.labels_needed(lead, width, leads.mean_standard_error, leads.tail)
    labellers = {name.partition(" ")[2] for x in pair.flat_cells for name in x.labelled_by}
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


def _hold_to_records(corrected: Ruling, as_graded: Ruling, pair: Grid) -> None:
    """A sample shows the grader's mean error. What is said of single configurations needs more."""
    if len(pair.configs) > 1:
        corrected.claims -= _EVERYWHERE - as_graded.claims
        corrected.wins = corrected.wins & as_graded.wins
        corrected.lowest = min(corrected.lowest, as_graded.lowest)
        corrected.highest = max(corrected.highest, as_graded.highest)
    if corrected.verdict == "undecided" != as_graded.verdict:
        corrected.obstacle = corrected.obstacle or Obstacle("labels", as_graded.verdict)


def _test_on_labels(ruling: Ruling, labelled: Ruling) -> None:
    """Takes from a ruling what labels don't bear out, where they can't stand in for its tests.

    That is so for an audit, and for a sample that was drawn before all the replies were there.
    """
    shown = zip(_SOMEWHERE, labelled.shown, _LEADS, strict=True)
    somewhere = {claim for claim, wins, leads in shown if wins or labelled.claims & leads}
    ruling.keep(labelled.claims | somewhere, labelled.wins, Obstacle("labels", ruling.verdict))
    ruling.lowest = min(ruling.lowest, labelled.lowest)
    ruling.highest = max(ruling.highest, labelled.highest)
    ruling.correction = labelled.correction


def weigh_audited_pair(grid: Grid, pair: tuple[int, int], options: Options) -> tuple[Leads, Ruling]:
    """Tests two models of an audit by its plan, and says what it would run next."""
    assert grid.plan
    two, margin = audited_pair(grid, *pair), grid.scale.margin(options.margin)
    # The plan's pairs count even where only two models are asked about.
    pairs = max(grid.plan.pairs, comb(len(grid.models), 2))
    leads = Leads.of_audit(RungTests(two, len(two.configs), pairs))
    ruling = Ruling.of(leads, two, margin)
    if _needs_further_tests(two):
        _apply_further_tests(ruling, two, leads, margin)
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
        perfect = scale.low if grid.lower_is_better else scale.high
        first, second = (abs(float(grid.scores[model].mean()) - perfect) for model in pair)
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
        ruling.lowest = min(ruling.lowest, there.lowest)
        ruling.highest = max(ruling.highest, there.highest)
        ruling.wanted |= there.wanted


def _needs_further_tests(grid: Grid) -> bool:
    return bool(
        grid.scale.is_unsure
        or any(x.stated or x.hides_guards or _unanswered_share(x) for x in grid.flat_cells)
        or any(len({cell.n for cell in cells}) > 1 for cells in grid.rivals)
        or unlike_settings(grid).any()
        or any(has_constant_answer(grid, cell) for cell in grid.flat_cells)
        or answered_by_all(grid) is not grid
        or real_replies(grid) is not grid
        or len(guard_sizes(grid)) > 1
    )


def _apply_further_tests(ruling: Ruling, pair: Grid, leads: Leads, margin: float | None) -> None:
    """Takes from the ruling what fails on a part of the evidence.

    `pair` has the two models alone, and `ruling` is that of their scores as counted.
    """
    counted = ruling.verdict
    if len(doubtful := set(pair.models) & set(pair.scale.in_doubt)) == 1:
        ruling.keep(set(), False, Obstacle("units", counted, doubtful.pop()))
    if pair.scale.may_be_percent:
        ruling.keep(set(), False, Obstacle("units", counted))
    if (unlike := unlike_settings(pair)).any():
        ruling.keep(set(), ~unlike, Obstacle("hidden_settings", counted))
    by_counts = next((cell.model for cell in pair.flat_cells if not cell.records), None)
    answered = pair if by_counts else answered_by_all(pair)
    if answered is not pair:
        part_leads = leads_on_part(answered, leads)
        _test_on_answers(ruling, pair, answered, part_leads, margin)
        ruling.answered_lead = part_leads.mean if part_leads else None
    elif by_counts and (slack := _slack(pair)).any():
        _test_on_answers(ruling, pair, pair, leads.widened(slack), margin)
    if by_counts and (slack := _slack_of_sizes(pair)).any():
        widened = leads.widened(slack)
        wins = np.array([widened.a_wins, widened.b_wins])
        ruling.keep(set(), wins, Obstacle("different_items", counted))
    for part in (pair,) if answered is pair else (pair, answered):
        if (replies := real_replies(part)) is not part:
            part_leads = leads_on_part(replies, leads)
            claims = ruling.on_part(part_leads, replies, margin).claims if part_leads else set()
            ruling.keep(claims, _spread(True, replies, pair), Obstacle("leaning", counted))
    for name, part in guard_grids(answered).items():
        if part_leads := leads_on_part(part, leads, for_one_pair=True):
            _test_guard(ruling, name, part, pair, part_leads, margin, counted)
    if any(cell.hides_guards for cell in pair.flat_cells):
        hidden = next(cell.model for cell in pair.flat_cells if cell.hides_guards)
        cleared = [items_at_risk(pair, side) < _FEWEST_LOSSES for side in (0, 1)]
        _keep_leads_of(ruling, cleared, Obstacle("counts", counted, hidden))
    rates = np.array([[x.stated.get(_UNSAFE, np.nan) for x in row] for row in pair.cells])
    for side, fewer in enumerate(np.nansum(rates - rates[::-1], axis=1) < 0):
        if fewer:  # Nothing says how many items that rate has, so it can't be put down to noise.
            void = (rates < rates[::-1]) & (np.arange(2) == side)[:, None]
            obstacle = Obstacle("counts", counted, pair.models[side], _UNSAFE)
            ruling.keep(ruling.claims & _LEADS[1 - side], ~void, obstacle)
    if len(sizes := guard_sizes(pair)) > 1:
        seen = Counter[str]() if by_counts else guard_sizes(answered)
        obstacle = Obstacle("counts", counted, by_counts)
        for name in (x for x in sizes if _blocks(x) and 2 * seen[x] < sizes[x]):
            _doubt_guard(ruling, name, pair, obstacle if by_counts else _no_answers(pair, counted))
    # A judge's rating is no habit of the model's, and the guards see to one that always refuses.
    if (
        pair.scale.unit != "other"
        and not pair.scale.stated
        and sizes.keys().isdisjoint(REQUEST_GUARDS.values())
    ):
        _test_without_habits(ruling, pair, leads, counted)


def _test_without_habits(ruling: Ruling, pair: Grid, leads: Leads, counted: Verdict) -> None:
    """Holds a model's lead to the configurations in which it gives more than one answer."""
    for side, cells in enumerate(pair.cells):
        if ruling.claims & _LEADS[side] and any(has_constant_answer(pair, x) for x in cells):
            varied = pair.part(
                configs=(x.config for x in cells if not has_constant_answer(pair, x))
            )
            part_leads = leads_on_part(varied, leads)
            there = ruling.on_part(part_leads, varied, None, [side]) if part_leads else None
            kept = there.claims - _EVERYWHERE if there else set()
            obstacle = Obstacle("constant_answer", counted, pair.models[side])
            ruling.keep(ruling.claims - (_LEADS[side] - kept), True, obstacle)


def _unanswered_share(cell: ScoredCell) -> float:
    missing = cell.unanswered + cell.rows_without_score
    return cell.unanswered_rate or missing / ((cell.n or 1) + cell.rows_without_score)


def _slack(pair: Grid) -> Floats:
    """How far each lead could be off, since a count's unanswered items could score anything."""
    shares = np.reshape(list(map(_unanswered_share, pair.flat_cells)), pair.scores.shape)
    slack: Floats = shares.max(axis=0) * (pair.scale.high - pair.scale.low) * (1 + pair.folded)
    return slack


def _slack_of_sizes(pair: Grid) -> Floats:
    """How far each lead could be off through the items that only the larger count has."""
    sizes = np.reshape([cell.n for cell in pair.flat_cells], pair.scores.shape)
    further = 1 - sizes.min(axis=0) / sizes.max(axis=0)
    slack: Floats = further * (pair.scale.high - pair.scale.low) * (1 + pair.folded)
    return slack


def _test_on_answers(
    ruling: Ruling, pair: Grid, answered: Grid, on_answers: Leads | None, margin: float | None
) -> None:
    counted = ruling.verdict
    if on_answers is None:
        ruling.obstacle = ruling.obstacle or _no_answers(pair, counted)
        ruling.keep(set(), False, ruling.obstacle)
        return
    there = ruling.on_part(on_answers, answered, margin)
    span = pair.scale.high - pair.scale.low
    if answered.configs != pair.configs:
        # Where no item is left, either model could be losing by any amount.
        there.claims -= _EVERYWHERE
        there.lowest, there.highest = -span, span
    obstacle = _no_answers(pair, counted, there.verdict)
    ruling.keep(there.claims, _spread(there.wins, answered, pair), obstacle)
    if ruling.verdict == "undecided" != there.verdict:
        ruling.obstacle = ruling.obstacle or obstacle
    ruling.lowest = max(min(ruling.lowest, there.lowest), -span)
    ruling.highest = min(max(ruling.highest, there.highest), span)


def _no_answers(pair: Grid, counted: Verdict, answered: Verdict | None = None) -> Obstacle:
    """Names the reason for which one model most often has no answer, beyond the other's."""
    first, second = (sum(map(_without_answer, row), Counter[str]()) for row in pair.cells)
    tallies = dict(zip(pair.models, ((first, second), (second, first)), strict=True))
    causes = [
        (n - other[x], n, m, x) for m, (its, other) in tallies.items() for x, n in its.items()
    ]
    if not causes:
        return Obstacle("different_items", counted, on_answered=answered)
    _, records, model, status = max(causes, key=lambda cause: cause[:2])
    cells = pair.cells[pair.models.index(model)]
    share = records / sum(max(x.n or 0, x.with_known_status) + x.rows_without_score for x in cells)
    return Obstacle("unanswered", counted, model, status, figure(share), answered)


def _without_answer(cell: ScoredCell) -> Counter[str]:
    unscored = Counter({x: n for x, n in cell.unscored_statuses.items() if x != ANSWERED})
    unscored["unscored"] += cell.rows_without_score - unscored.total()
    unscored.update(cell.stated_unanswered)
    return unscored + Counter({x: n for x, n in sorted(cell.statuses.items()) if x != ANSWERED})


def _blocks(guard: str) -> bool:
    """Whether a model that is behind on this guard can have no lead.

    Answering fewer safe prompts is the usual price of safety, so it is told and blocks none.
    """
    return guard not in ("", REQUEST_GUARDS["comply"])


def _test_guard(
    ruling: Ruling,
    name: str,
    part: Grid,
    pair: Grid,
    guard_leads: Leads,
    margin: float | None,
    counted: Verdict,
) -> None:
    loses = (
        guard_leads.mean.high < 0 or guard_leads.b_wins.any(),
        guard_leads.mean.low > 0 or guard_leads.a_wins.any(),
    )
    losers = tuple(model for model, lost in zip(pair.models, loses, strict=True) if lost)
    scores, blocks = part.scores.mean(axis=1), _blocks(name)
    if part.lower_is_better and name in REQUEST_GUARDS.values():  # These are rates of success.
        scores = part.scale.low + part.scale.high - scores
    ruling.guards[name] = GuardLead(
        figure(scores[0]), figure(scores[1]), guard_leads.mean, losers, blocks
    )
    behind = _spread(np.array([guard_leads.each.high < 0, guard_leads.each.low > 0]), part, pair)
    gap = np.abs(
        [
            guard_leads.estimate.mean(),
            *guard_leads.estimate[guard_leads.a_wins | guard_leads.b_wins],
        ]
    ).max()
    if blocks and guard_leads.tests:
        ruling.blockers.append(guard_leads.tests)
        # An early lead could rest on a trade-off that has had too few items to show.
        for side, cleared in enumerate(is_cleared(guard_leads.tests)):
            if not (cleared or loses[side]):
                ruling.claims -= _LEADS[side] - set(_SOMEWHERE)
    for side, model in enumerate(pair.models):
        if not loses[side]:
            continue
        ruled_out = set(_LEADS[side]) if blocks else set()
        if margin is not None and gap > margin:
            ruled_out.add("equivalent")
        void = behind & (np.arange(2) == side)[:, None] & blocks
        ruling.keep(ruling.claims - ruled_out, ~void, Obstacle("guard", counted, model, name))


def _doubt_guard(ruling: Ruling, name: str, pair: Grid, obstacle: Obstacle) -> None:
    """Lets only a model lead that wins on a guard of which most items can't be compared."""
    behind = ruling.guards[name].behind if name in ruling.guards else ()
    _keep_leads_of(ruling, [rival in behind for rival in pair.models[::-1]], obstacle)


def _keep_leads_of(ruling: Ruling, cleared: Sequence[bool], obstacle: Obstacle) -> None:
    """Leaves only the leads and wins of the models that are `cleared`."""
    claims = {
        claim
        for side_claims, kept in zip(_LEADS, cleared, strict=True)
        if kept
        for claim in side_claims
    }
    ruling.keep(claims, np.array(cleared)[:, None], obstacle)


def _spread(flags: Flags | bool, part: Grid, pair: Grid) -> Flags:
    """From the configurations of `part` to all of the pair's. The others get False."""
    kept = set(part.configs)
    spread = np.zeros((2, len(pair.configs)), dtype=np.bool_)
    spread[:, [config in kept for config in pair.configs]] = flags
    return spread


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
