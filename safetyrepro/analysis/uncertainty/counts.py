"""Evidence from a score and a number of items alone.

Nothing tells which items a cell got right. So the cells on one side of a comparison count as moving
together, since more models or configurations on the same items are not more items. The two sides
count as independent.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import betaincinv

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.uncertainty.evidence import Contrasts, Evidence, batches
from safetyrepro.analysis.uncertainty.tails import Floats

UNKNOWN_CLUSTER_SIZE = 4
"""How many items count as one where nothing shows their clusters."""


class CountEvidence(Evidence):
    basis = "counts"

    def __init__(self, grid: Grid) -> None:
        self.covers = np.array([all(cell.n for cell in own) for own in grid.cells])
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
            tails, own = np.unique(np.broadcast_to(tail, estimate.shape), return_inverse=True)
            down, up = (widths[own[rows], cells] for widths in self._widths(tails[:, None]))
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
        room = self._high - self._scores
        return self._width * (self._rates - low), np.minimum(
            self._width * (high - self._rates), room
        )

    def draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        for rows in batches(resamples, len(self._scores)):
            shifts = random.standard_normal((rows.stop - rows.start, len(self.covers)))
            yield self._scores + self._errors * np.repeat(shifts, self._configs, axis=1)

    def null_draws(self, random: np.random.Generator, resamples: int) -> Iterator[Floats]:
        for rows in batches(resamples, len(self._scores)):
            yield self._errors * random.standard_normal((rows.stop - rows.start, len(self._scores)))


def independent_items(cell: Cell) -> float:
    """A cluster counts as one item, since a count cannot show that its items vary apart."""
    if cell.records is None:
        return cell.independent_items or cell.n or 1
    sizes = np.unique(cell.records.clusters, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())
