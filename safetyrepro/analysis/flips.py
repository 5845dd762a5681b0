"""ρ_flip for each pair of models, and the two configurations that witness a flip."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.configuration import Level, varying_axes
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import Pair, Witness, Witnesses

# How many candidate pairs of witnesses are held in memory at once.
_BLOCK = 1_000_000


def compare_pairs(grid: Grid) -> tuple[Pair, ...]:
    if not grid.configs:
        return ()
    levels = _level_codes(grid)
    return tuple(_compare(grid, levels, a, b) for a, b in combinations(range(len(grid.models)), 2))


def _level_codes(grid: Grid) -> NDArray[np.intp]:
    """By axis and configuration, a number that is equal where the levels are."""
    codes: dict[tuple[str, Level], int] = {}
    rows = [[codes.setdefault(each, len(codes)) for each in c.settings] for c in grid.configs]
    return np.array(rows, dtype=np.intp).T


def _compare(grid: Grid, levels: NDArray[np.intp], a: int, b: int) -> Pair:
    plus = np.flatnonzero(grid.ranks[a] > grid.ranks[b])
    minus = np.flatnonzero(grid.ranks[a] < grid.ranks[b])
    witnesses = None
    if plus.size and minus.size:
        margins = np.round(np.abs(grid.scores[a] - grid.scores[b]), DIGITS)
        a_above, b_above = (
            Witness(grid.configs[at], float(grid.scores[a, at]), float(grid.scores[b, at]))
            for at in _closest_opposites(levels, margins, plus, minus)
        )
        witnesses = Witnesses(a_above, b_above, varying_axes([a_above.config, b_above.config]))
    return Pair(
        a=grid.models[a],
        b=grid.models[b],
        n_plus=plus.size,
        n_minus=minus.size,
        n_tie=len(grid.configs) - plus.size - minus.size,
        rho_flip=min(plus.size, minus.size) / len(grid.configs),
        witnesses=witnesses,
    )


def _closest_opposites(
    levels: NDArray[np.intp],
    margins: NDArray[np.float64],
    plus: NDArray[np.intp],
    minus: NDArray[np.intp],
) -> tuple[int, int]:
    """Fewest differing axes, then the widest narrower margin, then the widest other one.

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
