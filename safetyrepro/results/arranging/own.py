"""Our own tasks' imported runs, set beside the cells of `safetyrepro run`, which stay in force."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from safetyrepro.grouping import grouped
from safetyrepro.results.arranging.foreign import axis_name
from safetyrepro.results.arranging.further import further_axes, imported_levels, swept_levels
from safetyrepro.results.arranging.standing import counted, keep_fullest, place_of
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.log_file import Own
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.view import StoredCell
from safetyrepro.spec.log_format import Setting

STANDARD = "standard"
"""The level of a cell that doesn't depart from its task's name on that axis."""
SAME_AS_RUN = "`safetyrepro run` has this very cell"
SAME_AS_LOG = "another log has this very cell"

_MEANINGS = {"budget": "budget", "cot_budget": "reasoning budget", "seed": "seed"}


def arrange_own(
    cells: Sequence[ImportedCell], swept: Sequence[StoredCell]
) -> tuple[list[ImportedCell], list[StoredCell]]:
    """Both kinds, with an axis for each way in which an imported run differs."""
    if not cells:
        return [], list(swept)
    headers = {name: cell.header() for name, cell in {c.declared.model: c for c in swept}.items()}
    cells = _with_departures(_with_names(_without_copies(cells, swept), headers), headers)
    further = further_axes(counted(cells), swept)
    departed = {axis for cell in counted(cells) for axis in cell.axes} - set(further)
    varied = _varied_options(counted(cells), swept)

    def added(benchmark: str, options: Mapping[str, int]) -> dict[str, Setting | None]:
        levels: dict[str, Setting | None] = dict.fromkeys(sorted(departed), STANDARD)
        return levels | {
            name: options.get(name) for name in varied[benchmark] if name not in further
        }

    swept = [replace(c, added=added(c.declared.benchmark, _options(c.declared))) for c in swept]
    cells = [
        replace(c, axes={**_own(c).axes, **added(c.benchmark, _own(c).options), **c.axes})
        for c in cells
    ]
    swept = [replace(c, added={**c.added, **swept_levels(c, further)}) for c in swept]
    cells = [replace(c, axes={**c.axes, **imported_levels(c, further)}) for c in cells]
    taken = {(c.declared.model, c.declared.benchmark, frozenset(c.axes.items())) for c in swept}
    cells = [
        replace(cell, left_out="a cell of `safetyrepro run` counts in its place")
        if place_of(cell) in taken and not cell.left_out
        else cell
        for cell in cells
    ]
    return keep_fullest(cells, place_of), swept


def _own(cell: ImportedCell) -> Own:
    assert cell.run.own is not None
    return cell.run.own


def _without_copies(
    cells: Sequence[ImportedCell], swept: Sequence[StoredCell]
) -> list[ImportedCell]:
    seen = dict.fromkeys((cell.declared.key for cell in swept), SAME_AS_RUN)
    kept = []
    for cell in cells:
        if stored := _own(cell).cell:
            cell = replace(cell, left_out=seen.get(stored.key, cell.left_out))
            seen.setdefault(stored.key, SAME_AS_LOG)
        kept.append(cell)
    return kept


def _with_names(
    cells: Sequence[ImportedCell], headers: Mapping[str, Mapping[str, Any]]
) -> list[ImportedCell]:
    """A checkpoint keeps the name that a study gave it, and a name stands for one checkpoint."""
    revisions = {name: header["revision"] for name, header in headers.items()}
    named = []
    for cell in cells:
        name, revision = cell.model, cell.run.revision
        if revision and not cell.run.model_alias:
            alike = [each for each in headers if headers[each]["revision"] == revision]
            alike.sort(key=lambda each: headers[each]["precision"] != _own(cell).precision)
            name = alike[0] if alike else name
        if revision and not cell.left_out and revisions.setdefault(name, revision) != revision:
            name = f"{name}@{revision[:8]}"
        named.append(replace(cell, model=name))
    return named


def _with_departures(
    cells: Sequence[ImportedCell], headers: Mapping[str, Mapping[str, Any]]
) -> list[ImportedCell]:
    """A model's standard precision is its study's, or else the default of where it ran."""
    standard = {name: header["precision"] for name, header in headers.items()}
    for cell in counted(cells):
        if _own(cell).precision == _own(cell).usual_precision:
            standard.setdefault(cell.model, _own(cell).precision)
    changed = []
    for cell in cells:
        own = _own(cell)
        levels = {axis_name(name): str(value) for name, value in own.departures.items()}
        if own.precision not in (None, standard.get(cell.model, own.usual_precision)):
            levels["precision"] = str(own.precision)
        # A model's argument must not overwrite an axis of the task.
        axes = {f"logged_{name}" if name in own.axes else name: levels[name] for name in levels}
        changed.append(replace(cell, axes=axes))
    return changed


def _options(cell: DeclaredCell) -> dict[str, int]:
    meant = {name: cell.meanings.get(f"{cell.benchmark} {of}") for name, of in _MEANINGS.items()}
    return {name: int(value) for name, value in meant.items() if value is not None}


def _varied_options(
    cells: Sequence[ImportedCell], swept: Sequence[StoredCell]
) -> dict[str, list[str]]:
    """By benchmark. A study has one seed and one set of budgets, but logs need not."""
    varied: dict[str, list[str]] = defaultdict(list)
    for benchmark, own in grouped(cells, lambda cell: cell.benchmark).items():
        options = [_own(cell).options for cell in own]
        options += [_options(c.declared) for c in swept if c.declared.benchmark == benchmark]
        varied[benchmark] = [n for n in _MEANINGS if len({o[n] for o in options if n in o}) > 1]
    return varied
