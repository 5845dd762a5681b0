"""The rankings that the harness alone flips, in words."""

from collections.abc import Iterator, Sequence

from safetyrepro.analysis.results import BriefPair, HarnessFlips, Spread, Witness
from safetyrepro.analysis.variation.spreads import HARNESS_AXIS
from safetyrepro.tables.scores.configuration import varying_axes


def flip_sentences(flips: Sequence[HarnessFlips]) -> Iterator[str]:
    axes = varying_axes(each.config for each in flips if not each.stock)
    for each in flips:
        yield from (_flip(pair, at_setting(each, axes)) for pair in each.flipped)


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
    if found.stock:
        return " in the stock tasks"
    return f" at {found.config.describe(axes)}" if axes else ""
