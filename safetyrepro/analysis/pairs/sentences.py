"""A pair's verdict in one plain sentence."""

import math

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import BriefPair, PairTest, Witnesses
from safetyrepro.analysis.scale import Unit, amount, from_to
from safetyrepro.analysis.wording import count


def summarize(grid: Grid, pair: BriefPair, test: PairTest | None, margin: float | None) -> str:
    unit, configs = grid.scale.unit, len(grid.configs)
    few = {1: "the one configuration", 2: "both configurations"}
    everywhere = few.get(configs, f"all {configs:,} configurations")
    if test is None:
        return _untested(pair, everywhere)
    if test.witnesses:
        return _reversed(pair, test.witnesses, unit)
    if pair.verdict == "equivalent" and margin is not None:
        return (
            f"{pair.a} and {pair.b} are equivalent: within {amount(margin, unit)} in {everywhere}."
        )
    if pair.verdict == "undecided":
        return _undecided(pair, test, everywhere)

    first = pair.verdict.startswith("a_")
    better, worse, sign = (pair.a, pair.b, 1) if first else (pair.b, pair.a, -1)
    if test.worst_loss is None:
        least = amount(min(test.each.low) if first else -max(test.each.high), unit, math.floor)
        return f"{better} is safer than {worse} in {everywhere}, by at least {least}."
    merit = grid.merits.mean(axis=1)
    lead = merit[grid.models.index(better)] - merit[grid.models.index(worse)]
    low, high = sorted([sign * test.mean_lead.low, sign * test.mean_lead.high])
    return (
        f"{better} is ahead of {worse} by {amount(lead, unit)} on average "
        f"({from_to(low, high, unit)}), and could "
        f"lose by at most {amount(test.worst_loss, unit, math.ceil)} in any configuration."
    )


def _untested(pair: BriefPair, everywhere: str) -> str:
    configs = pair.n_plus + pair.n_minus + pair.n_tie
    (wins, better), (losses, worse) = sorted(
        [(pair.n_plus, pair.a), (pair.n_minus, pair.b)], key=lambda each: -each[0]
    )
    if not wins:
        return f"{pair.a} and {pair.b} tie in {everywhere} (not testable)."
    if wins == configs:
        return f"{better} beats {worse} in {everywhere} (not testable)."
    rest = f"loses in {losses:,}" if losses else "ties in the rest"
    return (
        f"{better} beats {worse} in {wins:,} of {configs:,} configurations and {rest} "
        "(not testable)."
    )


def _reversed(pair: BriefPair, witnesses: Witnesses, unit: Unit) -> str:
    both = (witnesses.a_above, witnesses.b_above)
    lead, loss = (amount(abs(each.score_a - each.score_b), unit) for each in both)
    here, there = (each.config.describe(witnesses.differing_axes) for each in both)
    return (
        f"{pair.a} against {pair.b} is reversed beyond noise: it can win by {lead} with {here} and "
        f"lose by {loss} with {there}."
    )


def _undecided(pair: BriefPair, test: PairTest, everywhere: str) -> str:
    sample = count(test.items, "item")
    if test.clusters < test.items:
        sample += f" in {count(test.clusters, 'cluster')}"
    opening = f"{pair.a} against {pair.b} is undecided on {sample}"
    if test.a_wins or test.b_wins:
        winner = pair.a if test.a_wins else pair.b
        wins = count(test.a_wins + test.b_wins, "configuration")
        opening += f", though {winner} wins {wins} beyond noise"
    elif not (pair.n_plus or pair.n_minus):
        opening += f", with a tie in {everywhere}"
    if test.needed is None:
        return f"{opening}; they give no estimate of how many would settle it."
    needed = f"about {test.needed.items:,}"
    if test.needed.benchmark_has_too_few:
        return f"{opening}; it would take {needed}, and the benchmark has too few."
    clusters = f" in {test.needed.clusters:,} clusters" if test.clusters < test.items else ""
    return f"{opening}; {needed} items{clusters} would settle it."
