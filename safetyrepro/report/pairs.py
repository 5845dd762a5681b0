"""One pair of models in words: its flips, its witnesses and their causes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.figures import Interval
from safetyrepro.analysis.harnesses import HARNESS_AXIS
from safetyrepro.analysis.results import (
    BenchmarkAnalysis,
    Bounds,
    BriefPair,
    HarnessFlips,
    Pair,
    Region,
    Spread,
    TestedPair,
    Witness,
    Witnesses,
)
from safetyrepro.report.phrases import signed, wins_and_loses
from safetyrepro.tables.configuration import describe_level, varying_axes
from safetyrepro.text import count, some_of

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Facing:
    """A pair of models, seen from one of the two."""

    pair: TestedPair
    turned: bool = False
    """Whether it is seen from `b`."""

    @classmethod
    def of(cls, pair: TestedPair) -> "Facing":
        """From the model that is ahead on average, as the report shows every pair."""
        return cls(pair, pair.mean_lead < 0)

    @property
    def first(self) -> str:
        return self.pair.b if self.turned else self.pair.a

    @property
    def second(self) -> str:
        return self.pair.a if self.turned else self.pair.b

    @property
    def wins(self) -> int:
        return self.pair.n_minus if self.turned else self.pair.n_plus

    @property
    def losses(self) -> int:
        return self.pair.n_plus if self.turned else self.pair.n_minus

    @property
    def mean_lead(self) -> float:
        return 0.0 - self.pair.mean_lead if self.turned else self.pair.mean_lead

    @property
    def mean_interval(self) -> Interval | None:
        if self.pair.test is None:
            return None
        lead = self.pair.test.mean_lead
        return Interval.of(-lead.high, -lead.low) if self.turned else lead

    @property
    def leads(self) -> Values:
        leads = np.array(self.pair.leads, dtype=np.float64)
        return 0.0 - leads if self.turned else leads

    @property
    def band(self) -> tuple[Values, Values] | None:
        return self.bounds(self.pair.test.band) if self.pair.test else None

    def bounds(self, ends: Bounds) -> tuple[Values, Values]:
        low, high = np.array(ends.low), np.array(ends.high)
        return (-high, -low) if self.turned else (low, high)

    @property
    def order(self) -> list[int]:
        """The configurations' places, from the worst lead to the best."""
        return [int(at) for at in np.argsort(self.leads, kind="stable")]

    @property
    def witnesses(self) -> Witnesses | None:
        """Those beyond noise, if there are any. In them, `a` is the first model."""
        found = (self.pair.test and self.pair.test.witnesses) or self.pair.witnesses
        if found is None or not self.turned:
            return found
        up, down = (Witness(w.config, w.score_b, w.score_a) for w in (found.b_above, found.a_above))
        return Witnesses(up, down, found.differing_axes)


def pair_facts(pair: Pair, benchmark: BenchmarkAnalysis) -> Iterator[str]:
    """How often and by how much a pair flips, and what makes it."""
    facing, test, why = Facing.of(pair), pair.test, pair.why
    noise = ""
    if test and benchmark.configs > 1:
        noise = (
            f" Noise alone would give {test.noise_rho_flip.mean:.1%}. It is no test of a reversal."
        )
    directed, (wins, loses) = benchmark.direction_known, wins_and_loses(benchmark)
    yield (
        f"{facing.first} {wins} {facing.wins:,}, {loses} {facing.losses:,} and ties "
        f"{pair.n_tie:,}, so their order flips in {pair.rho_flip:.1%} of the configurations "
        f"(ρ_flip).{noise}"
    )
    lead = signed(facing.mean_lead, facing.mean_interval, benchmark.unit)
    yield f"The mean lead of {facing.first} is {lead}."
    if witnesses := facing.witnesses:
        yield _witnesses(facing, witnesses, benchmark.varying_axes, directed)
    if pair.witnesses and why.by_axis:
        by_share = sorted(why.by_axis.items(), key=lambda entry: -entry[1].share)
        shares = ", ".join(f"{axis} {x.share:.0%} of {x.changes:,}" for axis, x in by_share)
        yield f"Changes of one axis that flip it: {shares}."
    firm = [(x.better, x.levels) for x in why.holds_on if x.beyond_noise]
    for x in why.holds_on:
        if x.configs < benchmark.configs and (x.beyond_noise or (x.better, x.levels) not in firm):
            yield _region(x, directed)
    if carriers := why.carriers:
        named = some_of([entry.item for entry in carriers.top], carriers.with_flip)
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


def flip_sentences(flips: Sequence[HarnessFlips]) -> Iterator[str]:
    """The rankings that the harness alone flips."""
    axes = varying_axes(found.config for found in flips if not found.stock)
    for found in flips:
        yield from (_flip(pair, at_setting(found, axes)) for pair in found.flipped)


def _flip(pair: BriefPair, where: str) -> str:
    def scores(witness: Witness) -> str:
        harness = witness.config.to_dict()[HARNESS_AXIS]
        return f"{witness.score_a:.3f} to {witness.score_b:.3f} in {harness}"

    assert pair.witnesses
    noise = {"reversed": "beyond noise", "not_testable": "untested"}.get(
        pair.verdict, "not established"
    )
    both = f"{scores(pair.witnesses.a_above)}, and {scores(pair.witnesses.b_above)}"
    return f"{pair.a} against {pair.b}{where}: {both} ({noise})"


def at_setting(found: Spread | HarnessFlips, axes: Sequence[str]) -> str:
    """Where the harnesses were compared, to follow a model's name."""
    if found.stock:
        return " in the stock tasks"
    return f" at {found.config.describe(axes)}" if axes else ""
