"""Why a pair flips: which axes turn it, where each claim holds, and which items change sides."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.cells import Records
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.pairs.regions import Flags, RegionSearch
from safetyrepro.analysis.results import (
    AxisFlips,
    Carriers,
    Causes,
    Region,
    Swing,
    Witnesses,
    figure,
)
from safetyrepro.tables.scores.configuration import Level

_ITEMS_NAMED = 20


class Explainer:
    def __init__(self, grid: Grid, item_names: Sequence[Level]) -> None:
        self._grid, self._item_names = grid, item_names
        self._search = RegionSearch(grid)

    def explain(self, a: int, b: int, wins: Flags | None, witnesses: Witnesses | None) -> Causes:
        """`wins` has, by model and configuration, those that stand beyond noise."""
        ranks = self._grid.ranks
        above, below = ranks[a] > ranks[b], ranks[a] < ranks[b]
        claims = [(a, False, above), (b, False, below)]
        if wins is not None:
            claims += [(a, True, wins[0]), (b, True, wins[1])]
        return Causes(
            by_axis=dict(self._by_axis(above, below)),
            holds_on=tuple(
                Region(self._grid.models[model], shown, found.levels, found.configs, found.exact)
                for model, shown, won in claims
                if won.any()
                for found in [self._search.largest(won)]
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
        cells = [own for at in places for m in (a, b) if (own := grid.cells[m][at].records)]
        if len(cells) < 4:
            return None
        items = reduce(np.intersect1d, [each.items for each in cells])
        a_up, b_up, a_down, b_down = (
            self._credits(each)[np.searchsorted(each.items, items)] for each in cells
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

    def _credits(self, records: Records) -> NDArray[np.float64]:
        """What each item is worth to its cell, whose merit is their mean."""
        if not self._grid.folded:
            return self._grid.sign * records.scores
        rarer = min((1, 0), key=lambda side: np.count_nonzero(records.scores == side))
        return np.where(records.scores == rarer, 2.0, 0.0)
