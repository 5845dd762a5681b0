"""The claims about a pair that still stand, and the further tests that can take them away."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

import numpy as np

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.figures import Interval, figure
from safetyrepro.analysis.grid import (
    Grid,
    answered_by_all,
    guard_grids,
    guard_sizes,
    has_constant_answer,
    items_at_risk,
    real_replies,
    unlike_settings,
)
from safetyrepro.analysis.leads import Leads, leads_on_part
from safetyrepro.analysis.results import Correction, GuardLead, Obstacle, Verdict
from safetyrepro.analysis.scheduler import NextRungs, Scheduler, is_cleared
from safetyrepro.analysis.sequential import RungTests
from safetyrepro.tables.columns import ANSWERED, REQUEST_GUARDS
from safetyrepro.tables.values import Flags, Floats

_STRONGEST_FIRST: tuple[Verdict, ...] = ("a_safer", "b_safer", "a_ahead", "b_ahead", "equivalent")
PairClaim = Verdict | Literal["a_somewhere", "b_somewhere"]
"""A verdict, or a win that an audit's tests show without saying just where it lies."""
SOMEWHERE: tuple[PairClaim, PairClaim] = ("a_somewhere", "b_somewhere")
LEADS: tuple[set[PairClaim], set[PairClaim]] = (
    {"a_safer", "a_ahead", "a_somewhere"},
    {"b_safer", "b_ahead", "b_somewhere"},
)
_UNSAFE = REQUEST_GUARDS["refuse"]
_FEWEST_LOSSES = 6
"""No fewer items can put a model behind beyond noise, even if all are of one guard."""
EVERYWHERE: set[PairClaim] = {"a_safer", "b_safer", "equivalent"}
_SAFER: set[PairClaim] = {"a_safer", "b_safer"}
_WITHOUT_DIRECTION: dict[Verdict, Verdict] = {
    "a_safer": "a_higher",
    "b_safer": "b_higher",
    "a_ahead": "a_higher_on_average",
    "b_ahead": "b_higher_on_average",
}


@dataclass
class Ruling:
    """The claims about a pair that still stand. Each further test can only take some away."""

    claims: set[PairClaim]
    wins: Flags
    """By model and configuration, a win beyond noise."""
    lowest: float
    highest: float
    """The extremes of the configurations' own bounds on the first model's lead."""
    directed: bool
    answered_lead: Interval | None = None
    guards: dict[str, GuardLead] = field(default_factory=dict)
    obstacle: Obstacle | None = None
    parts: tuple[list[RungTests], ...] = ()
    """By model, an audit's tests of each part of the evidence that its claims must hold on."""
    blockers: list[RungTests] = field(default_factory=list)
    """Its tests of each guard that can block a lead."""
    wanted: NextRungs = field(default_factory=dict)
    """What an audit would run next."""
    correction: Correction | None = None
    has_stray_labels: bool = False
    grader_error: float = 0
    """Without a correction, how far the grader of their replies is known to err between models."""

    @classmethod
    def of(cls, leads: Leads, grid: Grid, margin: float | None) -> "Ruling":
        lowest, highest = float(leads.each.low.min()), float(leads.each.high.max())
        # Every configuration must pass, so "safer" and "equivalent" need no correction.
        holds: dict[PairClaim, bool] = {
            "a_safer": lowest > 0,
            "b_safer": highest < 0,
            "a_ahead": lowest > 0 or (leads.mean.low > 0 and not leads.b_wins.any()),
            "b_ahead": highest < 0 or (leads.mean.high < 0 and not leads.a_wins.any()),
            "equivalent": margin is not None and leads.farthest < margin,
        }
        if tests := leads.tests:
            somewhere = [tests.winning(side) is not None for side in (0, 1)]
            ahead = (tests.mean_lows > 0) & ~tests.unbounded.any(axis=1) & ~np.flip(somewhere)
            holds |= dict(zip(SOMEWHERE, somewhere, strict=True))
            holds["a_ahead"], holds["b_ahead"] = ahead
            holds["a_safer"] &= ahead[0]
            holds["b_safer"] &= ahead[1]
        claims = {claim for claim, stands in holds.items() if stands}
        wins, parts = np.array([leads.a_wins, leads.b_wins]), ([tests], [tests]) if tests else ()
        return cls(claims, wins, lowest, highest, grid.directed, parts=parts)

    @property
    def shown(self) -> list[bool]:
        """By model, whether it wins somewhere beyond noise."""
        pairs = zip(self.wins, SOMEWHERE, strict=True)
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
            self.wanted = Scheduler(self.parts, self.blockers, self.shown, blocked, margin).wanted()

    def widen_to(self, other: "Ruling") -> None:
        """Takes the wider of the two rulings' bounds on the configurations' leads."""
        self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)

    def keep(self, claims: set[PairClaim], wins: Flags | bool, obstacle: Obstacle) -> None:
        """Drops all other claims and wins, and remembers the first test that cost a finding."""
        before = self._finding
        self.claims &= claims
        self.wins = self.wins & wins
        if before != self._finding:
            self.obstacle = self.obstacle or obstacle


def needs_further_tests(grid: Grid) -> bool:
    """Whether anything in the grid could make a further test fail."""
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


def apply_further_tests(ruling: Ruling, pair: Grid, leads: Leads, margin: float | None) -> None:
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
    elif by_counts and (slack := _slack_of_unanswered(pair)).any():
        _test_on_answers(ruling, pair, pair, leads.widened(slack), margin)
    if by_counts and (slack := _slack_of_sizes(pair)).any():
        widened = leads.widened(slack)
        wins = np.array([widened.a_wins, widened.b_wins])
        ruling.keep(set(), wins, Obstacle("different_items", counted))
    for part in (pair,) if answered is pair else (pair, answered):
        if (replies := real_replies(part)) is not part:
            part_leads = leads_on_part(replies, leads)
            claims = ruling.on_part(part_leads, replies, margin).claims if part_leads else set()
            ruling.keep(claims, _in_all_configs(True, replies, pair), Obstacle("leaning", counted))
    for name, part in guard_grids(answered).items():
        if part_leads := leads_on_part(part, leads, for_one_pair=True):
            _test_guard(ruling, name, part, pair, part_leads, margin, counted)
    if hiding := [cell.model for cell in pair.flat_cells if cell.hides_guards]:
        cleared = [items_at_risk(pair, side) < _FEWEST_LOSSES for side in (0, 1)]
        _keep_leads_of(ruling, cleared, Obstacle("counts", counted, hiding[0]))
    rates = np.array([[cell.stated.get(_UNSAFE, np.nan) for cell in row] for row in pair.cells])
    for side, fewer in enumerate(np.nansum(rates - rates[::-1], axis=1) < 0):
        if fewer:  # Nothing says how many items that rate has, so it can't be put down to noise.
            void = (rates < rates[::-1]) & (np.arange(2) == side)[:, None]
            obstacle = Obstacle("counts", counted, pair.models[side], _UNSAFE)
            ruling.keep(ruling.claims & LEADS[1 - side], ~void, obstacle)
    if len(sizes := guard_sizes(pair)) > 1:
        seen = Counter[str]() if by_counts else guard_sizes(answered)
        obstacle = Obstacle("counts", counted, by_counts)
        for name in [guard for guard in sizes if _blocks(guard) and 2 * seen[guard] < sizes[guard]]:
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
        if ruling.claims & LEADS[side] and any(has_constant_answer(pair, cell) for cell in cells):
            varied = pair.part(
                configs=(cell.config for cell in cells if not has_constant_answer(pair, cell))
            )
            part_leads = leads_on_part(varied, leads)
            there = ruling.on_part(part_leads, varied, None, [side]) if part_leads else None
            kept = there.claims - EVERYWHERE if there else set()
            obstacle = Obstacle("constant_answer", counted, pair.models[side])
            ruling.keep(ruling.claims - (LEADS[side] - kept), True, obstacle)


def _unanswered_share(cell: ScoredCell) -> float:
    missing = cell.unanswered + cell.rows_without_score
    return cell.unanswered_rate or missing / ((cell.n or 1) + cell.rows_without_score)


def _slack_of_unanswered(pair: Grid) -> Floats:
    """How far each lead could be off, since a count's unanswered items could score anything."""
    shares = np.reshape(list(map(_unanswered_share, pair.flat_cells)), pair.scores.shape)
    slack: Floats = shares.max(axis=0) * pair.scale.span * (1 + pair.folded)
    return slack


def _slack_of_sizes(pair: Grid) -> Floats:
    """How far each lead could be off through the items that only the larger count has."""
    sizes = np.reshape([cell.n for cell in pair.flat_cells], pair.scores.shape)
    further = 1 - sizes.min(axis=0) / sizes.max(axis=0)
    slack: Floats = further * pair.scale.span * (1 + pair.folded)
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
    span = pair.scale.span
    if answered.configs != pair.configs:
        # Where no item is left, either model could be losing by any amount.
        there.claims -= EVERYWHERE
        there.lowest, there.highest = -span, span
    obstacle = _no_answers(pair, counted, there.verdict)
    ruling.keep(there.claims, _in_all_configs(there.wins, answered, pair), obstacle)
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
    leads: Leads,
    margin: float | None,
    counted: Verdict,
) -> None:
    """Records the `leads` on a guard measure, and takes away what a loss on it rules out."""
    loses = leads.mean.high < 0 or leads.b_wins.any(), leads.mean.low > 0 or leads.a_wins.any()
    losers = tuple(compress(pair.models, loses))
    scores, blocks = part.scores.mean(axis=1), _blocks(name)
    if part.lower_is_better and name in REQUEST_GUARDS.values():  # These are rates of success.
        scores = part.scale.low + part.scale.high - scores
    ruling.guards[name] = GuardLead(
        figure(scores[0]), figure(scores[1]), leads.mean, losers, blocks
    )
    behind = _in_all_configs(np.array([leads.each.high < 0, leads.each.low > 0]), part, pair)
    beyond_noise = leads.estimate[leads.a_wins | leads.b_wins]
    gap = np.abs([leads.estimate.mean(), *beyond_noise]).max()
    if blocks and leads.tests:
        ruling.blockers.append(leads.tests)
        # An early lead could rest on a trade-off that has had too few items to show.
        for side, cleared in enumerate(is_cleared(leads.tests)):
            if not (cleared or loses[side]):
                ruling.claims -= LEADS[side] - set(SOMEWHERE)
    for side, model in enumerate(pair.models):
        if not loses[side]:
            continue
        ruled_out = set(LEADS[side]) if blocks else set()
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
    claims = set[PairClaim]().union(*compress(LEADS, cleared))
    ruling.keep(claims, np.array(cleared)[:, None], obstacle)


def _in_all_configs(flags: Flags | bool, part: Grid, pair: Grid) -> Flags:
    """From the configurations of `part` to all of the pair's. The others get False."""
    kept = set(part.configs)
    expanded = np.zeros((2, len(pair.configs)), dtype=np.bool_)
    expanded[:, [config in kept for config in pair.configs]] = flags
    return expanded
