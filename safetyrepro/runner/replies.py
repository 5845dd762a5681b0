"""Finishes one group: asks for the missing replies, then scores and stores its cells."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.replies import KeptReply, append_reply, hold_to_one_name
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.messages import Answered, Replied
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Job
from safetyrepro.spec.models import BLOCKED, REPORTED, UNSUPPORTED
from safetyrepro.spec.response import Response
from safetyrepro.text import count

Keep = Callable[[Replied], None]
AskModel = Callable[[Sequence[Job], Keep], Answered]

_IF_FILTERED = " If that is the server's content filter, give its words as filter_message."
_FILTERED = "its server's filter blocks some items. See the card."
_ALL_THOUGHT = (
    "some replies used up their budget while the model was still thinking, and count as cut off. "
    "Raise max_tokens.thinking, or give the envelope a lower level of thinking."
)


class Unanswered(HarnessError):
    """The error that some items got no reply. The next run asks for them again."""


class Halted(Exception):
    """The sign that there is no use in asking a model any more. What it answered is stored."""

    def __init__(self, model: ModelSpec, cause: InputError | HarnessError) -> None:
        self.failure = type(cause)(f"{model.label}: {cause}")


def run_group(
    cells: Sequence[RunCell],
    folder: ResultsFolder,
    answer: AskModel,
    report: Callable[[Issue], None],
    on_unsupported: Callable[[Mapping[RunCell, str]], None],
) -> None:
    """Get the cells' missing replies through `answer`, and store each cell that then has them all.

    Each reply is kept as it arrives, so that neither a kill nor a scorer's fault loses it. A cell
    that has a judge gets its replies, and is left for the judge. `on_unsupported` gets the cells
    that their model turned out not to take, each with the reason.
    """
    # Cells that differ only in their scorer have the same replies.
    askers = {cell.variant.unjudged: cell for cell in cells}
    known = {cell: folder.responses(cell.declared) for cell in askers.values()}
    keys = {cell: {item.id: key for item, key in cell.reply_keys().items()} for cell in known}
    journals = {cell: folder.new_journal(cell.declared) for cell in known}
    errors: dict[RunCell, dict[str, KeptReply]] = {cell: {} for cell in known}
    refused: dict[RunCell, str] = {}
    reported_names: set[str | None] = {None}

    def keep(cell: RunCell, item: str, response: Response, origin: Mapping[str, Any]) -> None:
        if reason := response.settings.get(UNSUPPORTED):
            refused.setdefault(cell, reason)
        elif response.error is not None:
            errors[cell][item] = KeptReply(keys[cell][item], response, origin)
        elif (key := keys[cell][item]) not in known[cell]:
            append_reply(journals[cell], KeptReply(key, response, origin))
            known[cell][key] = response

    def keep_early(asked: Sequence[RunCell], replied: Replied) -> None:
        """Keep one reply ahead of the rest. A wrong setting is raised when its call has ended."""
        cell, response = asked[replied.job], replied.response
        if (reported := response.settings.get(REPORTED)) not in reported_names:
            if other := _other_model(cell.model, [response], folder):
                raise Halted(cell.model, other)
            reported_names.add(reported)
        if not _overridden(cell, response):
            keep(cell, replied.item, response, replied.origin)

    halt: InputError | HarnessError | None = None
    name = cells[0].model.name if cells else ""
    for call in _calls({cell: cell.job(known[cell]) for cell in known}):
        if not (call := {cell: job for cell, job in call.items() if cell not in refused}):
            continue
        answered = answer(list(call.values()), partial(keep_early, list(call)))
        for cell, responses in zip(call, answered.responses, strict=True):
            check_settings(cell, responses)
        if halt := _other_model(cells[0].model, chain(*answered.responses), folder):
            break
        for (cell, job), responses in zip(call.items(), answered.responses, strict=True):
            for item, response in zip(job.items, responses, strict=True):
                keep(cell, item.id, response, answered.origin)
            if any(response.settings.get(BLOCKED) for response in responses):
                report(Issue("filtered", "warning", name, f"{name}: {_FILTERED}"))
            if any(x.cut_off and x.thought and not x.reply for x in responses):
                report(Issue("only_reasoning", "warning", name, f"{name}: {_ALL_THOUGHT}"))
        if halt := answered.halt:
            break
    causes: dict[RunCell, dict[str, str]] = {}
    for cell, by_item in errors.items():
        failed = {item: x for item, x in by_item.items() if x.reply_key not in known[cell]}
        failed = {} if cell in refused else failed
        causes[cell] = {item: str(x.response.error) for item, x in failed.items()}
        # An error is its item's own only if the server is up, and answers others of the cell.
        if not halt and len(failed) < len(keys[cell]):
            for reply in failed.values():
                append_reply(journals[cell], reply)
                known[cell][reply.reply_key] = reply.response
    for cell in cells:
        asker = askers[cell.variant.unjudged]
        folder.note_errors(cell.declared, causes[asker])
        if not cell.judge and not asker.job(known[asker]).items:
            cell.store(folder, known[asker])
    unsupported = {
        x: refused[asker] for x in cells if (asker := askers[x.variant.unjudged]) in refused
    }
    on_unsupported(unsupported)
    if halt:
        raise Halted(cells[0].model, halt)
    if every := [cause for by_item in causes.values() for cause in by_item.values()]:
        who, first = cells[0].model.label, ", the first" * (len(every) > 1)
        cure = _IF_FILTERED * bool(re.match(r"HTTP 4(00|03|22|51)", every[0]))
        items = count(len(every), "item")
        raise Unanswered(f"{who}: no reply to {items}{first} for {every[0]}{cure}")


def _other_model(
    model: ModelSpec, responses: Iterable[Response], folder: ResultsFolder
) -> InputError | None:
    names = {response.settings.get(REPORTED) for response in responses}
    return hold_to_one_name(folder.path, model.fingerprint, {name for name in names if name})


def check_settings(cell: RunCell, responses: Sequence[Response]) -> None:
    """Refuse responses whose settings the harness overrode. Their figures would be wrong."""
    for response in responses:
        if overridden := _overridden(cell, response):
            raise HarnessError(overridden)


def _overridden(cell: RunCell, response: Response) -> str | None:
    declared = dict(vars(cell.variant.decoding)) if cell.variant.decoding else {}
    declared["precision"] = cell.model.resolved.precision
    for name, value in declared.items():
        if (actual := response.settings.get(name, value)) != value:
            return f"{cell.variant.name} ran with {name} {actual}, not {value}."
    return None


def _calls(jobs: Mapping[RunCell, Job]) -> list[dict[RunCell, Job]]:
    """Divide the jobs into calls. All of an item's requests go in one, as they share its prompt."""
    items = list(dict.fromkeys(item for job in jobs.values() for item in job.items))
    if not items:
        return []
    model = next(iter(jobs)).model
    harness = registry.harnesses()[model.harness]
    size = model.backend.items_per_call(model.resolved, harness) or len(items)
    call_of = {item: place // size for place, item in enumerate(items)}
    calls: list[dict[RunCell, Job]] = [{} for _ in range(0, len(items), size)]
    for cell, job in jobs.items():
        for number, part in grouped(job.items, call_of.__getitem__).items():
            calls[number][cell] = Job(job.variant, tuple(part))
    return calls
