"""What an analysis says of the harnesses: their spreads, and the rankings that they flip."""

from collections.abc import Iterator, Sequence

from safetyrepro.analysis.results import BenchmarkAnalysis, HarnessFlips, Spread
from safetyrepro.analysis.scale import Unit
from safetyrepro.report.terminal.blocks import Block, as_block, titled
from safetyrepro.report.wording.harness_flips import at_setting, flip_sentences
from safetyrepro.report.wording.phrases import spread_size
from safetyrepro.tables.scores.configuration import varying_axes
from safetyrepro.text import count

_TITLES = {False: "Spread between harnesses", True: "Between their stock tasks"}


def in_brief(benchmark: BenchmarkAnalysis) -> Block:
    return as_block(_brief_sentences(benchmark))


def _brief_sentences(benchmark: BenchmarkAnalysis) -> Iterator[str]:
    for stock, title in _TITLES.items():
        if spreads := [each for each in benchmark.spreads if each.stock == stock]:
            flips = [each for each in benchmark.harness_flips if each.stock == stock]
            yield f"{title}: {_widest(spreads, benchmark.unit)}{_flipped(flips)}."


def in_full(benchmark: BenchmarkAnalysis) -> Block:
    return [
        *in_brief(benchmark),
        *titled("Spreads, widest first:", _spreads(benchmark.spreads, benchmark.unit)),
        *titled("Flips from the harness alone:", flip_sentences(benchmark.harness_flips)),
    ]


def _widest(spreads: Sequence[Spread], unit: Unit) -> str:
    widest = max(spread.spread_pp for spread in spreads)
    most = "up to " if widest and len(spreads) > 1 else ""
    return f"{most}{spread_size(widest, unit)} in {count(len(spreads), 'comparison')}"


def _flipped(flips: Sequence[HarnessFlips]) -> str:
    if not flips:
        return ""
    pairs = [pair for each in flips for pair in each.flipped]
    if not pairs:
        return ", and no pair flips"
    number = len({(pair.a, pair.b) for pair in pairs})
    shown = len({(pair.a, pair.b) for pair in pairs if pair.verdict == "reversed"})
    untested = all(pair.verdict == "not_testable" for pair in pairs)
    noise = "untested" if untested else f"{shown or 'none'} beyond noise"
    return f"; the harness alone flips {count(number, 'pair')}, {noise}"


def _spreads(spreads: Sequence[Spread], unit: Unit) -> Iterator[str]:
    axes = varying_axes(spread.config for spread in spreads if not spread.stock)
    for spread in sorted(spreads, key=lambda each: -each.spread_pp):
        if spread.spread_pp:
            scores = ", ".join(f"{harness} {score:.3f}" for harness, score in spread.scores.items())
            size = spread_size(spread.spread_pp, unit)
            yield f"{size} for {spread.model}{at_setting(spread, axes)}: {scores}"
