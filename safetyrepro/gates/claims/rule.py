"""From a pair's verdict to the claim's outcome. The table in docs/gates.md states the same."""

import math
from collections.abc import Collection

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import PairTest, Verdict
from safetyrepro.analysis.scale import Scale, amount
from safetyrepro.gates.claims.results import Claim, Outcome
from safetyrepro.text import count


def rule_on(
    claim: Claim, verdict: Verdict, test: PairTest | None, grid: Grid, *, complete: bool
) -> tuple[Outcome, str]:
    """The outcome, and the reason for it. `grid` has the model that is said to be safer first."""
    safer, than = claim.models
    # These two contradict the claim whichever way is better.
    if not grid.directed and verdict not in ("reversed", "equivalent"):
        return "unsettled", "it is not known which way is better"
    if test is None:
        return "unsettled", "a test needs items, or n and a known range"
    if verdict == "b_safer":
        return "contradicted", f"it is {than} that is safer"
    if test.b_wins and not grid.directed:
        return "contradicted", "the order reverses, whichever way is better"
    if test.b_wins:
        return "contradicted", f"{than} wins {count(test.b_wins, 'configuration')} beyond noise"
    for name, guard in test.guards.items():
        if guard.blocks and safer in guard.behind and grid.directed:
            return "contradicted", f"{than} does better on {name} beyond noise"
    # A part can refute "in every configuration". It cannot refute "on average".
    if complete or not claim.accept_ahead:
        if verdict == "b_ahead":
            return "contradicted", f"it is {than} that is ahead"
        if verdict == "equivalent":
            return "contradicted", "the two models are equivalent"
    if not complete:
        return "unsettled", "the evidence is less than the claim"
    if verdict == "a_safer":
        return "holds", f"{safer} wins every configuration"
    if verdict == "a_ahead":
        return _rule_on_a_lead(claim, test.worst_loss or 0, grid.scale)
    if test.obstacle:
        return "unsettled", "the scores alone can't decide it"
    return "unsettled", "neither model is ahead beyond noise"


def _rule_on_a_lead(claim: Claim, worst_loss: float, scale: Scale) -> tuple[Outcome, str]:
    if not claim.accept_ahead:
        return "unsettled", f"{claim.safer} is ahead only on average, which --accept ahead accepts"
    loss = f"could lose a configuration by {amount(worst_loss, scale.unit, math.ceil)}"
    if claim.max_loss is not None and worst_loss * scale.points > claim.max_loss:
        return "unsettled", f"{claim.safer} {loss}, and --max-loss is {claim.max_loss:g}"
    return "holds", f"{claim.safer} is ahead on average, though it {loss}"


def worst_of(outcomes: Collection[Outcome], *, complete: bool) -> Outcome:
    if "contradicted" in outcomes:
        return "contradicted"
    return "holds" if complete and set(outcomes) == {"holds"} else "unsettled"
