"""One model's lead over another, in each configuration and on average, with its bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from safetyrepro.analysis.contrasts import ERROR_RATE, TAIL, Contrasts, Evidence, batches
from safetyrepro.analysis.evidence import RecordEvidence, Sources, random_numbers
from safetyrepro.analysis.figures import Interval
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.labels import LabelledEvidence, smallest_sample
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.results import Basis
from safetyrepro.analysis.sequential import RungTests
from safetyrepro.tables.values import Flags, Floats, Indices

# The largest t of a resample is rounded up to a hundredth, and counted. Six is past any bound.
_PER_UNIT, _LEVELS = 100, 601
# Relative to the largest standard error, what rounding error leaves of none.
_NO_VARIANCE = 1e-9

_NOISE_RESAMPLES = 1000


@dataclass(frozen=True)
class PairCells:
    """By pair and configuration, the cells of the pair's two models."""

    first: Indices
    second: Indices


class ResampleCounts:
    """Counts how wide a band must be, and how often noise flips a pair, over batches of draws."""

    def __init__(self, evidence: Evidence, cells: PairCells, errors: Floats) -> None:
        self._cells = cells
        self._varies = errors > _NO_VARIANCE * errors.max()
        # In this unit, scores of any size fit in single precision.
        self._unit = errors.max() or 1
        scales = _PER_UNIT * self._unit / np.where(self._varies, errors, np.inf)
        self._scales = scales.astype(np.float32)
        # Scores move in steps of one item, so half a step from zero is a tie.
        steps = np.minimum(evidence.step[cells.first], evidence.step[cells.second])
        self._ties = np.maximum(steps / 2, np.where(self._varies, 0, np.inf))
        self._largest_t = np.zeros((len(errors), _LEVELS), dtype=np.int32)
        self._flips: list[NDArray[np.int16]] = []

    def add_null(self, draws: Floats) -> None:
        noise = np.ascontiguousarray(draws.T)
        flips = np.empty((len(self._ties), noise.shape[1]), dtype=np.int16)
        for pairs in batches(len(flips), self._ties.shape[1] * noise.shape[1]):
            leads = noise[self._cells.first[pairs]] - noise[self._cells.second[pairs]]
            ties = self._ties[pairs, :, None]
            flips[pairs] = np.minimum((leads > ties).sum(axis=1), (leads < -ties).sum(axis=1))
        self._flips.append(flips)

    def add_largest_t(self, draws: Floats) -> None:
        noise = np.ascontiguousarray(draws.T / self._unit, dtype=np.float32)
        for pairs in batches(len(self._scales), self._scales.shape[1] * noise.shape[1]):
            t = noise[self._cells.first[pairs]]
            t -= noise[self._cells.second[pairs]]
            np.abs(t, out=t)
            t *= self._scales[pairs, :, None]
            levels = np.ceil(np.minimum(t.max(axis=1), _LEVELS - 1)).astype(np.intp)
            levels += _LEVELS * np.arange(len(levels))[:, None]
            counted = np.bincount(levels.ravel(), minlength=_LEVELS * len(levels))
            self._largest_t[pairs] += counted.reshape(-1, _LEVELS).astype(np.int32)

    def noise_flips(self) -> NDArray[np.int16]:
        """By pair and resample, min(N₊, N₋) if the pair were equal in every configuration."""
        return np.hstack(self._flips)

    def band_tails(self) -> Floats:
        """By pair, the tail that each configuration may leave, for 95% over all of them.

        The max-t quantile says how many independent tests the configurations amount to. One with
        no variance shows nothing of its kinship with the others, so it counts as a whole test.
        """
        reached = np.cumsum(self._largest_t, axis=1)
        critical = np.argmax(reached >= (1 - ERROR_RATE) * reached[:, -1:], axis=1) / _PER_UNIT
        tests = np.maximum(TAIL / ndtr(-critical), 1) * self._varies.any(axis=1)
        tests += (~self._varies).sum(axis=1)
        tails: Floats = TAIL / np.minimum(tests, self._varies.shape[1])
        return tails


@dataclass(frozen=True)
class Ends:
    """Lower and upper bounds, by configuration."""

    low: Floats
    high: Floats


@dataclass(frozen=True)
class Leads:
    """A pair's leads with their bounds, positive where its first model is better.

    Arrays go by configuration.
    """

    basis: Basis
    items: int
    clusters: int
    estimate: Floats
    standard_error: Floats
    each: Ends
    band: Ends
    farthest: float
    """How far from zero the farthest one-sided bound lies."""
    mean: Interval
    mean_standard_error: float
    tail: float
    band_tail: float
    noise_flips: NDArray[np.int16]
    tests: RungTests | None = None
    """An audit's tests, from which the bounds come."""
    corrected: bool = False
    """Whether they allow for a grader's errors."""

    @classmethod
    def of_audit(cls, tests: RungTests) -> "Leads":
        """The leads at an audit's rungs. Its noise floor is left to `measure_leads`."""
        each, band, mean = tests.lows("each"), tests.lows("band"), tests.mean_lows
        return cls(
            basis="items",
            items=tests.common.items,
            clusters=tests.common.clusters,
            estimate=tests.estimate,
            standard_error=tests.error,
            each=Ends(each[0], -each[1]),
            band=Ends(band[0], -band[1]),
            farthest=tests.common.farthest,
            mean=Interval.of(mean[0], -mean[1]),
            mean_standard_error=tests.common.mean_error,
            tail=tests.tail("mean", tests.last),
            band_tail=tests.tail("band", tests.last),
            noise_flips=np.zeros(1, dtype=np.int16),
            tests=tests,
        )

    @property
    def mean_estimate(self) -> float:
        return self.tests.common.mean_estimate if self.tests else float(self.estimate.mean())

    @property
    def a_wins(self) -> Flags:
        return self.band.low > 0

    @property
    def b_wins(self) -> Flags:
        return self.band.high < 0

    def widened(self, slack: Floats) -> "Leads":
        """The leads if each configuration's could be off by its `slack`, whatever the noise."""
        return replace(
            self,
            each=Ends(self.each.low - slack, self.each.high + slack),
            band=Ends(self.band.low - slack, self.band.high + slack),
            farthest=self.farthest + float(slack.max()),
            mean=Interval.of(self.mean.low - slack.mean(), self.mean.high + slack.mean()),
        )


def measure_leads(
    grid: Grid, evidence: Evidence, pairs: Sequence[tuple[int, int]], options: Options, family: int
) -> list[Leads]:
    """The leads of these pairs of models. `family` is the number of pairs that share the 5%."""
    cells = PairCells(*grid.cell_numbers[np.array(pairs).T[:: grid.sign]])
    by_config = evidence.differences(cells.first.ravel(), cells.second.ravel())
    counts = ResampleCounts(evidence, cells, by_config.standard_error.reshape(cells.first.shape))
    stream = partial(random_numbers, options.seed, grid.benchmark)
    for noise in evidence.null_draws(stream("noise"), min(options.resamples, _NOISE_RESAMPLES)):
        counts.add_null(noise)
    tail = TAIL / family
    band_tails = np.full(len(pairs), tail / len(grid.configs))
    # Max-t needs records, and is calibrated at 5%. Anything else keeps Bonferroni's bound.
    if isinstance(evidence, RecordEvidence) and family == 1 and len(grid.configs) > 1:
        for noise in evidence.noise_draws(stream("items"), options.resamples):
            counts.add_largest_t(noise)
        band_tails = counts.band_tails()
    return _leads(evidence, cells, by_config, tail, band_tails, counts.noise_flips())


def leads_on_part(part: Grid, whole: Leads, *, for_one_pair: bool = False) -> Leads | None:
    """Two models' leads on some of their items or configurations, at the levels of `whole`.

    With `for_one_pair`, the pair has 5% to itself, half for the mean and half for the band.
    None if nothing is left.
    """
    if not part.configs or (evidence := Sources.of(part).covering()) is None:
        return None
    # A guard can only block, and the wider bounds of a sample would let more through.
    if whole.corrected and not for_one_pair:
        if not smallest_sample(part):
            return None
        evidence = LabelledEvidence(part)
    if tests := whole.tests:
        pairs = 1 if for_one_pair else tests.pairs
        return Leads.of_audit(RungTests(part, tests.configs, pairs))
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
    means = evidence.mean_differences(first, second)
    errors = by_config.standard_error.reshape(first.shape)
    alone = _bounds(by_config, tail, pairs)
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
            each=Ends(*alone[:, at]),
            band=Ends(*band[:, at]),
            farthest=float(np.abs(one_sided[:, at]).max()),
            mean=Interval.of(*mean[:, at, 0]),
            mean_standard_error=float(means.standard_error[at]),
            tail=tail,
            band_tail=float(band_tails[at]),
            noise_flips=flips[at],
            corrected=isinstance(evidence, LabelledEvidence),
        )
        for at in range(pairs)
    ]


def _bounds(contrasts: Contrasts, tail: Floats | float, pairs: int) -> Floats:
    """The bounds by side, pair and configuration, rounded so that rounding error wins nothing."""
    return np.round(contrasts.interval(tail), DIGITS).reshape(2, pairs, -1)
