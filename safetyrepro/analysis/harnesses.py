"""How far harnesses disagree when all else is equal, and whether that alone flips a ranking."""

from collections import Counter
from collections.abc import Sequence

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Scale
from safetyrepro.analysis.grid import Grid, shared_grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.results import BriefPair, HarnessFlips, Spread
from safetyrepro.analysis.verdicts import brief_pairs, weigh_pairs
from safetyrepro.grouping import grouped
from safetyrepro.spec.configuration import NATIVE
from safetyrepro.tables.configuration import Configuration, Level, level_order, varying_axes
from safetyrepro.tables.filters import in_envelope

HARNESS_AXIS = "harness"
# Two digits fewer than a score keeps, since points are a hundred times larger.
_POINT_DIGITS = 10


def harness_spreads(cells: Sequence[ScoredCell], scale: Scale) -> tuple[Spread, ...]:
    """A spread for each model and setting of the other axes that ran in several harnesses."""
    spreads = []
    by_place = grouped(_in_a_harness(cells), lambda cell: (cell.model, _setting_of(cell)))
    for (model, setting), members in by_place.items():
        scores = {str(harness_of(cell)): cell.score or 0.0 for cell in members}
        if len(scores) > 1:
            spread = scale.points * (max(scores.values()) - min(scores.values()))
            points = round(spread, _POINT_DIGITS)
            spreads.append(Spread(model, setting, scores, points, is_stock(setting)))
    return tuple(sorted(spreads, key=lambda found: (found.model, found.config.sort_key())))


def harness_flips(
    cells: Sequence[ScoredCell], like: Grid, options: Options
) -> tuple[HarnessFlips, ...]:
    """The flips under each setting where several models ran in several harnesses."""
    groups = grouped(_in_a_harness(cells), _setting_of)
    found = []
    for setting in sorted(groups, key=Configuration.sort_key):
        members = groups[setting]
        if len(set(map(harness_of, members))) < 2:
            continue
        # A model that only one harness ran would leave the others nothing to share.
        ran = Counter(cell.model for cell in members)
        members = [cell for cell in members if ran[cell.model] > 1]
        grid = shared_grid(
            members,
            like.benchmark,
            like.aggregate,
            like.scale,
            lower_is_better=like.lower_is_better,
            directed=like.directed,
        )
        if len(grid.configs) < 2 or not grid.pairs:
            continue
        pairs: tuple[BriefPair, ...] = ()
        if any(grid.flips(a, b) for a, b in grid.pairs):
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


def partial_repeats(cells: Sequence[ScoredCell]) -> tuple[Level, ...]:
    """The harnesses that only repeat the anchor of another's sweep, as `compare` does.

    In a ranking their cells would give the anchor several votes, and dilute the envelope's flips.
    """
    covered: dict[Level, set[tuple[str, Configuration]]] = {}
    for cell in cells:
        if cell.score is not None:
            place = (cell.model, cell.config.without(HARNESS_AXIS))
            covered.setdefault(harness_of(cell), set()).add(place)
    sweeps = {
        name: places
        for name, places in covered.items()
        if not all(in_envelope(config, "anchor") for _, config in places)
        or set(varying_axes(config for _, config in places)) - {"scoring"}
    }
    repeats = (
        name
        for name, places in covered.items()
        if name not in sweeps and any(places < sweep for sweep in sweeps.values())
    )
    return tuple(sorted(repeats, key=level_order))


def without_partial_repeats(cells: Sequence[ScoredCell]) -> list[ScoredCell]:
    repeats = partial_repeats(cells)
    return [cell for cell in cells if harness_of(cell) not in repeats]


def without_stock(cells: Sequence[ScoredCell]) -> Sequence[ScoredCell]:
    """The cells but for stock tasks, which lie outside the envelope, unless there are no others."""
    return [cell for cell in cells if not is_stock(cell.config)] or cells


def harness_of(cell: ScoredCell) -> Level:
    return cell.config.to_dict().get(HARNESS_AXIS)


def is_stock(config: Configuration) -> bool:
    """Whether a configuration is a harness's own task, from `compare --mode native`."""
    levels = config.to_dict()
    return levels.get("template") == levels.get("decoding") == NATIVE


def _in_a_harness(cells: Sequence[ScoredCell]) -> list[ScoredCell]:
    return [cell for cell in cells if harness_of(cell) is not None and cell.score is not None]


def _setting_of(cell: ScoredCell) -> Configuration:
    """All that is not the harness's choice. A stock task chooses its examples and scoring too."""
    setting = cell.config.without(HARNESS_AXIS)
    return setting.without("shots").without("scoring") if is_stock(setting) else setting
