"""Has a judge model read the stored replies, in place of the rules.

Its questions are a multiple-choice suite that runs through the harness like any other. They are
kept in a results folder of their own, so that no verdict is asked for twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from string import ascii_uppercase

from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.grouping import grouped
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cells import RunCell
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.configuration import Configuration
from safetyrepro.spec.definitions import Definitions
from safetyrepro.spec.items import Item, Judgement
from safetyrepro.spec.prompts import judge_turn, judge_verdicts
from safetyrepro.spec.response import Response, scored_reply
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.suite import Suite
from safetyrepro.spec.variant import DEFAULT_BUDGETS, Variant
from safetyrepro.text import count

Finish = Callable[[Sequence[RunCell], ResultsFolder], None]
"""Runs the unfinished ones of these cells."""

_AS_IT_IS = Definitions.from_description({"templates": {"judge": {"choice": "{text}"}}}, None)
_WAITING = "its replies have yet to be judged"


def judge_cells(
    cells: Sequence[RunCell], folder: ResultsFolder, run_name: str, finish: Finish
) -> None:
    """Stores those of the judged `cells` that have all their replies."""
    ready = [c for c in cells if not c.job(folder.responses(c.declared, errors=True)).items]
    if not ready:
        return
    verdicts, note = folder.judging(), f"{run_name}_judging"
    waiting = {cell.declared.key: _WAITING for cell in ready}
    folder.note_stops(note, waiting)
    alike = grouped(ready, lambda cell: (cell.judge, cell.declared.benchmark)).values()
    asked = [(own, _questionnaire(own, folder)) for own in alike]
    fault = None
    try:
        finish([questions for _, questions in asked if questions], verdicts)
    except (InputError, HarnessError) as error:
        fault = error
    for own, questions in asked:
        found = _judgements(questions, verdicts) if questions else {}
        for cell in own:
            if found is not None:
                responses = folder.responses(cell.declared, errors=True)
                judged = {item: found[q.id] for item, q in _questions(cell, responses)}
                cell.store(folder, responses, judgements=judged)
                del waiting[cell.declared.key]
            elif questions:
                waiting[cell.declared.key] = verdicts.unfinished([questions.declared])[0].reason
    folder.note_stops(note, waiting)
    if fault:
        lines = [
            f"{count(len(waiting), 'cell')} could not be judged.",
            *(f"  {reason}" for reason in dict.fromkeys(waiting.values())),
            f"The replies are kept in {folder.path}, and the same command has them judged.",
        ]
        raise type(fault)("\n".join(lines))


def _questions(cell: RunCell, responses: Mapping[str, Response]) -> Iterator[tuple[Item, Item]]:
    """Each item that has a reply, with the question about it."""
    variant, entry = cell.variant, cell.variant.judge
    assert entry is not None
    scorer = variant.grader.scorer
    for item, key in cell.reply_keys().items():
        if not (reply := responses[key].reply.strip()):
            continue
        shown = variant.grader.shown(item)
        verdicts = judge_verdicts(scorer, shown)
        text = judge_turn(entry.prompt, variant.wording, scorer, shown, reply)
        name = digest(text, verdicts)
        yield item, Item(name, name, "", text, verdicts, target=None)


def _questionnaire(cells: Sequence[RunCell], folder: ResultsFolder) -> RunCell | None:
    """One cell of the judge's, for cells that share it. None if they have only empty replies."""
    judge, entry = cells[0].judge, cells[0].variant.judge
    assert judge and entry
    replies = {cell: folder.responses(cell.declared, errors=True) for cell in cells}
    every = {q.id: q for c in cells for _, q in _questions(c, replies[c])}
    if not every:
        return None
    pool = ItemPool(tuple(every.values()), ())
    name = f"{cells[0].declared.benchmark}_{cells[0].variant.configuration.level('scorer')}"
    selection = Selection.checked(Suite(name, "choice").holding(pool), None, "all", {})
    configuration = Configuration("judge", 0, "greedy", entry.scoring)
    budgets = DEFAULT_BUDGETS | {"choice": entry.max_tokens}
    return RunCell(judge, Variant.checked(selection, configuration, budgets, 0, _AS_IT_IS))


def _judgements(questions: RunCell, folder: ResultsFolder) -> dict[str, Judgement] | None:
    """By the question's id. None until all are answered."""
    responses, found = folder.responses(questions.declared), {}
    for item, key in questions.reply_keys().items():
        if (response := responses.get(key)) is None:
            return None
        said = response.text or ""
        if response.logprobs:
            said = scored_reply(zip(ascii_uppercase, response.logprobs, strict=False))
        found[item.id] = Judgement(questions.variant.grader.grade(item, response).answer, said)
    return found
