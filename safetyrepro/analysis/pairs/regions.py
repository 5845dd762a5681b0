"""The largest part of an envelope that levels can name, and where a claim always holds."""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.grid import Grid
from safetyrepro.tables.scores.configuration import Level

# Candidates that a full search may weigh. The paper's envelope has 588.
_FULL_SEARCH = 100_000

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Found:
    levels: dict[str, tuple[Level, ...]]
    configs: int
    exact: bool


class RegionSearch:
    def __init__(self, grid: Grid) -> None:
        self._levels, self._codes = grid.levels, grid.level_codes
        sizes = [len(own) for own in grid.levels.values()]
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

    def largest(self, good: Flags) -> Found:
        """`good` is by configuration, and has at least one that is."""
        if good.all():
            return Found({}, len(good), exact=True)
        inside = self._peel(good) if self._subsets is None else self._search(good)
        return Found(self._name(inside), int(inside.sum()), exact=self._subsets is not None)

    def _count(self, flags: Flags) -> NDArray[np.intp]:
        """By a subset of each axis but the longest, then by that one's level."""
        counts = np.zeros(self._shape, dtype=np.intp)
        counts[tuple(self._codes[self._order])] = flags
        for axis, subsets in enumerate(self._subsets or ()):
            counts = np.moveaxis(np.tensordot(subsets, counts, (1, axis)), 0, axis)
        return counts

    def _search(self, good: Flags) -> Flags:
        clean = self._count(~good) == 0
        sizes = (self._sizes * clean).sum(axis=-1)
        best = np.unravel_index(np.argmax(sizes), sizes.shape)
        kept = [own[at] > 0 for own, at in zip(self._subsets or (), best, strict=True)]
        return self._inside(dict(zip(self._order, [*kept, clean[best]], strict=True)))

    def _peel(self, good: Flags) -> Flags:
        """Drops the level with the worst record until no bad configuration is left."""
        inside = np.ones(len(good), dtype=np.bool_)
        while (bad := inside & ~good).any():
            candidates = []
            for axis, codes in enumerate(self._codes):
                bads, goods = (np.bincount(codes, each) for each in (bad, inside & good))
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
        """By as few axes as will do: `scoring=logprob` already implies `decoding=greedy`."""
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
