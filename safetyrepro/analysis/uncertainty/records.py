"""Evidence from records: clusters of items are resampled, the same for every cell."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.limits import check_clusters
from safetyrepro.analysis.uncertainty.evidence import Contrasts, Draws, Evidence, Indices, batches
from safetyrepro.analysis.uncertainty.tails import Atoms, Floats

# Exponential weights, one for each 16 random bits. They are whole numbers around `_MEAN_WEIGHT`,
# so that weighted sums of whole scores are exact, and equal models tie in every resample.
_MEAN_WEIGHT = 1024
_WEIGHTS = np.ceil(-_MEAN_WEIGHT * np.log((np.arange(2**16) + 0.5) / 2**16))
# With fewer resamples at once, a product waits on memory.
_FEWEST_AT_ONCE = 64
# Standard errors from the fold, beyond which a rate's side of it is taken as known.
_SETTLED = 4
# The mean of |Z|: how many standard errors a folded score loses at the fold itself.
_FOLD_BIAS = np.sqrt(2 / np.pi)


class Totals:
    """Means over items, held as each cell's sum and count in each cluster."""

    def __init__(self, sums: Floats, counts: Floats, low: float, high: float) -> None:
        self.sums, self.counts = sums, counts
        self.items: Floats = np.maximum(counts.sum(axis=1), 1)
        self.means: Floats = sums.sum(axis=1) / self.items
        self.influence: Floats = (sums - self.means[:, None] * counts) / self.items[:, None]
        # The imagined cluster is as large as the one that a random item is in.
        reach = (counts**2).sum(axis=1) / self.items**2
        self.room_up, self.room_down = reach * (high - self.means), reach * (self.means - low)

    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        clusters = self.sums.shape[1]
        parts = [
            Atoms.of(weights[rows] @ self.influence * clusters)
            for rows in batches(weights.shape[0], clusters)
        ]
        atoms = Atoms(np.vstack([p.values for p in parts]), np.vstack([p.counts for p in parts]))
        estimate = weights @ self.means
        up, down = _either_way(weights, self.room_up, self.room_down)

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            return (
                estimate - atoms.mirrored().upper_bound(clusters * down, tail),
                estimate + atoms.upper_bound(clusters * up, tail),
            )

        return Contrasts(estimate, atoms.standard_error(), interval)


class RecordEvidence(Evidence):
    basis = "items"

    def __init__(self, grid: Grid) -> None:
        self.covers = np.array([all(cell.records for cell in own) for own in grid.cells])
        self._records = [cell.records for cell in grid.flat_cells]
        self._names = np.unique(
            np.concatenate([np.unique(each.clusters) for each in self._records if each])
        )
        check_clusters(len(self._records), len(self._names))
        self._low, self._high = grid.scale.low, grid.scale.high
        self._counts = self._sum_by_cluster(None)
        self._totals = self._make_totals()
        self._bias = np.zeros(len(self._records))

        self.items, self.clusters = self._totals.items, np.count_nonzero(self._counts, axis=1)
        ends = (self._low, self._high)
        two_valued = [bool(each and np.isin(each.scores, ends).all()) for each in self._records]
        self.step = np.where(two_valued, (self._high - self._low) / self.items, 0)

    def _make_totals(self) -> Totals:
        scores = [each.scores if each else np.empty(0) for each in self._records]
        return Totals(self._sum_by_cluster(scores), self._counts, self._low, self._high)

    def _sum_by_cluster(self, values: list[Floats] | None) -> Floats:
        sums = np.zeros((len(self._records), len(self._names)))
        for cell, records in enumerate(self._records):
            if records:
                columns = np.searchsorted(self._names, records.clusters)
                own = None if values is None else values[cell]
                sums[cell] = np.bincount(columns, own, len(self._names))
        return sums

    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        linear = self._totals.contrasts(weights)
        everywhere = np.ones(len(self.items))
        ceiling, floor = _either_way(weights, self._high * everywhere, -self._low * everywhere)
        up, down = _either_way(weights, self._bias, 0 * everywhere)

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            low, high = linear.interval(tail)
            return np.maximum(low - down, -floor), np.minimum(high + up, ceiling)

        return Contrasts(linear.estimate, linear.standard_error, interval)

    def draws(self, random: np.random.Generator, resamples: int) -> Iterator[Draws]:
        totals = self._totals
        # Cells mostly share their items, so the sizes of a resample are worked out once.
        first_with: dict[bytes, int] = {}
        like = [first_with.setdefault(row.tobytes(), at) for at, row in enumerate(self._counts)]
        distinct, copies = np.unique(like, return_inverse=True)
        counts = self._counts[distinct].T
        for rows in batches(resamples, max(self._counts.shape), _FEWEST_AT_ONCE):
            weights = _draw_weights(random, rows.stop - rows.start, len(self._names))
            sizes = np.maximum(weights @ counts, 1)[:, copies]
            sums = weights @ totals.sums.T
            noise = (sums - totals.means * sizes) / (_MEAN_WEIGHT * totals.items)
            yield Draws(self._fold(sums, weights) / sizes, noise)

    def _fold(self, sums: Floats, weights: Floats) -> Floats:
        return sums


class FoldedEvidence(RecordEvidence):
    """For `parity`: the lesser of twice the share of ones and twice the share of zeros.

    The lesser side is a mean like any other. But near the fold, noise picks the side and pulls
    the score down, so a cell there is allowed to be better than it looks.
    """

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        ones, zeros = self._sides
        spread = np.linalg.norm(ones.influence - zeros.influence, axis=1) / 2
        unsettled = np.abs(ones.means - zeros.means) / 2 < _SETTLED * spread
        self._bias = np.where(unsettled, _FOLD_BIAS * spread, 0)
        self.step = 2 / self.items

    def _make_totals(self) -> Totals:
        scores = [each.scores if each else np.empty(0) for each in self._records]
        ones, zeros = self._sides = [
            Totals(
                self._sum_by_cluster([2.0 * (own == side) for own in scores]), self._counts, 0, 2
            )
            for side in (1, 0)
        ]
        fewer_ones = (ones.means <= zeros.means)[:, None]
        self._other_sums = np.where(fewer_ones, zeros.sums, ones.sums)
        return Totals(np.where(fewer_ones, ones.sums, zeros.sums), self._counts, 0, 2)

    def _fold(self, sums: Floats, weights: Floats) -> Floats:
        folded: Floats = np.minimum(sums, weights @ self._other_sums.T)
        return folded

    def differences(self, first: Indices, second: Indices) -> Contrasts:
        """Two folded scores also differ by no more than their rates do, whatever the sides."""
        folded = super().differences(first, second)
        weights = self.means_of(first[:, None]) - self.means_of(second[:, None])
        unfolded = [side.contrasts(weights) for side in self._sides]

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            low, high = folded.interval(tail)
            lows, highs = zip(*(side.interval(tail) for side in unfolded), strict=True)
            return np.maximum(low, np.minimum(*lows)), np.minimum(high, np.maximum(*highs))

        return Contrasts(folded.estimate, folded.standard_error, interval)


def _draw_weights(random: np.random.Generator, resamples: int, clusters: int) -> Floats:
    bits = random.bit_generator.random_raw((resamples, -(-clusters // 4)))
    weights: Floats = _WEIGHTS.take(bits.view(np.uint16)[:, :clusters])
    return weights


def _either_way(weights: sparse.csr_array, up: Floats, down: Floats) -> tuple[Floats, Floats]:
    """How far each sum can rise, and fall, if its cells can rise by `up` and fall by `down`."""
    added, taken = weights.maximum(0), -weights.minimum(0)
    return added @ up + taken @ down, added @ down + taken @ up
