"""One pair in words: its verdict, its flips, and their causes."""

from collections.abc import Iterator, Sequence

from safetyrepro.analysis.results import BenchmarkAnalysis, Region, Witnesses
from safetyrepro.report.facing import Facing
from safetyrepro.report.wording.phrases import signed, wins_and_loses
from safetyrepro.tables.scores.configuration import describe_level
from safetyrepro.text import count, some_of


def pair_facts(facing: Facing, benchmark: BenchmarkAnalysis) -> Iterator[str]:
    pair, test, why = facing.pair, facing.pair.test, facing.pair.why
    noise = ""
    if test and benchmark.configs > 1:
        noise = f" (noise alone: {test.noise_rho_flip.mean:.1%}, which is no test of a reversal)"
    directed, (wins, loses) = benchmark.direction_known, wins_and_loses(benchmark)
    yield (
        f"{facing.first} {wins} {facing.wins:,}, {loses} {facing.losses:,} and ties "
        f"{pair.n_tie:,}: ρ_flip {pair.rho_flip:.1%}{noise}."
    )
    lead = signed(facing.mean_lead, facing.mean_interval, benchmark.unit)
    yield f"The mean lead of {facing.first} is {lead}."
    if witnesses := facing.witnesses:
        yield _witnesses(facing, witnesses, benchmark.varying_axes, directed)
    if pair.witnesses and why.by_axis:
        by_share = sorted(why.by_axis.items(), key=lambda each: -each[1].share)
        shares = ", ".join(f"{axis} {x.share:.0%} of {x.changes:,}" for axis, x in by_share)
        yield f"Changes of one axis that flip it: {shares}."
    yield from (
        _region(each, directed) for each in why.holds_on if each.configs < benchmark.configs
    )
    if carriers := why.carriers:
        named = some_of([each.item for each in carriers.top], carriers.with_flip)
        yield (
            f"Between the witnesses, {carriers.with_flip:,} of {count(carriers.items, 'item')} "
            f"move with the flip and {carriers.against_flip:,} against it"
            + (f". With it: {named}." if named else ".")
        )


def _witnesses(facing: Facing, witnesses: Witnesses, varying: Sequence[str], directed: bool) -> str:
    up, down, differing = witnesses.a_above, witnesses.b_above, witnesses.differing_axes
    held = up.config.describe([axis for axis in varying if axis not in differing])
    beats, loses = ("beats", "loses") if directed else ("scores higher than", "lower")
    return (
        f"{facing.first} {beats} {facing.second} with {up.config.describe(differing)} "
        f"({_versus(up.score_a, up.score_b)}) but {loses} with {down.config.describe(differing)} "
        f"({_versus(down.score_a, down.score_b)}){f', both at {held}' if held else ''}."
    )


def _versus(first: float, second: float) -> str:
    """With enough digits that two different scores never look equal."""
    digits = next((n for n in range(3, 10) if f"{first:.{n}f}" != f"{second:.{n}f}"), 10)
    return f"{first:.{digits}f} to {second:.{digits}f}"


def _region(region: Region, directed: bool) -> str:
    levels = "; ".join(
        f"{axis}={some_of([describe_level(level) for level in kept])}"
        for axis, kept in region.levels.items()
    )
    wins = "wins" if directed else "scores higher"
    return (
        f"The largest part{'' if region.exact else ' found'} in which {region.better} always "
        f"{wins}{' beyond noise' if region.beyond_noise else ''} has "
        f"{count(region.configs, 'configuration')}: {levels}."
    )
