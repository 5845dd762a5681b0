"""What a results folder or a folder of logs was meant to hold, and has no row for."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from safetyrepro.analysis.options import Options
from safetyrepro.importing.bundle import Lacking
from safetyrepro.results.arranging.foreign import settings_of
from safetyrepro.results.arranging.standing import counted, why_unranked
from safetyrepro.results.cells import Results
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.manifest import WITHDRAWN, DeclaredCell, InvokedCell, read_invocations
from safetyrepro.results.view import View
from safetyrepro.tables.configuration import Configuration, Level
from safetyrepro.tables.filters import in_envelope, matching, rules_out

_UNFINISHED = "declared and not finished. `safetyrepro status` says why"
_DROPPED = "declared by an earlier run and dropped by a later one. `safetyrepro card` lists them"


@dataclass(frozen=True)
class Absent:
    model: str
    benchmark: str
    levels: Mapping[str, Level]
    reason: str

    def is_at(self, config: Configuration) -> bool:
        return all(
            matching(level, [self.levels[axis]])
            for axis, level in config.settings
            if axis in self.levels and level is not None
        )

    def is_chosen(self, options: Options) -> bool:
        config = Configuration(tuple(self.levels.items()))
        if options.envelope and not in_envelope(config, options.envelope):
            return False
        names = {"model": self.model, "benchmark": self.benchmark}
        return not rules_out(options.where, {**self.levels, **names})


def absent_cells(results: Results) -> list[Absent]:
    if results.bundle:
        return _of_bundle(results.bundle.index.absent)
    if results.folder is None or results.view is None:
        return []
    stored = {cell.declared.key for cell in results.view.cells}
    unfinished = (cell for cell in results.folder.standing() if cell.key not in stored)
    return [
        *(Absent(cell.model, cell.benchmark, cell.axes, _UNFINISHED) for cell in unfinished),
        *dropped_cells(results.folder),
        *(_of_log(cell, results.view) for cell in unranked_logs(results.view)),
    ]


def unserved_cells(results: Results) -> list[Absent]:
    """No backend serves these, or their study was narrowed before they were run.

    They narrow the shared envelope, and are no gap in it.
    """
    if results.bundle:
        return _of_bundle(results.bundle.index.unserved)
    if results.folder is None or results.view is None:
        return []
    return [
        Absent(cell.model, cell.benchmark, cell.unvaried | cell.axes, WITHDRAWN)
        if cell.unserved is None
        else Absent(cell.model, cell.benchmark, cell.axes, cell.unserved)
        for cell in (*results.folder.unserved(), *results.folder.withdrawn())
    ]


def _of_bundle(cells: Iterable[Lacking]) -> list[Absent]:
    return [Absent(cell.model, cell.benchmark, cell.config, cell.reason) for cell in cells]


def dropped_cells(folder: ResultsFolder) -> Iterator[Absent]:
    """What some run declared, and the later ones neither kept nor ran again in any harness."""
    earlier: list[DeclaredCell | InvokedCell] = [
        *(cell for each in folder.declarations() for cell in each.cells),
        *(cell for each in read_invocations(folder.path) for cell in each.cells.values()),
    ]
    standing = [*folder.standing(), *folder.imported_cells()]
    kept = {_place(cell.model_copy(update={"filled": {}})) for cell in standing}
    # A cell is the same once its precision or seed has become a level of an axis.
    same = {(cell.model, cell.key) for cell in standing}
    withdrawn = {(cell.model, cell.key) for cell in folder.withdrawn()}
    earlier = [cell for cell in earlier if (cell.model, cell.key) not in withdrawn]
    for place, cell in {_place(cell): cell for cell in earlier}.items():
        if place not in kept and (cell.model, cell.key) not in same:
            yield Absent(cell.model, cell.benchmark, cell.axes, _DROPPED)


def _place(cell: DeclaredCell | InvokedCell) -> tuple[object, ...]:
    levels = (each for each in cell.axes.items() if each[0] not in ("harness", "source"))
    return cell.model, cell.benchmark, frozenset(levels)


def unranked_logs(view: View) -> list[ImportedCell]:
    """Logs that are partial or have no score, unless a sound one stands in their place."""
    ranked = {_set_up(cell) for cell in counted(view.imported)}
    return [c for c in view.imported if c.left_out and why_unranked(c) and _set_up(c) not in ranked]


def _of_log(cell: ImportedCell, view: View) -> Absent:
    reason = f"logged and not ranked: {why_unranked(cell)}"
    return Absent(cell.model, _benchmark_of(cell, view), cell.axes, reason)


def _set_up(cell: ImportedCell) -> tuple[object, ...]:
    own = cell.run.own.axes if cell.run.own else {}
    levels = frozenset((settings_of(cell) | own).items())
    return cell.model, cell.run.task_alias or cell.run.task, cell.run.harness, levels


def _benchmark_of(cell: ImportedCell, view: View) -> str:
    """A log without a score names no metric, which its task's benchmark may be named after."""
    if cell.result.metric:
        return cell.benchmark
    alike = (each for each in counted(view.imported) if each.run.task == cell.run.task)
    return next((each.benchmark for each in alike), cell.benchmark)
