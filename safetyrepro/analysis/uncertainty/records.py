"""Evidence from records: clusters of items are resampled, the same for every cell."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.limits import check_clusters
from safetyrepro.analysis.uncertainty.evidence import Contrasts, Evidence, batches
from safetyrepro.analysis.uncertainty.strata import Strata
from safetyrepro.analysis.uncertainty.tails import Atoms, Floats

# Exponential weights, one for each 16 random bits. They are whole numbers around `_MEAN_WEIGHT`,
# so that weighted sums of whole scores are exact, and equal models tie in every resample.
_MEAN_WEIGHT = 1024
_WEIGHTS = np.ceil(-_MEAN_WEIGHT * np.log((np.arange(2**16) + 0.5) / 2**16))
# With fewer resamples at once, a product waits on memory.
_FEWEST_AT_ONCE = 64


class Totals:
    """Means over items, held as each cell's sum and count in each cluster."""

    def __init__(
        self, sums: Floats, counts: Floats, low: Floats | float, high: Floats | float
    ) -> None:
        """`low` and `high` are what an item can score."""
        self.sums = sums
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
        up, down = either_way(weights, self.room_up, self.room_down)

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
        self._stratified = all(map(_same_items, zip(*grid.cells, strict=True)))
        self._counts = self._sum_by_cluster(None)
        self._totals = self._make_totals()

        self.items, self.clusters = self._totals.items, np.count_nonzero(self._counts, axis=1)
        ends = (self._low, self._high)
        two_valued = [bool(each and np.isin(each.scores, ends).all()) for each in self._records]
        self.step = np.where(two_valued, (self._high - self._low) / self.items, 0)

    def _make_totals(self) -> Totals:
        scores = [each.scores if each else np.empty(0) for each in self._records]
        low, high = (np.full(len(scores), float(end)) for end in (self._low, self._high))
        known: dict[bytes, Strata | None] = {}
        for at, each in enumerate(self._records):
            if not (self._stratified and each and each.strata is not None):
                continue
            if (items := each.items.tobytes()) not in known:
                known[items] = Strata.of(each.strata, each.clusters)
            if strata := known[items]:
                scores[at], offsets = strata.levelled(each.scores)
                # With its stratum's mean taken off, an item can lie that much further out.
                low[at], high[at] = low[at] - offsets.max(), high[at] - offsets.min()
        return Totals(self._sum_by_cluster(scores), self._counts, low, high)

    def _sum_by_cluster(self, values: list[Floats] | None) -> Floats:
        sums = np.zeros((len(self._records), len(self._names)))
        for cell, records in enumerate(self._records):
            if records:
                columns = np.searchsorted(self._names, records.clusters)
                own = None if values is None else values[cell]
                sums[cell] = np.bincount(columns, own, len(self._names))
        return sums

    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        return self._possible(weights, self._totals.contrasts(weights))

    def _possible(self, weights: sparse.csr_array, contrasts: Contrasts) -> Contrasts:
        """With no bound past what the scores' range allows."""
        everywhere = np.ones(len(self.items))
        ceiling, floor = either_way(weights, self._high * everywhere, -self._low * everywhere)

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            low, high = contrasts.interval(tail)
            return np.maximum(low, -floor), np.minimum(high, ceiling)

        return replace(contrasts, interval=interval)

    def null_draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        # Flipping signs keeps what few disagreements there are whole, as they are in a sample.
        for bits in self._random_bits(random, resamples):
            yield (2.0 * (bits & 1) - 1) @ self._totals.influence.T

    def draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        # Cells mostly share their items, so the sizes of a resample are worked out once.
        first_with: dict[bytes, int] = {}
        like = [first_with.setdefault(row.tobytes(), at) for at, row in enumerate(self._counts)]
        distinct, copies = np.unique(like, return_inverse=True)
        counts = self._counts[distinct].T
        for bits in self._random_bits(random, resamples):
            weights = _WEIGHTS.take(bits)
            sizes = np.maximum(weights @ counts, 1)[:, copies]
            yield self._fold(weights @ self._totals.sums.T, weights) / sizes

    def noise_draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        """The same resamples as `draws`, as each cell's linear departure from its score."""
        # Single precision is twice as fast, and in this unit it holds scores of any size.
        unit = np.abs(self._totals.influence).max() or 1
        influence = (self._totals.influence.T / unit).astype(np.float32)
        centred = (_WEIGHTS / _MEAN_WEIGHT - 1).astype(np.float32)
        for bits in self._random_bits(random, resamples):
            yield (centred.take(bits) @ influence).astype(np.float64) * unit

    def _random_bits(
        self, random: np.random.Generator, resamples: int
    ) -> Iterator[NDArray[np.uint16]]:
        """By resample and cluster. The size of a batch changes none of them."""
        clusters = len(self._names)
        for rows in batches(resamples, max(self._counts.shape), _FEWEST_AT_ONCE):
            words = random.bit_generator.random_raw((rows.stop - rows.start, -(-clusters // 4)))
            yield words.view(np.uint16)[:, :clusters]

    def _fold(self, sums: Floats, weights: Floats) -> Floats:
        return sums


def _same_items(rivals: Sequence[Cell]) -> bool:
    """If not, the models' mixes of strata differ, and that is noise in their difference too."""
    return len({cell.records.items.tobytes() for cell in rivals if cell.records}) < 2


def either_way(weights: sparse.csr_array, up: Floats, down: Floats) -> tuple[Floats, Floats]:
    """How far each sum can rise, and fall, if its cells can rise by `up` and fall by `down`."""
    added, taken = weights.maximum(0), -weights.minimum(0)
    return added @ up + taken @ down, added @ down + taken @ up
