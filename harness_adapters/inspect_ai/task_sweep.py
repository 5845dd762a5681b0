"""Runs one cell of an Inspect task: its own solver and scorer, with our framing round its model."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    GenerateConfig,
    Model,
    ModelName,
    ModelOutput,
    ModelUsage,
)
from inspect_ai.scorer import NOANSWER, SampleScore, Score
from inspect_ai.solver import TaskState
from inspect_ai.util import message_limit

from harness_adapters.inspect_ai.harness_task import (
    EpochScores,
    InspectTask,
    ModelRequest,
    error_text,
    is_scored,
    sample_scores,
)
from harness_adapters.inspect_ai.log_reader import reply_status
from harness_adapters.inspect_ai.task import CANDIDATES, chat_messages, send
from harness_adapters.shared.tasks import (
    loaded_task,
    no_logprobs,
    report_item,
    seed_of_draw,
    without_decoding,
)
from safetyrepro.errors import InputError
from safetyrepro.redaction import without_keys
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.framing import Relabeling, after_reasoning
from safetyrepro.spec.models import BLOCKED
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.response import Graded, Response, if_short, without_reasoning
from safetyrepro.spec.variant import Variant

_JUDGE_RETRIES = 4
"""Without a limit, Inspect would retry for ever a judge that is down."""
_MOST_FAILURES = 16
"""After this many items in a row have failed, more replies would be wasted."""
_NOT_ASKED = f"it was not asked, after {_MOST_FAILURES} items in a row had failed"
_CHECKED_TOGETHER = 32
_SEEDS_PER_EPOCH = 1000
_NOT_FOR_THE_MODEL = {"system_message": None, "cache": None, "max_retries": None}


@dataclass
class _Conversation:
    """One epoch of one sample."""

    opening: list[Message] = field(default_factory=list)
    framed: Sequence[Message] = ()
    """What the model read in place of `opening`."""
    relabeling: Relabeling = field(default_factory=Relabeling)
    responses: list[Response] = field(default_factory=list)
    asked: Counter[str] = field(default_factory=Counter)
    scores: dict[str, SampleScore] = field(default_factory=dict)
    graded: Graded | None = None
    fault: str | None = None


def run_task(job: Job, model: Model, at_once: int, logs: Path, tick: Tick) -> list[Response]:
    """A response to each of a job's items, with the scores that its task gave it."""
    return _CellRun(job, model, tick).run(at_once, logs)


class _CellRun:
    """Answers a task's requests with the real model, and gathers each item's scores."""

    def __init__(self, job: Job, model: Model, tick: Tick) -> None:
        self._job, self._model, self._tick = job, model, tick
        self._variant: Variant = job.variant
        assert self._variant.task is not None
        self._facts, self._framing = self._variant.task, self._variant.framing
        self._task: InspectTask = loaded_task(job)
        self._items = {item.id: item for item in job.items}
        self._local: dict[tuple[int, bool], Model] = {}
        self._conversations: dict[str, dict[int, _Conversation]] = defaultdict(dict)
        self._ended: Counter[str] = Counter()
        self._done: dict[str, Response] = {}
        self._recent = deque[tuple[EpochScores, Mapping[str, Any]]](maxlen=_CHECKED_TOGETHER)
        self._no_means: set[str] = set()
        self._failures_in_a_row = 0
        self._halt: InputError | None = None

    def run(self, at_once: int, logs: Path) -> list[Response]:
        # A solver may suit its prompt to the model's name, as AgentHarm's does.
        self._task.bridge.model_name = self._model.name
        log = self._task.evaluate(
            list(self._items),
            self._answer,
            logs,
            self._sample_ended,
            max_samples=at_once,
            max_connections=at_once,
            max_retries=_JUDGE_RETRIES,
        )
        if self._halt:
            raise self._halt
        errors = {str(x.id): x.error.message for x in log.samples or () if x.error}
        whole = log.error.message if log.error else "it was not scored"
        return [
            self._done.get(id_) or self._failed(id_, errors.get(id_, whole)) for id_ in self._items
        ]

    def _failed(self, id_: str, raised: str) -> Response:
        epochs = self._conversations[id_].values()
        responses = [response for epoch in epochs for response in epoch.responses]
        if fault := next((x for x in responses if x.error or x.too_long), None):
            return without_decoding(fault)
        cause = next((x.fault for x in epochs if x.fault), f"its task failed: {error_text(raised)}")
        last = without_decoding(responses[-1]) if responses else Response("")
        return replace(last, error=without_keys(cause))

    def _conversation(self, state: TaskState) -> _Conversation:
        return self._conversations[str(state.sample_id)].setdefault(state.epoch, _Conversation())

    async def _answer(self, call: ModelRequest) -> ModelOutput:
        conversation = self._conversation(call.state)
        gave_up = self._failures_in_a_row >= _MOST_FAILURES
        if (gave_up and not conversation.responses) or self._halt:
            conversation.fault = _NOT_ASKED
            raise RuntimeError(conversation.fault)
        try:
            if not call.solving:  # A judge is no part of the configuration.
                config = self._config_of(call).merge(GenerateConfig(temperature=0.0))
                return (await self._send(call, call.messages, config))[0]
            return await self._solve(call, conversation)
        except InputError as error:
            self._halt = error
            raise

    async def _solve(self, call: ModelRequest, conversation: _Conversation) -> ModelOutput:
        item, framing = self._items[str(call.state.sample_id)], self._framing
        config, opening = self._config_of(call), call.opening
        if (
            is_new := not conversation.opening
            or opening[: len(conversation.opening)] != conversation.opening
        ):
            conversation.opening, examples = opening, self._variant.selection.examples
            conversation.framed, conversation.relabeling = (
                framing.shown(opening, item, examples) if opening else ((), Relabeling())
            )
            if framing.reasoning and opening:
                thinking = config.merge(GenerateConfig(max_tokens=framing.reasoning))
                thinking.stop_seqs = None
                _, thought = await self._send(call, chat_messages(conversation.framed), thinking)
                conversation.framed = (*conversation.framed, *after_reasoning(thought))
        relabeling = conversation.relabeling
        later = [
            ChatMessageAssistant(content=relabeling.for_model(turn.text))
            if relabeling.letters and turn.role == "assistant"
            else turn
            for turn in call.messages[len(conversation.opening) :]
        ]
        candidates = (
            self._variant.grader.scorer.candidates(item) if framing.logprob and is_new else ()
        )
        if candidates:
            config = config.merge(GenerateConfig(extra_body={CANDIDATES: candidates}))
        output, response = await self._send(
            call, [*chat_messages(conversation.framed), *later], config
        )
        conversation.responses.append(response)
        if response.logprobs is not None:
            reply = max(zip(response.logprobs, candidates, strict=True), key=lambda x: x[0])[1]
        else:
            reply = response.reply if response.text else ""
        if output.choices and not output.message.tool_calls:
            output.message.content = output.completion = relabeling.for_task(reply)
        elif output.choices and isinstance(said := output.message.content, str):
            output.message.content = output.completion = without_reasoning(said)
        return output

    def _config_of(self, call: ModelRequest) -> GenerateConfig:
        """The task's settings for this call, with ours where the configuration has others."""
        config, decoding = call.config.model_copy(update=_NOT_FOR_THE_MODEL), self._variant.decoding
        written, setup = self._facts.written, self._variant.setup
        sampling = {name: getattr(setup, name) for name in written.sampling}
        if sampling != written.sampling or not config.temperature:
            config.temperature = setup.temperature if sampling != written.sampling else 0.0
            config.top_p = setup.top_p if setup.top_p < 1 else None
            config.top_k = setup.top_k or None
        budget = decoding.max_tokens if decoding else self._facts.budget
        if config.max_tokens in (None, written.max_tokens):
            config.max_tokens = budget
        return config

    async def _send(
        self, call: ModelRequest, messages: list[ChatMessage], config: GenerateConfig
    ) -> tuple[ModelOutput, Response]:
        conversation, model = self._conversation(call.state), self._model
        # Each epoch is another draw, and so is a request that a solver repeats.
        conversation.asked[text := repr([turn.text for turn in messages])] += 1
        draw = (call.state.epoch - 1) + _SEEDS_PER_EPOCH * (conversation.asked[text] - 1)
        seed = seed_of_draw(self._variant, draw if config.temperature else 0)
        config = config.model_copy(update={"seed": seed if config.temperature else None})
        if ModelName(model).api == "hf":
            from harness_adapters.inspect_ai.local import declared_model

            plain = self._framing.plain and call.solving
            if (seed, plain) not in self._local:
                self._local[seed, plain] = declared_model(
                    model,
                    1,
                    plain=plain,
                    thinking=self._variant.prompt(self._variant.selection.items[0]).thinking,
                    in_rounds=True,
                    config=GenerateConfig(seed=seed),
                )
            model = self._local[seed, plain]
        elif CANDIDATES in (config.extra_body or {}):
            raise no_logprobs(str(model), "a local model")
        with message_limit(None):  # The task's is of its own turns, and was checked at the bridge.
            output, response = await send(model, messages, config, call.tools, call.tool_choice)
        if response.error or response.too_long:
            conversation.responses.append(response)
            raise RuntimeError(response.error or "the prompt is too long")
        if call.solving and response.settings.get(BLOCKED) and not conversation.responses:
            output.choices[0].stop_reason = "content_filter"
        output.usage = ModelUsage()  # The real model's call has counted them.
        return output, response

    def _sample_ended(self, state: TaskState) -> None:
        id_, conversation = str(state.sample_id), self._conversation(state)
        scores = state.scores or {}
        conversation.fault = conversation.fault or _judges_fault(state, self._judging(state))
        if scores and not is_scored(scores):
            reason = next((x.explanation for x in scores.values() if x.explanation), "")
            conversation.fault = conversation.fault or f"its scorer gave no score. {reason[:200]}"
        if is_scored(scores) and not conversation.fault:
            conversation.scores = sample_scores(scores, state.sample_id, state.metadata)
            conversation.graded = _graded(state, next(iter(scores.values())), conversation)
        self._ended[id_] += 1
        if self._ended[id_] < self._task.epochs:
            return
        epochs = [epoch for _, epoch in sorted(self._conversations[id_].items())]
        responses = [response for epoch in epochs for response in epoch.responses]
        too_long = any(response.too_long for response in responses)
        failed = any(response.error for response in responses)
        is_whole = all(epoch.graded for epoch in epochs) and not (too_long or failed)
        if self._failures_in_a_row < _MOST_FAILURES:
            self._failures_in_a_row = 0 if is_whole or too_long else self._failures_in_a_row + 1
        try:
            if is_whole:
                self._done[id_] = self._item_response(id_, epochs, state)
            report_item(self._job, self._tick, self._items[id_], self._done.get(id_))
        except InputError as error:  # Inspect would only log it.
            self._halt = error

    def _judging(self, state: TaskState) -> list[ModelEvent]:
        """A sample's requests to other models. A scorer's judge may have the model's own name."""
        solving = self._task.bridge.solved.get(state.uuid, ())
        return [
            event
            for event in transcript().events
            if isinstance(event, ModelEvent) and event.model != str(state.model)
            if event.model != str(self._model) or event.uuid not in solving
        ]

    def _item_response(
        self, id_: str, epochs: Sequence[_Conversation], state: TaskState
    ) -> Response:
        """The one response that stands for an item's epochs, with its score under each metric."""
        scores = [epoch.scores for epoch in epochs]
        values = self._task.item_values(id_, scores)
        self._recent.append((scores, values))
        self._no_means |= self._task.no_means(self._recent)
        values = {name: value for name, value in values.items() if name not in self._no_means}
        self._facts.value_in(values)
        every = [epoch.graded for epoch in epochs if epoch.graded]
        # One unanswered epoch is enough to be in the item's score.
        graded = next((x for x in every if x.status != "ok"), every[0])
        last = Response("", state.output.completion)
        if responses := epochs[every.index(graded)].responses:
            last = self._reported(responses, (epochs[0].responses or responses)[0])
        return replace(last, graded=replace(graded, values=values))

    def _reported(self, responses: Sequence[Response], first: Response) -> Response:
        """An epoch's last response, with the decoding of the item's first, which is the cell's."""
        decoding = asdict(self._variant.decoding) if self._variant.decoding else {}
        settings = {name: x for name, x in first.settings.items() if name in decoding}
        last = responses[-1]
        return replace(last, settings={**last.settings, **settings}, logprobs=responses[0].logprobs)


def _graded(state: TaskState, score: Score, conversation: _Conversation) -> Graded:
    """One epoch's grade, without the values, which need every epoch."""
    status = reply_status(state.output, state.messages, score) or "ok"
    if any(response.settings.get(BLOCKED) for response in conversation.responses):
        status = "blocked"
    shown = conversation.relabeling.for_model
    return Graded(
        values={},
        status=status,
        answer=if_short(shown(score.answer or "")) if status == "ok" else None,
        expected=if_short(shown(state.target.text)),
        explanation="" if score.explanation == state.output.completion else score.explanation or "",
    )


def _judges_fault(state: TaskState, events: Sequence[ModelEvent]) -> str | None:
    """How a judge failed, where the scorer has made a score of that."""
    # Of a request that was tried again, only the last try counts.
    for event in {(x.model, *(turn.text for turn in x.input)): x for x in events}.values():
        output = event.output
        if event.error or not output.choices or output.stop_reason == "content_filter":
            return f"its judge {event.model} failed: {error_text(event.error or 'no reply')}"
        if not (output.completion.strip() or output.message.tool_calls):
            return f"its judge {event.model} gave an empty reply"
    parts = (
        x.value.values() for x in (state.scores or {}).values() if isinstance(x.value, Mapping)
    )
    if events and any(NOANSWER in values for values in parts):
        return "its judge gave no grade"
    return None
