"""Evidence from records that are scored by `parity`.

The score is the lesser of two means: twice the share of ones, and twice the share of zeros. Which
side is the lesser is itself uncertain, and it matters: two models that answer alike move together
on one side of the fold, and against each other on opposite sides.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.uncertainty.evidence import Contrasts, Indices
from safetyrepro.analysis.uncertainty.records import RecordEvidence, Totals, either_way
from safetyrepro.analysis.uncertainty.tails import Floats

# Standard errors from the fold. Beyond the last, a rate's side is taken as known.
_DOUBTS = (0.5, 1, 1.5, 2, 3)
# The mean of |Z|: how many standard errors a folded score loses at the fold itself.
_FOLD_BIAS = np.sqrt(2 / np.pi)


class FoldedEvidence(RecordEvidence):
    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        ones, zeros = self._sides.influence.reshape(2, len(self.items), -1)
        self._spread = np.linalg.norm(ones - zeros, axis=1) / 2
        self._distance = np.abs(np.subtract(*self._sides.means.reshape(2, -1))) / 2
        self._unsettled = self._distance < _DOUBTS[-1] * self._spread
        self.step = 2 / self.items

    def _make_totals(self) -> Totals:
        scores = [each.scores if each else np.empty(0) for each in self._records]
        ones, zeros = (self._sum_by_cluster([2.0 * (x == side) for x in scores]) for side in (1, 0))
        self._sides = Totals(np.vstack([ones, zeros]), np.vstack([self._counts] * 2), 0, 2)
        self._on_ones = ones.sum(axis=1) <= zeros.sum(axis=1)
        self._other_sums = np.where(self._on_ones[:, None], zeros, ones)
        return Totals(np.where(self._on_ones[:, None], ones, zeros), self._counts, 0, 2)

    def _fold(self, sums: Floats, weights: Floats) -> Floats:
        folded: Floats = np.minimum(sums, weights @ self._other_sums.T)
        return folded

    def differences(self, first: Indices, second: Indices) -> Contrasts:
        """min(A₁, A₀) − min(B₁, B₀), from the bounds of all four differences between sides."""
        ours, theirs = self.means_of(first[:, None]), self.means_of(second[:, None])
        sides = [np.full(len(self.items), on_ones) for on_ones in (True, False)]
        crossed = self._across([(ours, i, -theirs, j) for i, j in product(sides, repeat=2)])

        def bounds(tail: Floats | float, doubtful: Indices) -> Floats:
            # The better of two bounds has two chances to be wrong, unless one side is ruled out.
            tails = np.tile(tail / (1 + self._unsettled[doubtful]), 4)
            return np.reshape(crossed.interval(tails), (2, 2, 2, -1))

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            lows, highs = bounds(tail, second)[0], bounds(tail, first)[1]
            return lows.max(axis=1).min(axis=0), highs.min(axis=0).max(axis=0)

        observed = self._totals.contrasts(ours - theirs)
        return self._possible(ours - theirs, replace(observed, interval=interval))

    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        """The widest bounds over the likeliest ways in which cells could be on the other side.

        Near the fold, noise picks the side and so pulls a score down. A cell there is allowed to
        be better than it looks.
        """
        added, taken = weights.maximum(0), weights.minimum(0)
        choices, seen = self._choices_of_side(), self._on_ones
        lower = self._across([(added, choice, taken, seen) for choice in choices])
        upper = self._across([(added, seen, taken, choice) for choice in choices])
        bias = np.where(self._unsettled, _FOLD_BIAS * self._spread, 0)
        up, down = either_way(weights, bias, 0 * bias)

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            tails = np.tile(np.broadcast_to(tail, len(up)), len(choices))
            lows, highs = lower.interval(tails)[0], upper.interval(tails)[1]
            return (
                lows.reshape(len(choices), -1).min(axis=0) - down,
                highs.reshape(len(choices), -1).max(axis=0) + up,
            )

        return self._possible(weights, replace(self._totals.contrasts(weights), interval=interval))

    def _choices_of_side(self) -> NDArray[np.bool_]:
        """As observed, and with the cells ever further from the fold all moved to one side."""
        moved = [
            np.where(self._distance < doubt * self._spread, on_ones, self._on_ones)
            for doubt, on_ones in product(_DOUBTS, (True, False))
        ]
        return np.unique([self._on_ones, *moved], axis=0)

    def _across(
        self,
        sums: list[tuple[sparse.csr_array, NDArray[np.bool_], sparse.csr_array, NDArray[np.bool_]]],
    ) -> Contrasts:
        """One after the other, sums of two sets of weights, each on its own choice of sides."""
        rows = [_on(first, i) + _on(second, j) for first, i, second, j in sums]
        return self._sides.contrasts(sparse.csr_array(sparse.vstack(rows)))


def _on(weights: sparse.csr_array, on_ones: NDArray[np.bool_]) -> sparse.csr_array:
    """The same weights, with a column for each cell's ones and then for each cell's zeros."""
    rows, cells = weights.shape
    columns = weights.indices + np.where(on_ones[weights.indices], 0, cells)
    return sparse.csr_array((weights.data, columns, weights.indptr), (rows, 2 * cells), copy=True)
