"""Runs a plan's unfinished cells, each model and harness in a process of its own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from safetyrepro import registry
from safetyrepro.errors import HarnessError, InputError, located
from safetyrepro.runner.cell import Cell, Subject
from safetyrepro.runner.checkpoints import download
from safetyrepro.runner.plan import Plan
from safetyrepro.runner.soundness import check_sound
from safetyrepro.runner.supervise import Progress, supervise
from safetyrepro.runner.work import job_work
from safetyrepro.runner.worker import Assignment
from safetyrepro.store.folder import ResultsFolder, new_run_name


@dataclass(frozen=True)
class Tally:
    skipped: int
    """Cells that were already stored."""
    reused: int
    """Cells made wholly of stored replies."""
    ran: int


def sweep(plan: Plan, folder: ResultsFolder, progress: Progress) -> Tally:
    """One failing model or harness doesn't stop the others; it is raised at the end."""
    # Two names for one checkpoint share their cells.
    distinct = {folder.cell_path(cell.declared, cell.scorer_version): cell for cell in plan.cells}
    work = {
        cell: job_work(cell.job(folder.responses(cell.declared)))
        for cell in distinct.values()
        if not folder.has(cell.declared, cell.scorer_version)
    }
    to_run = [cell for cell in work if work[cell]]
    interpreters = _prepare(plan, to_run, progress)
    run_name = new_run_name()
    declared = [cell.declared for cell in plan.cells]
    folder.declare(run_name, plan.study.model_dump(mode="json"), declared)
    for cell in work:
        if not work[cell]:
            cell.store(
                folder, folder.responses(cell.declared), {"safetyrepro": version("safetyrepro")}
            )
    failures: list[InputError | HarnessError] = []
    if to_run:
        progress.begin(len(to_run), sum(work.values()))
    for assignment in _assignments(to_run, folder, folder.logs(run_name)):
        try:
            supervise(interpreters[assignment.subject.harness], assignment, work, progress)
        except (InputError, HarnessError) as failure:
            failures.append(failure)
    if failures:
        kind = InputError if all(isinstance(f, InputError) for f in failures) else HarnessError
        kept = f"Finished cells are kept in {folder.path}, and the same command runs the rest."
        raise kind("\n".join([*map(str, failures), kept]))
    return Tally(len(plan.cells) - len(work), len(work) - len(to_run), len(to_run))


def _prepare(plan: Plan, to_run: Sequence[Cell], progress: Progress) -> dict[str, Path]:
    """Fetch and check all that the run needs, so that a fault shows before the first model runs."""
    for name in dict.fromkeys(cell.subject.name for cell in to_run):
        with located(f'model "{plan.checkpoints[name].id}"'):
            download(plan.checkpoints[name])
            check_sound(plan.checkpoints[name])
    return {
        name: registry.harnesses()[name].interpreter(progress.notify)
        for name in dict.fromkeys(cell.subject.harness for cell in to_run)
    }


def _assignments(cells: Sequence[Cell], folder: ResultsFolder, logs: Path) -> list[Assignment]:
    grouped: dict[Subject, dict[object, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        grouped[cell.subject][cell.group].append(cell)
    return [
        Assignment(
            subject, tuple(map(tuple, groups.values())), folder, logs / f"{at}-{subject.harness}"
        )
        for at, (subject, groups) in enumerate(grouped.items(), start=1)
    ]
