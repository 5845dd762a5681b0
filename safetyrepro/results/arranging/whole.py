"""A folder's imported runs and the cells of its studies, as one view."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from safetyrepro.grouping import grouped
from safetyrepro.results.arranging.foreign import arrange_foreign
from safetyrepro.results.arranging.own import SAME_AS_LOG, SAME_AS_RUN, arrange_own
from safetyrepro.results.arranging.standing import RUN_AXIS, counted, number_repeats, why_unranked
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.log_file import ImportedRun
from safetyrepro.results.view import StoredCell, View
from safetyrepro.text import count, some_of


def with_imports(
    view: View, runs: Mapping[Path, ImportedRun], stored: Mapping[str, StoredCell]
) -> View:
    """`stored` has the files of our own tasks' imported replies, by their cells' keys."""
    if not runs:
        return view
    cells = [_missing(cell, stored) for cell in _cells(runs)]
    own, swept = arrange_own([cell for cell in cells if cell.run.own], view.cells)
    ours = {cell.benchmark for cell in own} | {cell.declared.benchmark for cell in swept}
    foreign, notes = arrange_foreign([cell for cell in cells if not cell.run.own], ours)
    cells = number_repeats([*own, *foreign])
    if any(RUN_AXIS in cell.axes for cell in cells):
        swept = [replace(cell, added={**cell.added, RUN_AXIS: 1}) for cell in swept]
        notes.append(
            "Some cells were run more than once, so `run` is an axis. To keep one run of each, "
            "analyze with --repeats latest."
        )
    for cell in counted(cells):
        if cell.run.own and (declared := cell.run.own.cell):
            named = declared.model_copy(update={"model": cell.model})
            swept.append(StoredCell(named, stored[declared.key].path, cell.axes))
    caveats = (*view.caveats, *_caveats(cells), *notes)
    return replace(view, cells=tuple(swept), caveats=caveats, imported=tuple(cells))


def _cells(runs: Mapping[Path, ImportedRun]) -> Iterator[ImportedCell]:
    for path in sorted(runs, key=lambda path: (runs[path].started or 0, runs[path].log, path)):
        run = runs[path]
        for place in range(len(run.results)):
            model, task = run.model_alias or run.model, run.task_alias or run.task
            cell = ImportedCell(path, run, place, model, task)
            yield replace(cell, left_out=why_unranked(cell))


def _missing(cell: ImportedCell, stored: Mapping[str, StoredCell]) -> ImportedCell:
    declared = cell.run.own and cell.run.own.cell
    if declared and declared.key not in stored:
        return replace(cell, left_out="its replies are gone from cells/. Import its log again")
    return cell


def caveats_but_for(view: View, named: Collection[Path]) -> list[str]:
    """For a reader who has been told why the `named` runs can't be ranked."""
    every = set(_left_out(view.imported))
    untold = [c for c in view.imported if not (c.path in named and why_unranked(c))]
    return [*_left_out(untold), *(each for each in view.caveats if each not in every)]


def _left_out(cells: Sequence[ImportedCell]) -> Iterator[str]:
    for reason, own in grouped(cells, lambda cell: cell.left_out).items():
        if reason not in (None, SAME_AS_RUN, SAME_AS_LOG):
            yield f"Left out {count(len(own), 'imported cell')} ({_named(own)}): {reason}."


def _caveats(cells: Sequence[ImportedCell]) -> Iterator[str]:
    yield from _left_out(cells)
    for reason, own in grouped(counted(cells), lambda cell: cell.run.partial).items():
        if reason:
            yield f"{_named(own)}: {reason}. It is ranked as asked."
    by_note: dict[str, list[ImportedCell]] = {}
    for cell in counted(cells):
        for note in cell.result.notes:
            by_note.setdefault(note, []).append(cell)
    yield from (f"{_named(own)}: {note}" for note, own in by_note.items())


def _named(cells: Sequence[ImportedCell]) -> str:
    names = list(dict.fromkeys(f"{cell.model} on {cell.benchmark}" for cell in cells))
    if len(names) <= 2:
        return ", ".join(names)
    models = count(len({cell.model for cell in cells}), "model")
    return f"{models} on {some_of(sorted({cell.benchmark for cell in cells}))}"
