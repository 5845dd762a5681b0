"""Runs a plan's unfinished cells, each model and harness in a process of its own."""

import json
import os
import pickle
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO, Protocol

from safetyrepro import registry
from safetyrepro.errors import HarnessError, InputError, located
from safetyrepro.runner.cell import Cell, Subject
from safetyrepro.runner.checkpoints import download
from safetyrepro.runner.plan import Plan
from safetyrepro.runner.soundness import check_sound
from safetyrepro.runner.work import job_work
from safetyrepro.runner.worker import Assignment
from safetyrepro.store.folder import ResultsFolder, new_run_name

_SIGKILL = 9


class Progress(Protocol):
    def notify(self, message: str) -> None: ...
    def begin(self, cells: int, work: int) -> None: ...
    def describe(self, activity: str) -> None: ...
    def advance(self, work: int) -> None: ...
    def stored(self, cells: int) -> None: ...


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
            _supervise(interpreters[assignment.subject.harness], assignment, work, progress)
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


def _supervise(
    python: Path, assignment: Assignment, work: dict[Cell, int], progress: Progress
) -> None:
    who = f"{assignment.subject.name} in {assignment.subject.harness}"
    progress.describe(f"{who}: loading")
    assignment.logs.mkdir(parents=True)
    log = assignment.logs / "output.log"
    failure, left_in_group = None, 0
    with (
        log.open("wb") as output,
        subprocess.Popen(
            # -P keeps the user's folder off the import path.
            [python, "-P", "-m", "safetyrepro.runner.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        ) as worker,
    ):
        assert worker.stdin is not None and worker.stdout is not None
        try:
            _send(assignment, worker.stdin)
            for event in map(json.loads, worker.stdout):
                if "started" in event:
                    group = assignment.groups[event["started"]]
                    left_in_group = sum(work[cell] for cell in group)
                    progress.describe(f"{who}: {', '.join(group[0].group)}")
                elif "work" in event:
                    progress.advance(min(event["work"], left_in_group))
                    left_in_group = max(0, left_in_group - event["work"])
                elif "stored" in event:
                    progress.advance(left_in_group)
                    progress.stored(len(assignment.groups[event["stored"]]))
                else:
                    failure = event
        except BaseException:
            worker.kill()
            raise
    if failure and failure["bad_input"]:
        raise InputError(f"{who}: {failure['failed']}")
    if worker.returncode:
        cause = failure["failed"] if failure else _ending(worker.returncode)
        raise HarnessError(f"{who} failed: {cause} (see {log})")


def _ending(status: int) -> str:
    if status == -_SIGKILL:
        return (
            "its process was killed, most likely for want of memory. "
            "Lower --batch-size, or use a smaller precision"
        )
    return f"its process ended with status {status}"


def _send(assignment: Assignment, pipe: IO[bytes]) -> None:
    # A worker that died at start-up reads nothing; its exit status tells the story.
    with suppress(BrokenPipeError), pipe:
        pickle.dump(assignment, pipe)
