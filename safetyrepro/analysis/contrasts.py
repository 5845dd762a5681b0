"""Weighted sums of cell scores, and their bounds, worked out without drawing.

A resample gives each cluster an exponential weight (the Bayesian bootstrap). A bound adds one
imagined cluster that is as bad for it as a cluster can be. For right-or-wrong items that is the
Clopper-Pearson interval, and for a pair the exact McNemar test, so it holds for small samples and
where nothing varies. Draws cannot place a tail of 0.05%; a saddlepoint can.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from safetyrepro.analysis.results import Basis
from safetyrepro.tables.values import Flags, Floats, Indices

ERROR_RATE = 0.05
TAIL = ERROR_RATE / 2
BLOCK = 500_000
"""How many numbers one step of the work holds in an array."""

_ATOMS = 3
# Relative to a row's spread, what is left by rounding error alone.
_NOTHING = 1e-7
_BISECTIONS = 34
# The search runs over the logarithm of the saddlepoint's distance from the largest value.
_NEAREST, _FARTHEST = -40.0, 12.0
# Nearer the centre than any bound that is asked for, and where the correction term is 0/0.
_CENTRAL = 0.3


@dataclass(frozen=True)
class Contrasts:
    """Weighted sums of cell scores."""

    estimate: Floats
    standard_error: Floats
    interval: Callable[[Floats | float], tuple[Floats, Floats]]
    """From the probability that is left on each side, to the lower and upper bounds."""


class Evidence(ABC):
    """What stands behind a grid's scores: records, or counts.

    Cells are numbered model by model, and within a model by configuration.
    """

    basis: Basis
    covers: Flags
    """For each model, whether all its cells have evidence of this kind."""
    items: Floats
    clusters: Floats
    step: Floats
    """By cell, what one item adds to the score; 0 unless items are right or wrong."""

    @abstractmethod
    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        """A contrast for each row of `weights`, which has a column for each cell."""

    @abstractmethod
    def draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        """Resampled scores, in batches, by resample and cell. All cells share a resample."""

    @abstractmethod
    def null_draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        """The cells' noise alone, in batches, by resample and cell."""

    def differences(self, first: Indices, second: Indices) -> Contrasts:
        """The score of each of the `first` cells less that of its `second`."""
        return self.mean_differences(first[:, None], second[:, None])

    def mean_differences(self, first: Indices, second: Indices) -> Contrasts:
        """By row, the mean score of the `first` cells less that of the `second`."""
        return self.contrasts(self.means_of(first) - self.means_of(second))

    def means_of(self, cells: Indices) -> sparse.csr_array:
        """The weights that average each row of `cells`."""
        rows, width = cells.shape
        layout = (np.full(cells.size, 1 / width), cells.ravel(), np.arange(rows + 1) * width)
        return sparse.csr_array(layout, shape=(rows, len(self.items)))


@dataclass(frozen=True)
class Atoms:
    """Each row's clusters, as `counts` of them at each of a few `values` around their mean."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, deviations: Floats) -> "Atoms":
        """Gauss quadrature of the clusters: exact for three distinct values, else to five moments.

        The cost of a bound then no longer depends on the number of clusters.
        """
        rows, clusters = deviations.shape
        jacobi = np.zeros((rows, _ATOMS, _ATOMS))
        size = np.abs(deviations).max(axis=1)
        previous, current = np.zeros((rows, 1)), np.full((rows, clusters), clusters**-0.5)
        link = np.zeros(rows)
        for step in range(_ATOMS):
            following = deviations * current
            centre = jacobi[:, step, step] = _dot(following, current)
            if step + 1 < _ATOMS:
                following -= centre[:, None] * current + link[:, None] * previous
                link = np.sqrt(_dot(following, following))
                link[link <= _NOTHING * size] = 0
                jacobi[:, step + 1, step] = link
                previous, current = current, following / np.where(link, link, np.inf)[:, None]
        values, vectors = np.linalg.eigh(jacobi)
        return cls(values, clusters * vectors[:, 0, :] ** 2)

    def standard_error(self) -> Floats:
        errors: Floats = np.sqrt(_dot(self.counts, self.values**2)) / self.counts.sum(axis=1)
        return errors

    def widths(self, down: Floats, up: Floats, tail: Floats | float) -> Floats:
        """How far below and above the mean the bounds lie, given a cluster that far each way."""
        both = Atoms(np.vstack([-self.values, self.values]), np.vstack([self.counts] * 2))
        tails = np.tile(np.broadcast_to(tail, len(up)), 2)
        return both.upper_bound(np.hstack([down, up]), tails).reshape(2, -1)

    def upper_bound(self, worst: Floats, tail: Floats | float) -> Floats:
        """What the resampled mean exceeds with probability `tail`, given a cluster at `worst`."""
        values = np.vstack([self.values.T, worst])
        counts = np.vstack([self.counts.T, np.ones(len(worst))])
        top, span = values.max(axis=0), np.ptp(values, axis=0)
        gaps = (top - values) / np.where(span, span, 1)
        total, target = counts.sum(axis=0), -ndtri(tail)

        near, far = np.full(len(worst), _NEAREST), np.full(len(worst), _FARTHEST)
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            tilts = 1 / (np.exp(middle) + gaps)
            tilts *= total / (counts * tilts).sum(axis=0)
            beyond = _normal_score(tilts, counts) > target
            near, far = np.where(beyond, middle, near), np.where(beyond, far, middle)
        bounds: Floats = (counts * tilts * values).sum(axis=0) / total
        return bounds


def batches(total: int, width: int, fewest: int = 1) -> Iterator[slice]:
    """Slices of `total` rows, each of which fits in a block at `width` numbers a row."""
    size = max(fewest, BLOCK // max(1, width))
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def _normal_score(tilts: Floats, counts: Floats) -> Floats:
    """Barndorff-Nielsen's r*, for the mean that the clusters have when weighted by `tilts`."""
    root = np.sqrt(np.maximum(-2 * (counts * np.log(tilts)).sum(axis=0), _CENTRAL**2))
    wald = np.sqrt(np.maximum((counts * (tilts - 1) ** 2).sum(axis=0), _CENTRAL**2))
    return np.where(root > _CENTRAL, root + np.log(wald / root) / root, 0)


def _dot(first: Floats, second: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", first, second)
    return products
