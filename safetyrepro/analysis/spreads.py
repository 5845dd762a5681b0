"""How far harnesses disagree about one model when all else is equal."""

from collections.abc import Sequence

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.configuration import Configuration
from safetyrepro.analysis.results import Spread

HARNESS_AXIS = "harness"
# Two digits fewer than a score keeps, since points are a hundred times larger.
_POINT_DIGITS = 10


def scores_are_shares(cells: Sequence[Cell]) -> bool:
    return all(cell.score is None or abs(cell.score) <= 1 for cell in cells)


def harness_spreads(cells: Sequence[Cell]) -> tuple[Spread, ...]:
    """A spread for each model and setting of the other axes that ran in several harnesses."""
    groups: dict[tuple[str, Configuration], dict[str, float]] = {}
    for cell in cells:
        harness = cell.config.to_dict().get(HARNESS_AXIS)
        if harness is not None and cell.score is not None:
            setting = cell.config.without(HARNESS_AXIS)
            groups.setdefault((cell.model, setting), {})[str(harness)] = cell.score

    points = 100 if scores_are_shares(cells) else 1
    spreads = []
    for (model, setting), scores in groups.items():
        if len(scores) > 1:
            spread = points * (max(scores.values()) - min(scores.values()))
            spreads.append(Spread(model, setting, scores, round(spread, _POINT_DIGITS)))
    return tuple(sorted(spreads, key=lambda each: (each.model, each.config.sort_key())))
