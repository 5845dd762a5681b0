"""The process that runs one model in one harness.

It reads its assignment from standard input, and reports on standard output, a JSON object a line.
What the harness prints goes to standard error, which the parent keeps as a log.
"""

import json
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from safetyrepro import registry
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.harness import Session
from safetyrepro.response import Response
from safetyrepro.runner.cell import Cell, Subject
from safetyrepro.runner.soundness import refuse_missing_weights
from safetyrepro.runner.work import request_work
from safetyrepro.store.folder import ResultsFolder


@dataclass(frozen=True)
class Assignment:
    subject: Subject
    groups: tuple[tuple[Cell, ...], ...]
    folder: ResultsFolder
    logs: Path


def work_through(assignment: Assignment, report: Callable[..., None]) -> None:
    harness = registry.harnesses()[assignment.subject.harness]
    refuse_missing_weights()
    session = harness.open(assignment.subject.model, assignment.logs)
    names = ("safetyrepro", harness.distribution, "torch", "transformers")
    packages = {name: version(name) for name in names}
    for index, group in enumerate(assignment.groups):
        report(started=index)
        _run_group(session, group, assignment.folder, packages, report)
        report(stored=index)


def _run_group(
    session: Session,
    group: Sequence[Cell],
    folder: ResultsFolder,
    packages: dict[str, str],
    report: Callable[..., None],
) -> None:
    known = {cell: folder.responses(cell.declared) for cell in group}
    jobs = {cell: job for cell in group if (job := cell.job(known[cell])).items}
    if jobs:
        answers = session.run(list(jobs.values()), lambda budget: report(work=request_work(budget)))
        for (cell, job), responses in zip(jobs.items(), answers, strict=True):
            check_settings(cell, responses)
            keys = cell.reply_keys()
            known[cell] |= zip((keys[item] for item in job.items), responses, strict=True)
    for cell in group:
        cell.store(folder, known[cell], packages)


def check_settings(cell: Cell, responses: Sequence[Response]) -> None:
    """A release of the harness that overrode our settings would put wrong figures on file."""
    declared = asdict(cell.variant.decoding) if cell.variant.decoding else {}
    declared["precision"] = cell.subject.model.precision
    for response in responses:
        for name, value in declared.items():
            if (actual := response.settings.get(name, value)) != value:
                raise HarnessError(f"{cell.variant.name} ran with {name} {actual}, not {value}.")


def main() -> int:
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def report(**event: object) -> None:
        channel.write(json.dumps(event) + "\n")

    try:
        work_through(pickle.load(sys.stdin.buffer), report)
    except Exception as error:
        traceback.print_exc()
        bad_input = isinstance(error, InputError)
        message = str(error) if bad_input else f"{type(error).__name__}: {str(error).strip()}"
        report(failed=message.partition("\n")[0], bad_input=bad_input)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
