"""Finishes one group: asks for the missing replies, then scores and stores its cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from safetyrepro import registry
from safetyrepro.errors import HarnessError
from safetyrepro.harness import Job
from safetyrepro.response import Response
from safetyrepro.runner.cell import Cell
from safetyrepro.store.folder import ResultsFolder

Answer = Callable[[Sequence[Job]], tuple[Sequence[Sequence[Response]], Mapping[str, Any]]]
"""Gives each job's responses, and the machine and packages that made them."""


def run_cells(cells: Sequence[Cell], folder: ResultsFolder, answer: Answer) -> None:
    """Each call's replies are kept before they are scored, so that a scorer's fault loses none.

    A cell that has a judge gets its replies, and is left for the judge.
    """
    # Cells that differ only in their scorer have the same replies.
    askers = {cell.variant.unjudged: cell for cell in cells}
    known = {cell: folder.responses(cell.declared) for cell in askers.values()}
    keys = {cell: cell.reply_keys() for cell in known}
    for call in _calls({cell: cell.job(known[cell]) for cell in known}):
        answers, origin = answer(list(call.values()))
        for cell, responses in zip(call, answers, strict=True):
            check_settings(cell, responses)
        for (cell, job), responses in zip(call.items(), answers, strict=True):
            new = {item: keys[cell][item] for item in job.items}
            known[cell] |= zip(new.values(), responses, strict=True)
            cell.store_part(folder, new, known[cell], origin)
    for cell in cells:
        if not cell.judge:
            cell.store(folder, known[askers[cell.variant.unjudged]])


def check_settings(cell: Cell, responses: Sequence[Response]) -> None:
    """A release of the harness that overrode our settings would put wrong figures on file."""
    declared = asdict(cell.variant.decoding) if cell.variant.decoding else {}
    declared["precision"] = cell.subject.model.precision
    for response in responses:
        for name, value in declared.items():
            if (actual := response.settings.get(name, value)) != value:
                raise HarnessError(f"{cell.variant.name} ran with {name} {actual}, not {value}.")


def _calls(jobs: Mapping[Cell, Job]) -> list[dict[Cell, Job]]:
    """An item's requests all go in one call, since they share its prompt."""
    items = list(dict.fromkeys(item for job in jobs.values() for item in job.items))
    if not items:
        return []
    size = registry.harnesses()[next(iter(jobs)).subject.harness].items_per_call or len(items)
    calls = []
    for start in range(0, len(items), size):
        chosen = set(items[start : start + size])
        parts = {cell: tuple(filter(chosen.__contains__, job.items)) for cell, job in jobs.items()}
        calls.append({cell: Job(jobs[cell].variant, part) for cell, part in parts.items() if part})
    return calls
