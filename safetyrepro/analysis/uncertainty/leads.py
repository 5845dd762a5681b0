"""One model's lead over another, in each configuration and on average, with its bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.results import Basis, Interval
from safetyrepro.analysis.uncertainty.bands import PairCells, PairTally
from safetyrepro.analysis.uncertainty.evidence import TAIL, Contrasts, Evidence
from safetyrepro.analysis.uncertainty.records import RecordEvidence
from safetyrepro.analysis.uncertainty.sources import Sources, random_numbers
from safetyrepro.analysis.uncertainty.tails import Floats

_NOISE_RESAMPLES = 1000


@dataclass(frozen=True)
class Range:
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Leads:
    """Positive where the pair's first model is better. Arrays go by configuration."""

    basis: Basis
    items: int
    clusters: int
    estimate: Floats
    standard_error: Floats
    each: Range
    band: Range
    farthest: float
    """From zero, of all the one-sided bounds."""
    mean: Interval
    mean_standard_error: float
    tail: float
    band_tail: float
    noise_flips: NDArray[np.int16]

    @property
    def a_wins(self) -> NDArray[np.bool_]:
        return self.band.low > 0

    @property
    def b_wins(self) -> NDArray[np.bool_]:
        return self.band.high < 0

    def widened(self, slack: Floats) -> "Leads":
        """If each configuration's lead could be off by its `slack`, whatever the noise."""
        return replace(
            self,
            each=Range(self.each.low - slack, self.each.high + slack),
            band=Range(self.band.low - slack, self.band.high + slack),
            farthest=self.farthest + float(slack.max()),
            mean=Interval.of(self.mean.low - slack.mean(), self.mean.high + slack.mean()),
        )


def measure_leads(
    grid: Grid, evidence: Evidence, pairs: Sequence[tuple[int, int]], options: Options, family: int
) -> list[Leads]:
    """`family` is the number of pairs that share the 5%."""
    cells = PairCells(*grid.cell_numbers[np.array(pairs).T[:: grid.sign]])
    by_config = evidence.differences(cells.first.ravel(), cells.second.ravel())
    tally = PairTally(evidence, cells, by_config.standard_error.reshape(cells.first.shape))
    stream = partial(random_numbers, options.seed, grid.benchmark)
    for noise in evidence.null_draws(stream("noise"), min(options.resamples, _NOISE_RESAMPLES)):
        tally.add_null(noise)
    tail = TAIL / family
    band_tails = np.full(len(pairs), tail / len(grid.configs))
    # Max-t needs records, and is calibrated at 5%. Anything else keeps Bonferroni's bound.
    if isinstance(evidence, RecordEvidence) and family == 1 and len(grid.configs) > 1:
        for noise in evidence.noise_draws(stream("items"), options.resamples):
            tally.add_largest_t(noise)
        band_tails = tally.band_tails()
    return _leads(evidence, cells, by_config, tail, band_tails, tally.noise_flips())


def leads_on_part(part: Grid, whole: Leads, *, for_one_pair: bool = False) -> Leads | None:
    """Two models' leads on some of their items or configurations, at the levels of `whole`.

    With `for_one_pair`, the pair has 5% to itself, half for the mean and half for the band.
    None if nothing is left.
    """
    if not part.configs or (evidence := Sources.of(part).covering()) is None:
        return None
    cells = PairCells(*part.cell_numbers[:: part.sign, None])
    by_config = evidence.differences(cells.first.ravel(), cells.second.ravel())
    tail = TAIL / min(len(part.configs), 2) if for_one_pair else whole.tail
    band_tails = np.array([whole.band_tail * tail / whole.tail])
    return _leads(evidence, cells, by_config, tail, band_tails, whole.noise_flips[None])[0]


def _leads(
    evidence: Evidence,
    cells: PairCells,
    by_config: Contrasts,
    tail: float,
    band_tails: Floats,
    flips: NDArray[np.int16],
) -> list[Leads]:
    first, second = cells.first, cells.second
    pairs, configs = first.shape
    means = evidence.contrasts(evidence.means_of(first) - evidence.means_of(second))
    errors = by_config.standard_error.reshape(first.shape)
    each = _bounds(by_config, tail, pairs)
    band = _bounds(by_config, np.repeat(band_tails, configs), pairs)
    one_sided = _bounds(by_config, 2 * tail, pairs)
    mean = _bounds(means, tail, pairs)
    estimate = by_config.estimate.reshape(first.shape)
    return [
        Leads(
            basis=evidence.basis,
            items=int(np.median(evidence.items[[first[at], second[at]]].min(axis=0))),
            clusters=round(np.median(evidence.clusters[[first[at], second[at]]].min(axis=0))),
            estimate=estimate[at],
            standard_error=errors[at],
            each=Range(*each[:, at]),
            band=Range(*band[:, at]),
            farthest=float(np.abs(one_sided[:, at]).max()),
            mean=Interval.of(*mean[:, at, 0]),
            mean_standard_error=float(means.standard_error[at]),
            tail=tail,
            band_tail=float(band_tails[at]),
            noise_flips=flips[at],
        )
        for at in range(pairs)
    ]


def _bounds(contrasts: Contrasts, tail: Floats | float, pairs: int) -> Floats:
    """By side, pair and configuration. Rounded, so that rounding error wins nothing."""
    return np.round(contrasts.interval(tail), DIGITS).reshape(2, pairs, -1)
