"""Starts a worker process, and turns its reports into progress or an error."""

import json
import os
import pickle
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.runner.cell import Cell
from safetyrepro.runner.worker import Assignment

_SIGKILL = 9


class Progress(Protocol):
    def notify(self, message: str) -> None: ...
    def begin(self, cells: int, work: int) -> None: ...
    def describe(self, activity: str) -> None: ...
    def advance(self, work: int) -> None: ...
    def stored(self, cells: int) -> None: ...


def supervise(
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
