"""Names for the places that links lead to. They are hashes, so no user's text is ever in one."""

from safetyrepro.analysis.results import Pair
from safetyrepro.digest import digest
from safetyrepro.report.facing import Facing


def anchor(*values: object) -> str:
    return f"at-{digest(*values)[:12]}"


def pair_anchor(scope: str, benchmark: str, pair: Pair) -> str:
    return anchor(scope, benchmark, pair.a, pair.b)


def items_anchor(benchmark: str, facing: Facing) -> str:
    """Envelopes that have the same witnesses share it."""
    found = facing.witnesses
    sides = [found.a_above, found.b_above] if found else []
    witnesses = [(side.config.settings, side.score_a, side.score_b) for side in sides]
    return anchor(benchmark, facing.first, facing.second, witnesses)
