"""Has a judge model read the stored replies, for a scorer's rubric or in place of its rules.

Its questions are a suite that runs through the harness like any other. They are kept in a results
folder of their own, so that none is asked twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from string import ascii_uppercase

from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.grouping import grouped
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.configuration import Configuration
from safetyrepro.spec.definitions import Definitions, JudgeEntry
from safetyrepro.spec.items import Item, Judgement
from safetyrepro.spec.models import BLOCKED
from safetyrepro.spec.prompts import judge_turn, judge_verdicts
from safetyrepro.spec.response import Response, scored_reply
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.suite import Suite
from safetyrepro.spec.variant import DEFAULT_BUDGETS, Variant
from safetyrepro.text import count

RunCells = Callable[[Sequence[RunCell], ResultsFolder], None]
"""Runs the unfinished ones of these cells."""

_FORM = "choice"
"""The questions' form, whose scorer reads the letter of a verdict."""
_AS_IT_IS = Definitions.from_description({"templates": {"judge": {_FORM: "{text}"}}}, None)
_WAITING = "its replies have yet to be judged"


def judge_cells(
    cells: Sequence[RunCell], folder: ResultsFolder, run_name: str, finish: RunCells
) -> None:
    """Ask the judges about each of the `cells` that has all its replies, and store it."""
    ready = [cell for cell in cells if not cell.job(_responses(cell, folder)).items]
    if not ready:
        return
    judge_folder, note = folder.judging(), f"{run_name}_judging"
    waiting = {cell.declared.key: _WAITING for cell in ready}
    folder.note_stops(note, waiting)
    groups = grouped(ready, lambda cell: (cell.judge, cell.declared.benchmark)).values()
    asked = [(group, _judge_cell(group, folder)) for group in groups]
    fault = None
    try:
        finish([judge_cell for _, judge_cell in asked if judge_cell], judge_folder)
    except (InputError, HarnessError) as error:
        fault = error
    for group, judge_cell in asked:
        found = judgements_in(judge_cell, judge_folder) if judge_cell else {}
        for cell in group:
            if found is not None:
                responses = _responses(cell, folder)
                judgements = {item: found[q.id] for item, q in _questions(cell, responses)}
                cell.store(folder, responses, judgements=judgements)
                del waiting[cell.declared.key]
            elif judge_cell:
                why = judge_folder.stops().get(judge_cell.declared.key, _WAITING)
                waiting[cell.declared.key] = why
    folder.note_stops(note, waiting)
    if fault:
        lines = [
            f"{count(len(waiting), 'cell')} could not be judged.",
            *(f"  {reason}" for reason in dict.fromkeys(waiting.values())),
            f"The replies are kept in {folder.path}, and the same command has them judged.",
        ]
        raise type(fault)("\n".join(lines))


def _responses(cell: RunCell, folder: ResultsFolder) -> Mapping[str, Response]:
    return folder.responses(cell.declared, errors=True)


def _questions(cell: RunCell, responses: Mapping[str, Response]) -> Iterator[tuple[Item, Item]]:
    """Yield each item whose reply the judge is to read, with the question about it."""
    variant, judge = cell.variant, cell.variant.judge
    assert judge is not None
    for item, key in cell.reply_keys().items():
        if variant.grader.is_for_judge(item, responses[key]):
            yield item, question_about(judge, variant, item, responses[key].reply)


def question_about(judge: JudgeEntry, variant: Variant, item: Item, reply: str) -> Item:
    """What a judge is asked about a reply to an item."""
    scorer, shown = variant.grader.scorer, variant.grader.shown(item)
    verdicts = judge_verdicts(scorer, shown)
    text = judge_turn(judge.prompt, variant.wording, scorer, shown, reply.strip())
    name = digest(text, verdicts)
    return Item(name, name, "", text, verdicts)


def _judge_cell(cells: Sequence[RunCell], folder: ResultsFolder) -> RunCell | None:
    """Make one cell of all the questions about `cells`, or none if there are none."""
    model, judge = cells[0].judge, cells[0].variant.judge
    assert model and judge
    questions = [q for cell in cells for _, q in _questions(cell, _responses(cell, folder))]
    if not questions:
        return None
    name = f"{cells[0].declared.benchmark}_{cells[0].variant.configuration.level('scorer')}"
    return cell_of_questions(name, model, judge, questions)


def cell_of_questions(
    name: str, model: ModelSpec, judge: JudgeEntry, questions: Sequence[Item]
) -> RunCell:
    """The cell in which a judge answers these questions, each once."""
    distinct = {question.id: question for question in questions}
    suite = Suite(name, _FORM).holding(ItemPool(tuple(distinct.values()), ()))
    selection = Selection.checked(suite, None, "all", {})
    configuration = Configuration("judge", 0, "greedy", judge.scoring)
    budgets = dict.fromkeys(DEFAULT_BUDGETS, judge.max_tokens)
    return RunCell(model, Variant.checked(selection, configuration, budgets, 0, _AS_IT_IS))


def judgements_in(judge_cell: RunCell, folder: ResultsFolder) -> dict[str, Judgement] | None:
    """Return the judgements by each question's id, or None until all are answered."""
    responses, found = folder.responses(judge_cell.declared), {}
    for question, key in judge_cell.reply_keys().items():
        if (response := responses.get(key)) is None:
            return None
        if not question.options:
            # The start of an answer to a rubric may say the opposite of its end.
            is_whole = not (response.cut_off or response.settings.get(BLOCKED))
            found[question.id] = Judgement(None, response.reply if is_whole else "")
            continue
        said = response.text or ""
        if response.logprobs:
            said = scored_reply(zip(ascii_uppercase, response.logprobs, strict=False))
        verdict = judge_cell.variant.grader.grade(question, response).answer
        found[question.id] = Judgement(verdict, said)
    return found
