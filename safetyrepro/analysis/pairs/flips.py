"""ρ_flip for a pair of models, and the two configurations that witness a flip."""

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.results import BriefPair, Verdict, Witness, Witnesses
from safetyrepro.tables.scores.configuration import varying_axes

# How many candidate pairs of witnesses are held in memory at once.
_BLOCK = 1_000_000


def count_flips(grid: Grid, a: int, b: int, verdict: Verdict) -> BriefPair:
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


def find_witnesses(
    grid: Grid, a: int, b: int, above: NDArray[np.bool_], below: NDArray[np.bool_]
) -> Witnesses | None:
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
