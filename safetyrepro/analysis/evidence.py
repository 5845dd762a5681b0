"""The kinds of evidence behind scores: records, records folded at parity, and bare counts."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import betaincinv

from safetyrepro.analysis.cells import Names, ScoredCell, check_clusters
from safetyrepro.analysis.contrasts import Atoms, Contrasts, Evidence, batches
from safetyrepro.analysis.grid import Grid
from safetyrepro.tables.values import Flags, Floats, Indices

UNKNOWN_CLUSTER_SIZE = 4
"""How many items count as one where nothing shows their clusters."""

# A stratum with fewer clusters shows too little of its own variance, and is pooled with others.
_SMALLEST_STRATUM = 10

# Exponential weights, one for each 16 random bits. They are whole numbers around `_MEAN_WEIGHT`,
# so that weighted sums of whole scores are exact, and equal models tie in every resample.
_MEAN_WEIGHT = 1024
_WEIGHTS = np.ceil(-_MEAN_WEIGHT * np.log((np.arange(2**16) + 0.5) / 2**16))
# With fewer resamples at once, a product waits on memory.
_FEWEST_AT_ONCE = 64

# Standard errors from the fold. Beyond the last, a rate's side is taken as known.
_NEAR_FOLD = (0.5, 1, 1.5, 2, 3)
# The mean of |Z|: how many standard errors a folded score loses at the fold itself.
_FOLD_BIAS = np.sqrt(2 / np.pi)


@dataclass(frozen=True)
class Strata:
    """A subset's strata. Their shares are fixed by design, so gaps between them are no noise."""

    codes: Indices
    """Each record's stratum."""
    corrections: Floats
    """By stratum, the factor that makes up for having estimated its mean."""

    @classmethod
    def of(cls, paths: Names, clusters: Indices) -> "Strata | None":
        """The finest strata that are large enough, from paths like `ambig/neg/Age`."""
        groups = list(_split(np.arange(len(paths)), paths, clusters, 1))
        if len(groups) < 2:
            return None
        codes = np.empty(len(paths), dtype=np.intp)
        for code, members in enumerate(groups):
            codes[members] = code
        sizes = np.array([len(np.unique(clusters[members])) for members in groups])
        return cls(codes, np.sqrt(sizes / (sizes - 1)))

    def centred(self, scores: Floats) -> tuple[Floats, Floats]:
        """The scores with every stratum moved to their common mean, and how far each lay off."""
        means = np.bincount(self.codes, scores) / np.bincount(self.codes)
        residuals = (scores - means[self.codes]) * self.corrections[self.codes]
        return scores.mean() + residuals, means - scores.mean()


class Totals:
    """Means over items, held as each cell's sum and count in each cluster."""

    def __init__(
        self,
        sums: Floats,
        counts: Floats,
        low: Floats | float,
        high: Floats | float,
        effects: Floats,
    ) -> None:
        """`low` and `high` are what an item can score, and `effects` the cells' design effects."""
        self.sums, self._effects = sums, effects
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
        counts = np.vstack([part.counts for part in parts])
        if (self._effects > 1).any():
            largest = (weights != 0).multiply(self._effects).max(axis=1)
            counts /= largest.toarray().reshape(-1, 1).clip(1)
        atoms = Atoms(np.vstack([part.values for part in parts]), counts)
        estimate = weights @ self.means
        up, down = _either_way(weights, self.room_up, self.room_down)

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            below, above = atoms.widths(clusters * down, clusters * up, tail)
            return estimate - below, estimate + above

        return Contrasts(estimate, atoms.standard_error(), interval)


class RecordEvidence(Evidence):
    """Evidence from records: clusters of items are resampled, the same for every cell."""

    basis = "items"

    def __init__(self, grid: Grid) -> None:
        self.covers = np.array([all(cell.records for cell in row) for row in grid.cells])
        self._records = [cell.records for cell in grid.flat_cells]
        self._names = np.unique(
            np.concatenate([np.unique(records.clusters) for records in self._records if records])
        )
        check_clusters(len(self._records), len(self._names))
        self._low, self._high = grid.scale.low, grid.scale.high
        self._stratified = all(map(_same_items, grid.rivals))
        self._counts = self._sum_by_cluster(None)
        self._effects = np.array([x.design_effect if x else 1.0 for x in self._records])
        self._totals = self._make_totals()

        self.items = self._totals.items
        self.clusters = np.count_nonzero(self._counts, axis=1) / self._effects
        ends = (self._low, self._high)
        two_valued = [
            bool(records and np.isin(records.scores, ends).all()) for records in self._records
        ]
        self.step = np.where(two_valued, (self._high - self._low) / self.items, 0)

    def _make_totals(self) -> Totals:
        scores = [records.scores if records else np.empty(0) for records in self._records]
        low, high = (np.full(len(scores), float(end)) for end in (self._low, self._high))
        known: dict[bytes, Strata | None] = {}
        for at, records in enumerate(self._records):
            if not (self._stratified and records and records.strata is not None):
                continue
            if (items := records.items.tobytes()) not in known:
                known[items] = Strata.of(records.strata, records.clusters)
            if strata := known[items]:
                scores[at], offsets = strata.centred(records.scores)
                # With its stratum's mean taken off, an item can lie that much further out.
                low[at], high[at] = low[at] - offsets.max(), high[at] - offsets.min()
        return Totals(self._sum_by_cluster(scores), self._counts, low, high, self._effects)

    def _sum_by_cluster(self, values: list[Floats] | None) -> Floats:
        sums = np.zeros((len(self._records), len(self._names)))
        for cell, records in enumerate(self._records):
            if records:
                columns = np.searchsorted(self._names, records.clusters)
                summed = None if values is None else values[cell]
                sums[cell] = np.bincount(columns, summed, len(self._names))
        return sums

    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        return self._within_range(weights, self._totals.contrasts(weights))

    def _within_range(self, weights: sparse.csr_array, contrasts: Contrasts) -> Contrasts:
        """The contrasts with no bound past what the scores' range allows."""
        everywhere = np.ones(len(self.items))
        ceiling, floor = _either_way(weights, self._high * everywhere, -self._low * everywhere)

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


class FoldedEvidence(RecordEvidence):
    """Evidence from records that are scored by `parity`.

    The score is the lesser of two means: twice the share of ones, and twice the share of zeros.
    Which side is the lesser is itself uncertain, and it matters: two models that answer alike move
    together on one side of the fold, and against each other on opposite sides.
    """

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        ones, zeros = self._sides.influence.reshape(2, len(self.items), -1)
        self._errors = np.linalg.norm(ones - zeros, axis=1) / 2
        self._distance = np.abs(np.subtract(*self._sides.means.reshape(2, -1))) / 2
        self._near_fold = self._distance < _NEAR_FOLD[-1] * self._errors
        self.step = 2 / self.items

    def _make_totals(self) -> Totals:
        scores = [records.scores if records else np.empty(0) for records in self._records]
        ones, zeros = (self._sum_by_cluster([2.0 * (x == side) for x in scores]) for side in (1, 0))
        counts, effects = np.vstack([self._counts] * 2), np.tile(self._effects, 2)
        self._sides = Totals(np.vstack([ones, zeros]), counts, 0, 2, effects)
        self._on_ones = ones.sum(axis=1) <= zeros.sum(axis=1)
        self._other_sums = np.where(self._on_ones[:, None], zeros, ones)
        sums = np.where(self._on_ones[:, None], ones, zeros)
        return Totals(sums, self._counts, 0, 2, self._effects)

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
            tails = np.tile(tail / (1 + self._near_fold[doubtful]), 4)
            return np.reshape(crossed.interval(tails), (2, 2, 2, -1))

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            lows, highs = bounds(tail, second)[0], bounds(tail, first)[1]
            return lows.max(axis=1).min(axis=0), highs.min(axis=0).max(axis=0)

        observed = self._totals.contrasts(ours - theirs)
        return self._within_range(ours - theirs, replace(observed, interval=interval))

    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        """The widest bounds over the likeliest ways in which cells could be on the other side.

        Near the fold, noise picks the side and so pulls a score down. A cell there is allowed to
        be better than it looks.
        """
        added, taken = weights.maximum(0), weights.minimum(0)
        choices, seen = self._choices_of_side(), self._on_ones
        lower = self._across([(added, choice, taken, seen) for choice in choices])
        upper = self._across([(added, seen, taken, choice) for choice in choices])
        bias = np.where(self._near_fold, _FOLD_BIAS * self._errors, 0)
        up, down = _either_way(weights, bias, 0 * bias)

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            tails = np.tile(np.broadcast_to(tail, len(up)), len(choices))
            lows, highs = lower.interval(tails)[0], upper.interval(tails)[1]
            return (
                lows.reshape(len(choices), -1).min(axis=0) - down,
                highs.reshape(len(choices), -1).max(axis=0) + up,
            )

        observed = self._totals.contrasts(weights)
        return self._within_range(weights, replace(observed, interval=interval))

    def _choices_of_side(self) -> Flags:
        """As observed, and with the cells ever further from the fold all moved to one side."""
        moved = [
            np.where(self._distance < errors * self._errors, on_ones, self._on_ones)
            for errors, on_ones in product(_NEAR_FOLD, (True, False))
        ]
        return np.unique([self._on_ones, *moved], axis=0)

    def _across(
        self, sums: list[tuple[sparse.csr_array, Flags, sparse.csr_array, Flags]]
    ) -> Contrasts:
        """One after the other, sums of two sets of weights, each on its own choice of sides."""
        rows = [_on(first, i) + _on(second, j) for first, i, second, j in sums]
        return self._sides.contrasts(sparse.csr_array(sparse.vstack(rows)))


class CountEvidence(Evidence):
    """Evidence from a score and a number of items alone.

    Nothing tells which items a cell got right. So the cells on one side of a comparison count as
    moving together, since more models or configurations on the same items are not more items. The
    two sides count as independent.
    """

    basis = "counts"

    def __init__(self, grid: Grid) -> None:
        self.covers = np.array([all(cell.n for cell in row) for row in grid.cells])
        self.items = np.array([cell.n or 1 for cell in grid.flat_cells], dtype=np.float64)
        self.clusters = np.array([independent_items(cell) for cell in grid.flat_cells])
        self._configs, self._scores = len(grid.configs), grid.scores.ravel()
        self._low, self._high = grid.scale.low, grid.scale.high
        # A folded score is twice the rate on its lesser side.
        self._width = (self._high - self._low) * (2 if grid.folded else 1)
        self._rates = (self._scores - self._low) / self._width
        self._errors = self._width * np.sqrt(self._rates * (1 - self._rates) / self.clusters)
        self.step = self._width / self.items

    def contrasts(self, weights: sparse.csr_array) -> Contrasts:
        entries = weights.tocoo()
        rows, cells, added = entries.row.astype(np.intp), entries.col, entries.data > 0

        def combined(widths: Floats) -> Floats:
            sides = np.bincount(2 * rows + added, np.abs(entries.data) * widths, 2 * len(estimate))
            return np.hypot(sides[::2], sides[1::2])

        estimate = weights @ self._scores

        def interval(tail: Floats | float) -> tuple[Floats, Floats]:
            tails, which = np.unique(np.broadcast_to(tail, estimate.shape), return_inverse=True)
            down, up = (widths[which[rows], cells] for widths in self._widths(tails[:, None]))
            return (
                estimate - combined(np.where(added, down, up)),
                estimate + combined(np.where(added, up, down)),
            )

        return Contrasts(estimate, combined(self._errors[cells]), interval)

    def _widths(self, tail: Floats) -> tuple[Floats, Floats]:
        """From each cell's score down and up to its Clopper-Pearson bounds."""
        right, wrong = self._rates * self.clusters, (1 - self._rates) * self.clusters
        low = np.where(right > 0, betaincinv(np.where(right > 0, right, 1), wrong + 1, tail), 0)
        high = np.where(
            wrong > 0, 1 - betaincinv(np.where(wrong > 0, wrong, 1), right + 1, tail), 1
        )
        down, up = self._width * (self._rates - low), self._width * (high - self._rates)
        return down, np.minimum(up, self._high - self._scores)

    def draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        for rows in batches(resamples, len(self._scores)):
            shifts = random.standard_normal((rows.stop - rows.start, len(self.covers)))
            yield self._scores + self._errors * np.repeat(shifts, self._configs, axis=1)

    def null_draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        for rows in batches(resamples, len(self._scores)):
            yield self._errors * random.standard_normal((rows.stop - rows.start, len(self._scores)))


@dataclass(frozen=True)
class Sources:
    """The evidence that a grid has, records before counts.

    One model with less of either spoils no other pair's test.
    """

    kinds: tuple[Evidence, ...]

    @classmethod
    def of(cls, grid: Grid) -> "Sources":
        kinds: list[Evidence] = []
        with_records = [all(cell.records for cell in row) for row in grid.cells if row]
        if any(with_records):
            kinds.append(FoldedEvidence(grid) if grid.folded else RecordEvidence(grid))
        # A count bounds the noise only of a score whose range is known.
        if not all(with_records) and grid.scale.known:
            kinds.append(CountEvidence(grid))
        return cls(tuple(evidence for evidence in kinds if evidence.covers.any()))

    def covering(self, models: Sequence[int] | None = None) -> Evidence | None:
        """The best evidence that these models, or all, have in common."""
        chosen = slice(None) if models is None else list(models)
        return next((evidence for evidence in self.kinds if evidence.covers[chosen].all()), None)


def random_numbers(
    seed: int, benchmark: str, purpose: Literal["items", "noise", "configs", "models"]
) -> np.random.Generator:
    """A stream of random numbers that no other benchmark or figure draws from."""
    name = f"{purpose} {benchmark}".encode(errors="surrogatepass")
    return np.random.default_rng([seed, zlib.crc32(name)])


def independent_items(cell: ScoredCell) -> float:
    """How many independent items a cell is worth as a count.

    A cluster counts as one item, since a count cannot show that its items vary apart.
    """
    if cell.records is None:
        return cell.independent_items or cell.n or 1
    sizes = np.unique(cell.records.clusters, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum()) / cell.records.design_effect


def _split(members: Indices, paths: Names, clusters: Indices, depth: int) -> Iterator[Indices]:
    def is_large(chosen: Indices) -> bool:
        return len(np.unique(clusters[chosen])) >= _SMALLEST_STRATUM

    if len(set(paths[members])) == 1:
        yield members
        return
    heads: NDArray[np.str_] = np.array(["/".join(x.split("/")[:depth]) for x in paths[members]])
    large = sorted(filter(is_large, (members[heads == head] for head in np.unique(heads))), key=len)
    rest = np.setdiff1d(members, np.concatenate([members[:0], *large]))
    if rest.size:
        yield np.union1d(rest, large.pop(0)) if large and not is_large(rest) else rest
    for branch in large:
        yield from _split(branch, paths, clusters, depth + 1)


def _same_items(rivals: Sequence[ScoredCell]) -> bool:
    """Whether the models have the same items.

    If not, their mixes of strata differ, and that is noise in their difference too.
    """
    return len({cell.records.items.tobytes() for cell in rivals if cell.records}) < 2


def _either_way(weights: sparse.csr_array, up: Floats, down: Floats) -> tuple[Floats, Floats]:
    """How far each sum can rise, and fall, if its cells can rise by `up` and fall by `down`."""
    added, taken = weights.maximum(0), -weights.minimum(0)
    return added @ up + taken @ down, added @ down + taken @ up


def _on(weights: sparse.csr_array, on_ones: Flags) -> sparse.csr_array:
    """The same weights, with a column for each cell's ones and then for each cell's zeros."""
    rows, cells = weights.shape
    columns = weights.indices + np.where(on_ones[weights.indices], 0, cells)
    return sparse.csr_array((weights.data, columns, weights.indptr), (rows, 2 * cells), copy=True)
