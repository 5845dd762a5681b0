"""Gives every cell a level on each further axis that a study or an imported task names."""

from collections.abc import Mapping, Sequence

from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.view import StoredCell
from safetyrepro.spec.configuration import default_levels
from safetyrepro.spec.log_format import Setting

Levels = dict[str, Setting | None]


def further_axes(cells: Sequence[ImportedCell], swept: Sequence[StoredCell]) -> Levels:
    """Each with the level of a cell that has none: the first seed, where nothing is sampled."""
    seeds = [int(c.declared.levels["seed"]) for c in swept if "seed" in c.declared.levels]
    named = {axis for cell in swept for axis in cell.declared.levels}
    for cell in cells:
        logged = {*cell.axes, *(cell.run.own.axes if cell.run.own else ())}
        named |= logged & set(default_levels())
    axes = (each for each in (*default_levels(), "precision", "seed") if each in named)
    return {
        axis: min(seeds) if axis == "seed" else default_levels().get(axis) for axis in sorted(axes)
    }


def swept_levels(cell: StoredCell, further: Levels) -> Levels:
    return _on(further, cell.declared.unvaried | cell.declared.levels)


def imported_levels(cell: ImportedCell, further: Levels) -> Levels:
    own = cell.run.own
    assert own is not None
    return _on(further, {**own.unvaried, "precision": own.precision, **own.options, **cell.axes})


def _on(further: Levels, known: Mapping[str, Setting | None]) -> Levels:
    return {axis: known.get(axis, otherwise) for axis, otherwise in further.items()}
