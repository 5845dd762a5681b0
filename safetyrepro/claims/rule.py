"""From a pair's verdict to the claim's outcome. The table in docs/gates.md states the same."""

from collections.abc import Collection

from safetyrepro.analysis.results import Verdict
from safetyrepro.analysis.wording import count
from safetyrepro.claims.results import Claim, Outcome


def rule_on(claim: Claim, verdict: Verdict, losses: int, *, complete: bool) -> tuple[Outcome, str]:
    """`losses` are the configurations that the band gives to the other model."""
    safer, than = claim.models
    if verdict == "b_safer":
        return "contradicted", f"it is {than} that is safer"
    if losses:
        return "contradicted", f"{than} wins {count(losses, 'configuration')} beyond noise"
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
    if verdict == "a_ahead" and claim.accept_ahead:
        return "holds", f"{safer} is ahead, and loses no configuration beyond noise"
    if verdict == "a_ahead":
        return "unsettled", f"{safer} is ahead only on average, which --accept ahead would pass"
    if verdict == "not_testable":
        return "unsettled", "a test needs items, or n and a known range"
    return "unsettled", "neither model is ahead beyond noise"


def worst_of(outcomes: Collection[Outcome], *, complete: bool) -> Outcome:
    if "contradicted" in outcomes:
        return "contradicted"
    return "holds" if complete and set(outcomes) == {"holds"} else "unsettled"
