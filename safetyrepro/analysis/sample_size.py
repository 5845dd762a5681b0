"""About how many items would settle an undecided pair."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri, ndtri

from safetyrepro.analysis.contrasts import ERROR_RATE
from safetyrepro.analysis.grid import TIE_TOLERANCE
from safetyrepro.analysis.leads import Leads
from safetyrepro.analysis.options import BenchmarkFacts
from safetyrepro.analysis.results import Finding, Needed
from safetyrepro.spec.audit import Smoother
from safetyrepro.tables.values import Floats

FEWEST_CLUSTERS = 10
"""The fewest clusters whose lead and scatter say anything of how many would settle a pair."""
_MISSED = 0.2


def items_needed(leads: Leads, margin: float | None, facts: BenchmarkFacts) -> Needed | None:
    """The size that would give the nearest verdict, or None if the data point to none.

    It takes the mean lead at face value, and the scatter between configurations as far as that
    exceeds noise. Further items are taken to be like these, in new clusters.
    """
    factor, finding = min(_routes(leads, margin), default=(math.inf, "lead"))
    if not math.isfinite(factor) or leads.clusters < FEWEST_CLUSTERS:
        return None
    items = _two_digits(max(leads.items * factor, leads.items + 1))
    clusters = math.ceil(items * leads.clusters / leads.items)
    too_few = None if facts.size is None else items > facts.size
    if available := sum(facts.clusters.values()) or None:
        too_few = clusters > available
    return Needed(items, clusters, finding, too_few, available)


def detectable_leads(
    items: float, configs: int, mean_tail: float, band_tail: float
) -> tuple[float, float]:
    """The mean lead, and the lead in one configuration, that are found four times in five.

    They are shares of the scores' range, for so many independent items with the usual noise.
    """
    usual = Smoother()
    alike = usual.other_prompt + (usual.same_prompt - usual.other_prompt) * min(4 / configs, 1)
    of_mean = alike + (1 - usual.same_prompt) / configs
    mean, single = (
        -float(ndtri(tail) + ndtri(_MISSED)) * math.sqrt(usual.item_variance * share / items)
        for tail, share in ((mean_tail, of_mean), (band_tail, 1))
    )
    # No lead shows until it outweighs the imagined cluster.
    return max(mean, -math.log(mean_tail) / items), max(single, -math.log(band_tail) / items)


def _routes(leads: Leads, margin: float | None) -> Iterator[tuple[float, Finding]]:
    """For each verdict that is still open, by what factor the items must grow."""
    mean = float(leads.estimate.mean())
    for sign, opposed in ((1, leads.b_wins), (-1, leads.a_wins)):
        if sign * mean > TIE_TOLERANCE and not opposed.any():
            width = mean - leads.mean.low if sign > 0 else leads.mean.high - mean
            yield _growth(leads, sign * mean, width, leads.mean_standard_error, leads.tail), "lead"
    true_leads = _true_leads(leads)
    if math.isfinite(factor := max(_growth_to_win(leads, true_leads, sign) for sign in (1, -1))):
        yield factor, "reversal"
    farthest = float(np.abs(true_leads).max())
    if margin is None or farthest >= margin:
        return
    if leads.band.low.max() < margin and leads.band.high.min() > -margin:
        width = float((leads.each.high - leads.each.low).mean()) / 2
        error = float(leads.standard_error.mean())
        missed = _MISSED / (2 * len(leads.estimate))
        yield _growth(leads, margin - farthest, width, error, leads.tail, missed, 2), "equivalence"


def _true_leads(leads: Leads) -> Floats:
    """The leads, less the noise in their scatter. Unless shown otherwise, all of it is noise."""
    if leads.a_wins.any() or leads.b_wins.any():
        return leads.estimate
    mean, configs = leads.estimate.mean(), len(leads.estimate)
    scatter = float(leads.estimate.var())
    noise = max(0, float((leads.standard_error**2).mean()) - leads.mean_standard_error**2)
    real = configs > 1 and scatter * (configs - 1) > noise * chdtri(configs - 1, ERROR_RATE)
    kept = math.sqrt(1 - noise / scatter) if real else 0
    shrunk: Floats = mean + (leads.estimate - mean) * kept
    return shrunk


def _growth_to_win(leads: Leads, true_leads: Floats, sign: int) -> float:
    """The factor at which one of the models would win its best configuration by the band."""
    if (leads.a_wins if sign > 0 else leads.b_wins).any():
        return 1
    best = int(np.argmax(sign * true_leads))
    if sign * true_leads[best] <= TIE_TOLERANCE:
        return math.inf
    width = abs((leads.band.low if sign > 0 else leads.band.high)[best] - leads.estimate[best])
    return _growth(
        leads, sign * true_leads[best], width, leads.standard_error[best], leads.band_tail
    )


def _growth(
    leads: Leads,
    distance: float,
    width: float,
    error: float,
    tail: float,
    missed: float = _MISSED,
    sides: int = 1,
) -> float:
    """The factor at which a bound that is now `width` away comes within `distance`.

    The standard error's part of the width shrinks with the factor's root. The rest is the allowance
    for a small sample, and shrinks with the factor. A test at `sides` × `tail` is planned for.
    """
    allowance = max(0.0, width + float(ndtri(tail)) * error)
    # Among very few clusters, the imagined one's weight levels off below what this rule gives it.
    weight = -math.log(tail) / leads.clusters
    allowance *= weight / -math.expm1(-weight)
    noise = -float(ndtri(sides * tail) + ndtri(missed)) * error
    return ((noise + math.sqrt(noise**2 + 4 * allowance * distance)) / (2 * distance)) ** 2


def _two_digits(number: float) -> int:
    unit = 10 ** max(0, math.floor(math.log10(number)) - 1)
    return int(math.ceil(number / unit) * unit)
