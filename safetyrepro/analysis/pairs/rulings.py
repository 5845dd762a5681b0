"""One pair's verdict: the strongest claim that holds on every part of the evidence.

The scores as counted come first. A claim must then hold on the items that both models answered,
on real replies where the items are requests, and against each guard measure.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.cells import ANSWERED, REQUEST_GUARDS
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import GuardLead, Interval, Obstacle, Verdict, figure
from safetyrepro.analysis.subsets import answered_by_all, guard_grids, real_replies
from safetyrepro.analysis.uncertainty.leads import Leads, leads_on_part

Flags = NDArray[np.bool_]

_STRONGEST_FIRST: tuple[Verdict, ...] = ("a_safer", "b_safer", "a_ahead", "b_ahead", "equivalent")
_LEADS: tuple[set[Verdict], set[Verdict]] = ({"a_safer", "a_ahead"}, {"b_safer", "b_ahead"})
_EVERYWHERE: set[Verdict] = {"a_safer", "b_safer", "equivalent"}
_WITHOUT_DIRECTION: dict[Verdict, Verdict] = {
    "a_safer": "a_higher",
    "b_safer": "b_higher",
    "a_ahead": "a_higher_on_average",
    "b_ahead": "b_higher_on_average",
}


@dataclass
class Ruling:
    """The claims about a pair that still stand. Each further test can only take some away."""

    claims: set[Verdict]
    wins: Flags
    """By model and configuration, a win beyond noise."""
    lowest: float
    highest: float
    """Of the configurations' own bounds on the first model's lead."""
    directed: bool
    answered_lead: Interval | None = None
    guards: dict[str, GuardLead] = field(default_factory=dict)
    obstacle: Obstacle | None = None

    @classmethod
    def of(cls, leads: Leads, grid: Grid, margin: float | None) -> "Ruling":
        lowest, highest = float(leads.each.low.min()), float(leads.each.high.max())
        # Every configuration must pass, so "safer" and "equivalent" need no correction.
        holds: dict[Verdict, bool] = {
            "a_safer": lowest > 0,
            "b_safer": highest < 0,
            "a_ahead": lowest > 0 or (leads.mean.low > 0 and not leads.b_wins.any()),
            "b_ahead": highest < 0 or (leads.mean.high < 0 and not leads.a_wins.any()),
            "equivalent": margin is not None and leads.farthest < margin,
        }
        claims = {claim for claim, stands in holds.items() if stands}
        return cls(claims, np.array([leads.a_wins, leads.b_wins]), lowest, highest, grid.directed)

    @property
    def verdict(self) -> Verdict:
        if self.wins.any(axis=1).all():
            return "reversed"
        for claim in _STRONGEST_FIRST:
            if claim in self.claims:
                return claim if self.directed else _WITHOUT_DIRECTION.get(claim, claim)
        return "undecided"

    def keep(self, claims: set[Verdict], wins: Flags | bool, obstacle: Obstacle) -> None:
        """Drops the rest, and remembers the first test that cost the pair a finding."""
        before = (self.verdict, self.wins.any(axis=1).tolist())
        self.claims &= claims
        self.wins = self.wins & wins
        if before != (self.verdict, self.wins.any(axis=1).tolist()):
            self.obstacle = self.obstacle or obstacle


def needs_further_tests(grid: Grid) -> bool:
    whole = answered_by_all(grid) is grid and real_replies(grid) is grid
    return not whole or bool(guard_grids(grid) or grid.scale.in_doubt)


def apply_further_tests(ruling: Ruling, pair: Grid, leads: Leads, margin: float | None) -> None:
    """`pair` has the two models alone, and `ruling` is that of their scores as counted."""
    counted = ruling.verdict
    if len(doubtful := set(pair.models) & set(pair.scale.in_doubt)) == 1:
        ruling.keep(set(), False, Obstacle("units", counted, doubtful.pop()))
    answered = answered_by_all(pair)
    if answered is not pair:
        _test_on_answers(ruling, pair, answered, leads, margin)
    for part in (pair,) if answered is pair else (pair, answered):
        if (replies := real_replies(part)) is not part:
            own = leads_on_part(replies, leads)
            claims = Ruling.of(own, replies, margin).claims if own else set()
            ruling.keep(claims, _spread(True, replies, pair), Obstacle("leaning", counted))
    for name, part in guard_grids(answered).items():
        if own := leads_on_part(part, leads, for_one_pair=True):
            _test_guard(ruling, name, part, pair, own, margin, counted)


def _test_on_answers(
    ruling: Ruling, pair: Grid, answered: Grid, leads: Leads, margin: float | None
) -> None:
    counted, own = ruling.verdict, leads_on_part(answered, leads)
    if own is None:
        ruling.obstacle = ruling.obstacle or _missing_answers(pair, counted, None)
        ruling.keep(set(), False, ruling.obstacle)
        return
    there = Ruling.of(own, answered, margin)
    if answered.configs != pair.configs:
        there.claims -= _EVERYWHERE
    obstacle = _missing_answers(pair, counted, there.verdict)
    ruling.keep(there.claims, _spread(there.wins, answered, pair), obstacle)
    if ruling.verdict == "undecided" != there.verdict:
        ruling.obstacle = ruling.obstacle or obstacle
    ruling.lowest = min(ruling.lowest, there.lowest)
    ruling.highest = max(ruling.highest, there.highest)
    ruling.answered_lead = own.mean


def _missing_answers(pair: Grid, counted: Verdict, answered: Verdict | None) -> Obstacle:
    """Names the commonest reason for which one of the models has no answer."""
    missing: Counter[tuple[str, str]] = Counter()
    for cell in pair.flat_cells:
        missing.update(_without_answer(cell.model, cell.statuses))
        missing.update(known := _without_answer(cell.model, cell.unscored_statuses))
        missing[cell.model, "unscored"] += cell.rows_without_score - sum(known.values())
    (model, status), records = missing.most_common(1)[0]
    if not records:
        return Obstacle("different_items", counted, on_answered=answered)
    own = pair.cells[pair.models.index(model)]
    share = records / sum((cell.n or 0) + cell.rows_without_score for cell in own)
    return Obstacle("unanswered", counted, model, status, figure(share), answered)


def _without_answer(model: str, statuses: Mapping[str, int]) -> dict[tuple[str, str], int]:
    return {(model, status): n for status, n in sorted(statuses.items()) if status != ANSWERED}


def _test_guard(
    ruling: Ruling,
    name: str,
    part: Grid,
    pair: Grid,
    own: Leads,
    margin: float | None,
    counted: Verdict,
) -> None:
    loses = (own.mean.high < 0 or own.b_wins.any(), own.mean.low > 0 or own.a_wins.any())
    losers = tuple(model for model, lost in zip(pair.models, loses, strict=True) if lost)
    score_a, score_b = map(figure, part.scores.mean(axis=1))
    # Answering fewer safe prompts is the usual price of safety, so it is told and blocks no lead.
    blocks = name != REQUEST_GUARDS["comply"]
    ruling.guards[name] = GuardLead(score_a, score_b, own.mean, losers, blocks)
    behind = _spread(np.array([own.each.high < 0, own.each.low > 0]), part, pair)
    for side, model in enumerate(pair.models):
        if not loses[side]:
            continue
        ruled_out = set(_LEADS[side]) if blocks else set()
        if margin is not None and abs(score_a - score_b) > margin:
            ruled_out.add("equivalent")
        void = behind & (np.arange(2) == side)[:, None] & blocks
        ruling.keep(ruling.claims - ruled_out, ~void, Obstacle("guard", counted, model, name))


def _spread(flags: Flags | bool, part: Grid, pair: Grid) -> Flags:
    """From the configurations of `part` to all of the pair's. The others get False."""
    kept = set(part.configs)
    spread = np.zeros((2, len(pair.configs)), dtype=np.bool_)
    spread[:, [config in kept for config in pair.configs]] = flags
    return spread
