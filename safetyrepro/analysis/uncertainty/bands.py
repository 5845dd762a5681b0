"""What resampling says about pairs: how wide a band must be, and how often noise flips them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from safetyrepro.analysis.uncertainty.evidence import (
    ERROR_RATE,
    TAIL,
    Evidence,
    Indices,
    batches,
)
from safetyrepro.analysis.uncertainty.tails import Floats

# The largest t of a resample is rounded up to a hundredth, and counted. Six is past any bound.
_PER_UNIT, _LEVELS = 100, 601
# Relative to the largest standard error, what rounding error leaves of none.
_NO_VARIANCE = 1e-9


@dataclass(frozen=True)
class PairCells:
    """By pair and configuration, the cells of the pair's two models."""

    first: Indices
    second: Indices


class PairTally:
    """Takes draws batch by batch, and keeps only counts."""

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
