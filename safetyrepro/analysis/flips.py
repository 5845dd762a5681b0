"""How often a pair flips, and why: the axes that turn it, where each claim holds, and the items."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import compress

import numpy as np

from safetyrepro.analysis.cells import CellRecords
from safetyrepro.analysis.figures import figure
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import (
    AxisFlips,
    BriefPair,
    Carriers,
    FlipCauses,
    Region,
    Swing,
    Verdict,
    Witness,
    Witnesses,
)
from safetyrepro.tables.configuration import Level, varying_axes
from safetyrepro.tables.values import Flags, Floats, Indices

# How many candidate pairs of witnesses are held in memory at once.
_BLOCK = 1_000_000

# Candidates that a full search may weigh. The paper's envelope has 588.
_FULL_SEARCH = 100_000

_ITEMS_NAMED = 20


class _RegionSearch:
    """Finds the largest part of an envelope that levels can name, and where a claim holds."""

    def __init__(self, grid: Grid) -> None:
        self._levels, self._codes = grid.levels, grid.level_codes
        sizes = [len(levels) for levels in grid.levels.values()]
        # Once the other axes' levels are chosen, the longest axis's follow without a search.
        self._order = np.argsort(sizes, kind="stable")
        self._shape = [sizes[axis] for axis in self._order]
        candidates = math.prod(2**size - 1 for size in self._shape[:-1]) * max(sizes, default=1)
        self._subsets = None
        if sizes and candidates <= _FULL_SEARCH:
            self._subsets = [
                np.arange(1, 2**size)[:, None] >> np.arange(size) & 1 for size in self._shape[:-1]
            ]
            self._sizes = self._count(np.ones(len(grid.configs), dtype=np.bool_))

    def largest(self, good: Flags, better: str, beyond_noise: bool) -> Region:
        """The largest region in which every configuration is `good`, as at least one is."""
        if good.all():
            return Region(better, beyond_noise, {}, len(good), exact=True)
        exact = self._subsets is not None
        inside = self._search(good) if exact else self._peel(good)
        return Region(better, beyond_noise, self._name(inside), int(inside.sum()), exact)

    def _count(self, flags: Flags) -> Indices:
        """Counts flags, by a subset of each axis but the longest, and then by that one's level."""
        counts = np.zeros(self._shape, dtype=np.intp)
        counts[tuple(self._codes[self._order])] = flags
        for axis, subsets in enumerate(self._subsets or ()):
            counts = np.moveaxis(np.tensordot(subsets, counts, (1, axis)), 0, axis)
        return counts

    def _search(self, good: Flags) -> Flags:
        clean = self._count(~good) == 0
        sizes = (self._sizes * clean).sum(axis=-1)
        best = np.unravel_index(np.argmax(sizes), sizes.shape)
        kept = [subsets[at] > 0 for subsets, at in zip(self._subsets or (), best, strict=True)]
        return self._inside(dict(zip(self._order, [*kept, clean[best]], strict=True)))

    def _peel(self, good: Flags) -> Flags:
        """Drops the level with the worst record until no bad configuration is left."""
        inside = np.ones(len(good), dtype=np.bool_)
        while (bad := inside & ~good).any():
            candidates = []
            for axis, codes in enumerate(self._codes):
                bads, goods = (np.bincount(codes, flags) for flags in (bad, inside & good))
                shares = np.where(goods < goods.sum(), bads / np.maximum(bads + goods, 1), -1)
                candidates.append((shares.max(), axis, shares.argmax()))
            _, axis, level = max(candidates)
            inside &= self._codes[axis] != level
        return inside

    def _inside(self, kept: dict[int, Flags]) -> Flags:
        inside = np.ones(self._codes.shape[1], dtype=np.bool_)
        for axis, levels in kept.items():
            inside &= levels[self._codes[axis]]
        return inside

    def _name(self, inside: Flags) -> dict[str, tuple[Level, ...]]:
        """Names a region by as few axes as will do: `scoring=logprob` implies `decoding=greedy`."""
        kept = {axis: np.bincount(codes, inside) > 0 for axis, codes in enumerate(self._codes)}
        for axis in list(kept):
            others = {other: levels for other, levels in kept.items() if other != axis}
            if (self._inside(others) == inside).all():
                kept = others
        return {
            name: tuple(compress(levels, kept[axis]))
            for axis, (name, levels) in enumerate(self._levels.items())
            if axis in kept
        }


class FlipExplainer:
    """Explains the flips of one grid's pairs."""

    def __init__(self, grid: Grid, item_names: Sequence[Level]) -> None:
        self._grid, self._item_names = grid, item_names
        self._search = _RegionSearch(grid)

    def explain(
        self, a: int, b: int, wins: Flags | None, witnesses: Witnesses | None
    ) -> FlipCauses:
        """Why a pair flips. `wins` has, by model and configuration, those beyond noise."""
        ranks = self._grid.ranks
        above, below = ranks[a] > ranks[b], ranks[a] < ranks[b]
        claims = [(a, False, above), (b, False, below)]
        if wins is not None:
            claims += [(a, True, wins[0]), (b, True, wins[1])]
        return FlipCauses(
            by_axis=dict(self._by_axis(above, below)),
            holds_on=tuple(
                self._search.largest(won, self._grid.models[model], shown)
                for model, shown, won in claims
                if won.any()
            ),
            carriers=self._carriers(a, b, witnesses) if witnesses else None,
        )

    def _by_axis(self, above: Flags, below: Flags) -> Iterator[tuple[str, AxisFlips]]:
        for axis, groups in self._grid.alike_but_for.items():
            sizes = np.bincount(groups)
            if changes := int((sizes * (sizes - 1) // 2).sum()):
                flips = int(np.bincount(groups, above) @ np.bincount(groups, below))
                yield axis, AxisFlips(changes, flips, flips / changes)

    def _carriers(self, a: int, b: int, witnesses: Witnesses) -> Carriers | None:
        grid = self._grid
        places = [grid.configs.index(w.config) for w in (witnesses.a_above, witnesses.b_above)]
        cells = [records for at in places for m in (a, b) if (records := grid.cells[m][at].records)]
        if len(cells) < 4:
            return None
        items = reduce(np.intersect1d, [records.items for records in cells])
        a_up, b_up, a_down, b_down = (
            self._credits(records)[np.searchsorted(records.items, items)] for records in cells
        )
        up, down = a_up - b_up, a_down - b_down
        swings = np.round(up - down, DIGITS)
        widest = np.argsort(-swings, kind="stable")[:_ITEMS_NAMED]
        return Carriers(
            items=len(items),
            with_flip=int((swings > 0).sum()),
            against_flip=int((swings < 0).sum()),
            top=tuple(
                Swing(str(self._item_names[items[at]]), figure(up[at]), figure(down[at]))
                for at in widest
                if swings[at] > 0
            ),
        )

    def _credits(self, records: CellRecords) -> Floats:
        """What each item is worth to its cell, whose merit is their mean."""
        if not self._grid.folded:
            return self._grid.sign * records.scores
        rarer = min((1, 0), key=lambda side: np.count_nonzero(records.scores == side))
        return np.where(records.scores == rarer, 2.0, 0.0)


def count_flips(grid: Grid, a: int, b: int, verdict: Verdict) -> BriefPair:
    """ρ_flip for the models at these two positions, and the witnesses of a flip."""
    above, below = grid.ranks[a] > grid.ranks[b], grid.ranks[a] < grid.ranks[b]
    plus, minus = int(above.sum()), int(below.sum())
    return BriefPair(
        a=grid.models[a],
        b=grid.models[b],
        n_plus=plus,
        n_minus=minus,
        n_tie=len(grid.configs) - plus - minus,
        rho_flip=min(plus, minus) / len(grid.configs),
        verdict=verdict,
        witnesses=find_witnesses(grid, a, b, above, below),
    )


def find_witnesses(grid: Grid, a: int, b: int, above: Flags, below: Flags) -> Witnesses | None:
    """One configuration from among `above`, where `a` wins, and one from among `below`."""
    if not (above.any() and below.any()):
        return None
    margins = np.round(np.abs(grid.scores[a] - grid.scores[b]), DIGITS)
    closest = _closest_opposites(
        grid.level_codes, margins, np.flatnonzero(above), np.flatnonzero(below)
    )
    a_above, b_above = (
        Witness(grid.configs[at], float(grid.scores[a, at]), float(grid.scores[b, at]))
        for at in closest
    )
    return Witnesses(a_above, b_above, varying_axes([a_above.config, b_above.config]))


def _closest_opposites(
    levels: Indices, margins: Floats, plus: Indices, minus: Indices
) -> tuple[int, int]:
    """The two with the fewest differing axes, then the widest narrower margin, then the other.

    A flip is only as convincing as its weaker half, hence the narrower margin first.
    """
    finalists = []
    step = max(1, _BLOCK // minus.size)
    for start in range(0, plus.size, step):
        block = plus[start : start + step]
        distances = np.zeros((block.size, minus.size), dtype=np.intp)
        for axis in levels:
            distances += axis[block, np.newaxis] != axis[minus]
        fewest = int(distances.min())
        in_block, in_minus = np.nonzero(distances == fewest)
        above, below = block[in_block], minus[in_minus]
        narrower = np.minimum(margins[above], margins[below])
        wider = np.maximum(margins[above], margins[below])
        best = np.argmax(np.where(narrower == narrower.max(), wider, -1))
        finalists.append((fewest, -narrower[best], -wider[best], above[best], below[best]))
    *_, a_above, b_above = min(finalists)
    return int(a_above), int(b_above)
