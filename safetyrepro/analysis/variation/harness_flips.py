"""Does the choice of harness alone flip a ranking?"""

from collections import Counter
from collections.abc import Sequence

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import Grid, shared_grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.pairs.compare import brief_pairs
from safetyrepro.analysis.pairs.verdicts import weigh_pairs
from safetyrepro.analysis.results import BriefPair, HarnessFlips
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.analysis.variation.spreads import harness_of, is_stock, setting_of
from safetyrepro.tables.scores.configuration import Configuration


def harness_flips(cells: Sequence[Cell], like: Grid, options: Options) -> tuple[HarnessFlips, ...]:
    """For each setting of the other axes under which several models ran in several harnesses."""
    groups: dict[Configuration, list[Cell]] = {}
    for cell in cells:
        if harness_of(cell) is not None and cell.score is not None:
            groups.setdefault(setting_of(cell), []).append(cell)
    found = []
    for setting in sorted(groups, key=Configuration.sort_key):
        own = groups[setting]
        harnesses = {harness_of(cell) for cell in own}
        if len(harnesses) < 2:
            continue
        # A model that only one harness ran would leave the others nothing to share.
        ran = Counter(cell.model for cell in own)
        own = [cell for cell in own if ran[cell.model] > 1]
        grid = shared_grid(
            own,
            like.benchmark,
            like.aggregate,
            like.scale,
            lower_is_better=like.lower_is_better,
            directed=like.directed,
        )
        if len(grid.configs) < 2 or not grid.pairs:
            continue
        pairs: tuple[BriefPair, ...] = ()
        if any(_flips(grid, a, b) for a, b in grid.pairs):
            tested = brief_pairs(grid, weigh_pairs(grid, Sources.of(grid), options))
            pairs = tuple(pair for pair in tested if pair.rho_flip)
        found.append(
            HarnessFlips(
                config=setting,
                stock=is_stock(setting),
                harnesses=tuple(str(harness_of(cell)) for cell in grid.cells[0]),
                models=grid.models,
                rho_flip=max((pair.rho_flip for pair in pairs), default=0.0),
                flipped=pairs,
            )
        )
    return tuple(found)


def _flips(grid: Grid, a: int, b: int) -> bool:
    leads = grid.ranks[a] - grid.ranks[b]
    return bool(leads.min() < 0 < leads.max())
