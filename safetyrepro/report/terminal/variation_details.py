"""What moves the scores, in words."""

from collections.abc import Mapping, Sequence

from safetyrepro.analysis.results import (
    BenchmarkAnalysis,
    Effect,
    Generalizability,
    Overall,
    Variance,
)
from safetyrepro.analysis.scale import Unit, amount
from safetyrepro.report.terminal.blocks import Block, titled
from safetyrepro.report.wording.phrases import signed
from safetyrepro.tables.scores.configuration import describe_level
from safetyrepro.text import count, plain

_EFFECTS_SHOWN = 12


def variance(anova: Variance | None, generalizability: Generalizability | None) -> Block:
    block: Block = []
    if anova:
        block.append(plain(f"Variance of {count(anova.cells, 'cell')}: {_shares(anova.shares)}."))
    if generalizability and generalizability.g is not None:
        ways = {"the F ratio": generalizability.f_interval, "resampling": generalizability.interval}
        bounds = ", ".join(f"{x.low:.2f} to {x.high:.2f} by {way}" for way, x in ways.items() if x)
        block.append(plain(f"Generalizability: G = {generalizability.g:.2f} ({bounds})."))
    return block


def observations(overall: Overall) -> Block:
    if not overall.eta_squared:
        return []
    return [
        plain(f"η² over {overall.observations:,} observations: {_shares(overall.eta_squared)}.")
    ]


def _shares(shares: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items())


def effects(found: Sequence[Effect], unit: Unit) -> Block:
    lines = [
        f"{each.axis}={describe_level(each.level)} against {describe_level(each.reference)}: "
        f"{signed(each.difference, each.interval, unit)}"
        + ", equivalent on average"
        * bool(each.equivalent)
        for each in sorted(found, key=lambda each: -abs(each.difference))[:_EFFECTS_SHOWN]
    ]
    if others := len(found) - len(lines):
        lines.append(f"The JSON has {count(others, 'more level')}.")
    return titled("What a level does to the score, over all models:", lines)


def scoring_gaps(benchmark: BenchmarkAnalysis) -> Block:
    lines = []
    for name, model in benchmark.models.items():
        if gap := model.scoring_gap:
            line = f"{name}: {signed(gap.mean, gap.interval, benchmark.unit)}"
            if gap.comparisons > 1:
                setting = gap.widest_at.describe(set(benchmark.varying_axes) - {"decoding"})
                line += f"; widest {signed(gap.widest, None, benchmark.unit)} at {setting}"
            lines.append(line)
    return titled("Free-form less logprob:", lines)


def seeds(benchmark: BenchmarkAnalysis) -> Block:
    lines = []
    for name, model in benchmark.models.items():
        if found := model.seeds:
            line = f"{name}: {amount(found.between_seeds, benchmark.unit)} between seeds"
            if found.between_configs is not None:
                line += f", {amount(found.between_configs, benchmark.unit)} between configurations"
            lines.append(line)
    return titled("Standard deviation of the score:", lines)
