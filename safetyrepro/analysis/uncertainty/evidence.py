"""What stands behind a grid's scores: records, or counts.

Cells are numbered model by model, and within a model by configuration.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from safetyrepro.analysis.results import Basis
from safetyrepro.analysis.uncertainty.tails import Floats

Indices = NDArray[np.intp]

ERROR_RATE = 0.05
TAIL = ERROR_RATE / 2
BLOCK = 500_000
"""How many numbers one step of the work holds in an array."""


@dataclass(frozen=True)
class Contrasts:
    """Weighted sums of cell scores."""

    estimate: Floats
    standard_error: Floats
    interval: Callable[[Floats | float], tuple[Floats, Floats]]
    """From the probability that is left on each side, to the lower and upper bounds."""


class Evidence(ABC):
    basis: Basis
    covers: NDArray[np.bool_]
    """For each model, whether all its cells have evidence of this kind."""
    items: Floats
    clusters: Floats
    step: Floats
    """By cell, what one item adds to the score; 0 unless items are right or wrong."""

    @abstractmethod
    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        """One for each row of `weights`, which has a column for each cell."""

    @abstractmethod
    def draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        """In batches, by resample and cell: the scores. A resample is the same for every cell."""

    @abstractmethod
    def null_draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        """In batches, by resample and cell: the cells' noise alone."""

    def differences(self, first: Indices, second: Indices) -> Contrasts:
        return self.contrasts(self.means_of(first[:, None]) - self.means_of(second[:, None]))

    def means_of(self, cells: Indices) -> sparse.csr_array:
        """The weights that average each row of `cells`."""
        rows, width = cells.shape
        layout = (np.full(cells.size, 1 / width), cells.ravel(), np.arange(rows + 1) * width)
        return sparse.csr_array(layout, shape=(rows, len(self.items)))


def batches(total: int, width: int, fewest: int = 1) -> Iterator[slice]:
    """Slices of `total` rows, each of which fits in a block at `width` numbers a row."""
    size = max(fewest, BLOCK // max(1, width))
    return (slice(start, min(start + size, total)) for start in range(0, total, size))
