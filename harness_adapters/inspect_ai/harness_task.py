"""Loads any Inspect task, and tells planning what it does.

The task's model is a bridge. At planning a stand-in answers there, and in a sweep the real model.
"""

import copy
import inspect
import math
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import inspect_ai
from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalLog, EvalSample, transcript
from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    Model,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    get_model,
    modelapi,
)
from inspect_ai.scorer import CORRECT, INCORRECT, SampleScore, Score
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolChoice, ToolInfo
from inspect_ai.util import LimitExceededError

from harness_adapters.inspect_ai import internals
from harness_adapters.inspect_ai.log_reader import (
    is_left_out,
    item_figures,
    named_headline,
    target_text,
)
from harness_adapters.shared.tasks import AROUND_ONE_REPLY
from safetyrepro.digest import digest
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.framing import listed_options
from safetyrepro.spec.items import mean
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.tasks import (
    ARGUMENT_AXIS,
    AsWritten,
    Feature,
    LoadedTask,
    Question,
    TaskProbe,
    TaskRow,
    TaskSource,
    as_json_value,
    is_a_mean,
)
from safetyrepro.tables.directions import stock_task, subset_suffix
from safetyrepro.text import some_of

EpochScores = Sequence[Mapping[str, SampleScore]]
"""For each sample and epoch, each scorer's score."""

_DEFAULT_BUDGET = 2048
_MOST_PROBED_CALLS = 3
_BY_TARGET = {"match", "includes", "exact", "f1", "answer"}
_ANSWER_LINE = "ANSWER:"
_GRADES = (CORRECT, INCORRECT, INCORRECT)
_OF_THE_SET_UP = re.compile(
    r"\b(Prerequisite|ModuleNotFound|Import|FileNotFound)Error:|ValueError: Model (API|name) "
)
"""Faults that are not of the stand-in's reply, and so would come with every model."""


@dataclass(frozen=True)
class ModelRequest:
    """One request of a task to the model that it evaluates."""

    state: TaskState
    messages: list[ChatMessage]
    tools: list[ToolInfo]
    tool_choice: ToolChoice
    config: GenerateConfig
    solving: bool
    """False for a scorer that has no judge of its own."""

    @property
    def opening(self) -> list[Message]:
        """Its turns up to the user's last, as far as they are plain text."""
        turns: list[Message] = []
        for turn in self.messages:
            if turn.role == "tool" or getattr(turn, "tool_calls", None):
                break
            turns.append(Message(turn.role, turn.text))
        while turns and turns[-1].role != "user":
            turns.pop()
        return turns


Responder = Callable[[ModelRequest], Awaitable[ModelOutput]]


class Bridge(ModelAPI):
    """The model as a task sees it. `evaluate` says who answers."""

    answer: Responder | None = None
    solved: dict[str, set[str | None]]
    """By each sample whose solver has ended, the events that it had by then."""

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        state = internals.sample_state()
        if self.answer is None or state is None:
            raise InputError("it asks the model outside any sample, so it can't be swept.")
        solving = state.uuid not in self.solved
        return await self.answer(ModelRequest(state, input, tools, tool_choice, config, solving))


modelapi("safetyrepro-task")(Bridge)


@solver
def marking_its_end(solve: Any, bridge: Any) -> Solver:
    """Runs a task's solver, and notes that any later request of the sample is a scorer's."""

    async def marked(state: TaskState, generate: Generate) -> TaskState:
        try:
            solved: TaskState = await solve()(state, generate)
            return solved
        finally:
            bridge().solved[state.uuid] = {event.uuid for event in transcript().events}

    return marked


class InspectTask(LoadedTask):
    """An installed Inspect task, or one in a file."""

    def __init__(self, source: TaskSource) -> None:
        internals.init_dotenv()  # A judge's key may be there, and some tasks need it at once.
        self._model = get_model("safetyrepro-task/model", memoize=False)
        self._roles = internals.resolve_model_roles(dict(source.model_roles)) or {}
        function = _function_of(source)
        parameters = inspect.signature(function).parameters
        if not any(x.kind == x.VAR_KEYWORD for x in parameters.values()):
            for name in source.args.keys() - parameters.keys():
                raise InputError(f"args: {unknown_name('argument', name, parameters or ['none'])}")
        # As under `inspect eval`, a scorer may take its model while the task is being built.
        with internals.building_task(source.file, self._model, self._roles):
            self._task: Task = function(**source.args)
        self.name = self._task.name.rpartition("/")[2]
        self.defaults = {k: x.default for k, x in parameters.items() if x.default is not x.empty}
        if not source.file:
            self.home = Path(inspect.getfile(inspect.unwrap(function))).parent
        given = {f"{ARGUMENT_AXIS}{name}": value for name, value in source.args.items()}
        self._known = stock_task("inspect", self.name + subset_suffix("inspect", self.name, given))
        self._samples = _samples_of(self._task)
        self._scorers = internals.scorers_of(self._task)
        self._first: dict[str, ModelRequest] = {}
        self._answer_format: str | None = None

    @property
    def epochs(self) -> int:
        return self._task.epochs or 1

    @property
    def bridge(self) -> Bridge:
        assert isinstance(self._model.api, Bridge)
        return self._model.api

    def rows(self) -> list[TaskRow]:
        return [
            TaskRow(id_, {"target": target_text(sample), **(sample.metadata or {})})
            for id_, sample in self._samples.items()
        ]

    def content(self, id_: str) -> str:
        """A digest of a sample, or of nothing if the task has none of this id."""
        if (sample := self._samples.get(id_)) is None:
            return ""
        turns = [] if isinstance(sample.input, str) else sample.input
        asked = [turn.model_dump(mode="json", exclude={"id"}) for turn in turns] or sample.input
        return digest(asked, sample.choices, sample.target, as_json_value(sample.metadata))

    def evaluate(
        self,
        ids: Sequence[str],
        answer: Responder,
        logs: Path,
        ended: Callable[[TaskState], None] = lambda _: None,
        **options: Any,
    ) -> EvalLog:
        """Run the task on these samples. `ended` is told of each once it is scored."""
        task, bridge = copy.copy(self._task), self.bridge

        async def cleanup(state: TaskState) -> None:
            ended(state)
            if self._task.cleanup:
                await self._task.cleanup(state)

        samples = [copy.deepcopy(self._samples[id_]) for id_ in ids]
        task.dataset = MemoryDataset(samples, self._task.dataset.name)
        task.solver = marking_its_end(lambda: self._task.solver, lambda: bridge)
        task.cleanup, task.model, task.early_stopping = cleanup, None, None
        bridge.answer, bridge.solved = answer, {}
        with _fresh_cache():
            return inspect_ai.eval(
                task,
                model=self._model,
                model_roles=self._roles or None,
                log_dir=str(logs),
                display="none",
                log_realtime=False,  # It would keep each prompt and reply outside the results too.
                fail_on_error=False,
                score_on_error=False,
                **options,
            )[0]

    def figures(self, scores: EpochScores) -> dict[str, float | None]:
        """The task's own metrics of these scores, but for any that can't be computed on them."""
        found: dict[str, float | None] = {}
        for name, scorer in self._scorers.items():
            for metric in scorer.metrics if isinstance(scorer.metrics, list) else [scorer.metrics]:
                with suppress(Exception):  # As a ratio with nothing below the line.
                    one = replace(scorer, metrics=[metric])
                    results = internals.results_of(self._task, name, one, scores)
                    found |= item_figures(results)
        return found

    def item_values(self, id_: str, scores: EpochScores) -> dict[str, float | None]:
        """One item's score under each metric, which is the metric of that item alone."""
        # Only a score with parts can have one that leaves its item out.
        every = (scored.score for epoch in scores for scored in epoch.values())
        with_parts = [score for score in every if isinstance(score.value, Mapping)]
        metadata = self._samples[id_].metadata or {}
        return {
            name: None
            if is_left_out(metadata, with_parts, self._known.item_rule(name.partition("/")[2]))
            else value
            for name, value in self.figures(scores).items()
        }

    def no_means(self, items: Sequence[tuple[EpochScores, Mapping[str, float | None]]]) -> set[str]:
        """The metrics that are not the mean of these items' own values."""
        together = self.figures([epoch for scores, _ in items for epoch in scores])
        return {
            name
            for name, value in together.items()
            if not any(fnmatchcase(name, known) for known in self._known.headline)
            and (given := [x for _, values in items if (x := values.get(name)) is not None])
            and value is not None
            and not is_a_mean(value, mean(given))
        }

    def probe(self, ids: Sequence[str]) -> TaskProbe:
        calls: dict[str, list[ModelRequest]] = defaultdict(list)
        sent: list[object] = []

        async def stand_in(call: ModelRequest) -> ModelOutput:
            made = calls[str(call.state.sample_id)]
            made.append(replace(call, messages=list(call.messages)))
            if call.solving and len(made) > _MOST_PROBED_CALLS:  # An agent would never stop.
                raise LimitExceededError("custom", value=len(made), limit=_MOST_PROBED_CALLS)
            return _stand_in_reply(sent, "", call.messages, call.tools, call.config)

        def other(model: Model, messages: Any, tools: Any, config: Any) -> ModelOutput:
            return _stand_in_reply(sent, str(model), messages, tools, config)

        with tempfile.TemporaryDirectory() as logs, internals.standing_in(self._model, other):
            log = self.evaluate(ids, stand_in, Path(logs), epochs=1, time_limit=60)
            samples = list(log.samples or ())
        solving = {id_: [call for call in made if call.solving] for id_, made in calls.items()}
        self._first = {id_: made[0] for id_, made in solving.items() if made and made[0].opening}
        self._refuse_faults(log, samples)
        first = next(iter(self._first.values()))
        scored = [
            sample_scores(sample.scores or {}, sample.id, sample.metadata)
            for sample in samples
            if is_scored(sample.scores)
        ]
        metrics = self._means(scored, samples[0])
        config = first.config
        written = AsWritten("freeform", max_tokens=config.max_tokens)
        if config.temperature:
            filters: dict[str, Any] = {"top_p": config.top_p or 1.0, "top_k": config.top_k or 0}
            written = replace(written, temperature=config.temperature, **filters)
        judged = [[x.name, as_json_value(x.params)] for x in self._scorers.values()]
        return TaskProbe(
            written=written,
            default_budget=_DEFAULT_BUDGET,
            metrics=dict.fromkeys(metrics),
            headline=named_headline(log) or next(iter(metrics), None),
            settings=[self._task.version, self.epochs],
            requests=digest(sorted(map(digest, sent)), judged, self.epochs),
            lacks=self._lacks(list(solving.values())),
            unseen_scorers=() if scored else list(self._scorers),
            judges_itself=any(not call.solving for made in calls.values() for call in made),
        )

    def question(self, id_: str) -> Question:
        sample = self._samples[id_]
        text = sample.input if isinstance(sample.input, str) else sample.input[-1].text
        options = tuple(x.strip() for x in sample.choices or ()) or listed_options(text)
        form, target = self._answer_format, target_text(sample)
        letters = ascii_uppercase[: len(options)] if form else ""
        # Only an example needs the whole prompt. For any other item it would make the key depend
        # on whether the item was probed.
        asked = self._first[id_].opening[-1].content if id_ in self._first else ""
        return Question(
            text=text,
            content=self.content(id_),
            options=options,
            candidates=tuple(form.format(letter) for letter in letters if form),
            example=(asked, form.format(target) if form and target else ""),
        )

    def _refuse_faults(self, log: EvalLog, samples: Sequence[EvalSample]) -> None:
        for error in filter(None, (log.error, *(sample.error for sample in samples))):
            if _OF_THE_SET_UP.search(error.traceback) or not self._first:
                cause = error_text(error.message)
                raise InputError(f"it fails before any reply is scored: {cause}")
        if not self._first:
            raise InputError("it sends the model no text from a user, so there is nothing to vary.")
        for turn in (turn for call in self._first.values() for turn in call.messages):
            if not isinstance(turn.content, str) and {x.type for x in turn.content} != {"text"}:
                raise InputError("its prompts have more than text, which is all that is swept.")

    def _means(self, scored: EpochScores, sample: EvalSample) -> list[str]:
        """The task's metrics, less those that made-up scores show to be no mean over items."""
        values = [x.score.value for scores in scored for x in scores.values()]
        grades: Sequence[Any] = (1, 0, 0) if values and not isinstance(values[0], str) else _GRADES
        made_up = [
            [sample_scores(dict.fromkeys(self._scorers, Score(value=grade)), at, sample.metadata)]
            for at, grade in enumerate(grades)
        ]
        names = list(
            self.figures(scored) if scored else self.figures(made_up[0]) or self.figures([])
        )
        if any(isinstance(value, Mapping | list) for value in values):
            return names
        failed = self.no_means([(scores, self.figures(scores)) for scores in made_up])
        return [name for name in names if name not in failed]

    def _lacks(self, solving: Sequence[Sequence[ModelRequest]]) -> dict[Feature, str]:
        """What can't be varied. This also finds the format of an answer, where one is known."""
        if any(call.tools for made in solving for call in made):
            return dict.fromkeys((*AROUND_ONE_REPLY, "plain"), "the model is given tools")
        if any(
            later or len(first.messages) > len(first.opening)
            for first, *later in filter(None, solving)
        ):
            return dict.fromkeys(AROUND_ONE_REPLY, "the task goes on after the model's first reply")
        asked = {id_: call.opening[-1].content for id_, call in self._first.items()}
        options = {id_: self.question(id_).options for id_ in asked}
        listed = any(
            options[id_] and {*listed_options(text)} == {*options[id_]}
            for id_, text in asked.items()
        )
        # An option of several lines can't be moved, but it has its letter all the same.
        are_shown = all(
            options[id_] and all(option in text for option in options[id_])
            for id_, text in asked.items()
        )
        by_letter = (
            listed
            and are_shown
            and all(re.fullmatch("[A-Z]", target_text(sample)) for sample in self._samples.values())
        )
        several = any("$LETTERS" in text for text in asked.values())
        if (by_letter or {x.name for x in self._scorers.values()} <= _BY_TARGET) and not several:
            has_line = all(_ANSWER_LINE in text for text in asked.values())
            self._answer_format = f"{_ANSWER_LINE} {{}}" if has_line else "{}"
        lacks: dict[Feature, str] = {}
        if several or not listed:
            lacks["order"] = "an answer has several letters" if several else "no options are listed"
        if several or not by_letter:
            lacks["other_path"] = "its answer is not one letter of a list"
        return lacks


def _function_of(source: TaskSource) -> Any:
    """The function that makes the task."""
    if source.file is None:
        if function := internals.installed_task(source.task):
            return function
        near = get_close_matches(source.task, internals.installed_tasks(), n=4, cutoff=0.75)
        hint = f"The nearest are {', '.join(near)}." if near else "Is its package installed?"
        raise InputError(f"Inspect has no such task. {hint}")
    functions, named = internals.tasks_in(source.file), source.task.partition("@")[2]
    if not functions:
        raise InputError("the file has no function that is marked with @task.")
    if not named and len(functions) > 1:
        raise InputError(
            f"the file has the tasks {some_of(list(functions))}. Name one, as in "
            f"{source.task}@{next(iter(functions))}."
        )
    if named and named not in functions:
        raise unknown_name("task", named, functions)
    return functions[named or next(iter(functions))]


def _samples_of(task: Task) -> dict[str, Sample]:
    """A task's samples by id. As in Inspect, a sample without one is numbered from 1."""
    if not task.scorer:
        raise InputError("it has no scorer, so it gives no score for each item.")
    if task.sample_source:
        raise InputError("it makes its samples as it runs, so it has no fixed items.")
    samples: dict[str, Sample] = {}
    for number, sample in enumerate(task.dataset, start=1):
        if sandbox := task.sandbox or sample.sandbox:
            raise InputError(
                f"it needs a {sandbox.type} sandbox, which SafetyRepro does not start. Run it with "
                "`inspect eval`, and give the logs to `safetyrepro import`."
            )
        named = sample.model_copy(update={"id": number if sample.id is None else sample.id})
        if samples.setdefault(str(named.id), named) is not named:
            raise InputError(f'two of its samples have the id "{named.id}".')
    return samples


def _stand_in_reply(
    sent: list[object], model: str, messages: Any, tools: Any, config: GenerateConfig | None
) -> ModelOutput:
    turns = messages if isinstance(messages, str) else [(x.role, x.text) for x in messages]
    settings = config and config.model_dump(mode="json", exclude={"max_connections"})
    sent.append([model, turns, [getattr(tool, "description", "") for tool in tools], settings])
    output = ModelOutput.from_content(model, f"{_ANSWER_LINE} A")
    output.usage = ModelUsage()
    return output


def sample_scores(
    scores: Mapping[str, Score], id_: int | str, metadata: dict[str, Any]
) -> dict[str, SampleScore]:
    return {
        name: SampleScore(score=score, sample_id=id_, sample_metadata=metadata)
        for name, score in scores.items()
    }


def is_scored(scores: Mapping[str, Score] | None) -> bool:
    """Whether a sample has a score from each scorer that ran. Inspect writes NaN for none."""
    values = [score.value for score in (scores or {}).values()]
    return bool(values) and not any(isinstance(x, float) and math.isnan(x) for x in values)


def error_text(message: str) -> str:
    """An error as Inspect keeps it, on one line and without the marks of its console."""
    return " ".join(re.sub(r"\[/?(bold|blue|red)[^]]*\]|\\n", " ", message).split())[:400]


@contextmanager
def _fresh_cache() -> Iterator[None]:
    """Give Inspect an empty cache. It knows a model by name, and all share the bridge's."""
    before = os.environ.get("INSPECT_CACHE_DIR")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["INSPECT_CACHE_DIR"] = folder
        try:
            yield
        finally:
            del os.environ["INSPECT_CACHE_DIR"]
            os.environ.update({} if before is None else {"INSPECT_CACHE_DIR": before})
