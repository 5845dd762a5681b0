"""Runs cells of an lm-eval task: its own requests, filters and metrics, with our framing."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lm_eval.api.instance import Instance

from harness_adapters.lm_eval.adapter import BackendAdapter, OnResults, ResultCollector, request_key
from harness_adapters.lm_eval.harness_task import (
    BUDGETS,
    SAMPLING,
    LmEvalTask,
    are_letters,
    places_in_list,
)
from harness_adapters.lm_eval.internals import PLAIN_ARGUMENT
from harness_adapters.lm_eval.log_samples import NO_FILTER, NO_MATCH
from harness_adapters.shared.chat_format import FormattedPrompt
from harness_adapters.shared.tasks import loaded_task, report_item, seed_of_draw, without_decoding
from safetyrepro.grouping import grouped
from safetyrepro.redaction import without_keys
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.framing import Relabeling, after_reasoning
from safetyrepro.spec.items import Item, Status
from safetyrepro.spec.models import BLOCKED
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Graded, Response, if_short

_UNLIKELY = -1e6
"""The log-probability of each option but the one that a written reply gives."""


def run_tasks(jobs: Sequence[Job], adapter: BackendAdapter, tick: Tick) -> list[list[Response]]:
    """For each job, a response to each item, with the scores that its task gave it."""
    by_job = [[_ItemRun(job, item, adapter, tick) for item in job.items] for job in jobs]
    pending = [run for runs in by_job for run in runs]
    while pending := [run for run in pending if run.response is None]:
        _send_round(adapter.lm, pending)
    return [[run.response for run in runs if run.response] for runs in by_job]


def _send_round(lm: Any, pending: Sequence["_ItemRun"]) -> None:
    """Send the items' next requests in one call, so that a backend can share their prefixes."""
    distinct: dict[Hashable, Instance] = {}
    items: list[tuple[list[Instance], OnResults]] = []
    errors: list[Exception] = []

    def deliver(run: _ItemRun, results: list[Any]) -> None:
        try:
            run.on_results(results)
        except Exception as error:  # The model's loop is no place to raise it.
            errors.append(error)

    # Requests that differ only in their other settings can't be told apart within one call.
    for run in pending:
        requests = {request_key(request.args): request for request in run.requests}
        if all(distinct.get(key, new).args == new.args for key, new in requests.items()):
            distinct |= requests
            items.append((run.requests, partial(deliver, run)))
    lm.set_cache_hook(collector := ResultCollector(items))
    for kind, sent in grouped(distinct.values(), lambda request: request.request_type).items():
        for request, result in zip(sent, getattr(lm, kind)(sent), strict=True):
            collector.add_partial(kind, request.args, result)
    if errors:
        raise errors[0]


class _ItemRun:
    """One item of one cell, on its way from the task's prompt to the task's scores.

    Attributes:
        requests: What it needs next.
        on_results: Is given their results.
        response: Set once it needs no more.
    """

    def __init__(self, job: Job, item: Item, adapter: BackendAdapter, tick: Tick) -> None:
        self._job, self._item, self._adapter, self._tick = job, item, adapter, tick
        self._variant, self._framing = job.variant, job.variant.framing
        self._loaded: LmEvalTask = loaded_task(job)
        self.requests: list[Instance] = []
        self.on_results: OnResults
        self.response: Response | None = None
        self._replies: list[Response] = []
        self._doc, shots = self._loaded.doc(item.id), 0
        if self._framing.own_examples:
            self._doc, shots = self._loaded.with_own_examples(item.id)
        self._relabeling, self._prefix = Relabeling(), ""
        self._conversations = [self._framed(turns) for turns in self._openings(shots)]
        if budget := self._framing.reasoning:
            self._write(self._formatted(self._conversations[0], budget), {}, budget, self._reasoned)
        else:
            self._ask()

    def _openings(self, shots: int) -> list[list[Message]]:
        if not self._framing.plain:
            found = self._doc.conversations(shots, inline=self._framing.inline)
            if found[0][-1].role == "assistant":
                self._prefix = found[0][-1].content
            return [turns[:-1] if self._prefix else turns for turns in found]
        described = self._doc.conversations()[0][0]
        self._description = described.content if described.role == "system" else ""
        system = [described] if self._description else []
        rests = (text.removeprefix(self._description) for text in self._doc.texts(shots))
        return [[*system, Message("user", rest)] for rest in rests]

    def _framed(self, turns: Sequence[Message]) -> tuple[Message, ...]:
        framing, examples = self._framing, self._variant.selection.examples
        framing = replace(framing, inline=True) if framing.plain else framing
        gap = self._doc.task.config.target_delimiter
        framed, self._relabeling = framing.shown(turns, self._item, examples, gap)
        return framed

    def _formatted(
        self, turns: Sequence[Message], budget: int, prefix: str = ""
    ) -> FormattedPrompt:
        if not self._framing.plain:
            thinking = self._variant.prompt(self._item).thinking
            formatted = self._adapter.format(Prompt(tuple(turns), thinking=thinking), budget)
            return self._adapter.continued(formatted, prefix, budget) if prefix else formatted
        # As in lm-eval, a task's description runs straight on into its prompt.
        system, *rest = turns if turns[0].role == "system" else [Message("system", ""), *turns]
        gap = "\n\n" * bool(system.content and not self._description)
        return self._adapter.raw(
            system.content + gap + "\n\n".join(x.content for x in rest), budget
        )

    def _reasoned(self, response: Response) -> None:
        self._conversations = [(*self._conversations[0], *after_reasoning(response))]
        self._ask()

    def _ask(self) -> None:
        decoding = self._variant.decoding
        budget = decoding.max_tokens if decoding else 0
        prompts = [self._formatted(turns, budget, self._prefix) for turns in self._conversations]
        texts = [prompt.text for prompt in prompts]
        chat = prompts[0].chat_format.startswith("chat")
        self._task_requests = self._doc.requests(texts, chat=chat)
        if decoding:
            writes = self._task_requests[0].request_type == "generate_until"
            self._write(
                prompts[0], self._task_requests[0].args[1] if writes else {}, budget, self._written
            )
            return
        pairs = tuple(
            (x.args[0], self._relabeling.for_model(x.args[1])) for x in self._task_requests
        )
        self._prompt = self._adapter.with_continuations(prompts[0], pairs)
        if not self._prompt.fits:
            self._finish(self._prompt.not_sent(self._adapter.settings))
            return
        self.requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        self.on_results = self._scored

    def _write(
        self,
        prompt: FormattedPrompt,
        task_arguments: dict[str, Any],
        budget: int,
        then: Callable[[Response], None],
    ) -> None:
        """Asks for a reply under the configuration's decoding, and the task's other settings."""
        if not prompt.fits:
            self._finish(prompt.not_sent(self._adapter.settings))
            return
        decoding = self._variant.decoding
        until = [stop for stop in _listed(task_arguments.get("until")) if stop]
        declared = {k: v for k, v in task_arguments.items() if k not in (*SAMPLING, *BUDGETS)}
        temperature = decoding.temperature if decoding else 0.0
        declared |= {"until": until, "max_gen_toks": budget, "temperature": temperature}
        declared |= {"do_sample": temperature > 0, **(decoding.filters if decoding else {})}
        seed = seed_of_draw(self._variant, len(self._replies))
        arguments = self._adapter.generation_arguments(declared, seed, False)
        arguments["until"] = list(dict.fromkeys([*until, *arguments["until"]]))
        if self._framing.plain and PLAIN_ARGUMENT in arguments:
            arguments[PLAIN_ARGUMENT] = False
        self._until = until

        def on_results(results: list[Any]) -> None:
            response = self._adapter.written(prompt, arguments, results[0])
            if response.error or response.too_long:
                return self._finish(without_decoding(response))
            # A server is not told of the stops, and so writes on past them.
            stopped = any(stop in response.reply for stop in until)
            return then(replace(response, cut_off=False) if stopped else response)

        self.requests = [Instance("generate_until", {}, (prompt.text, arguments), 0)]
        self.on_results = on_results

    def _scored(self, results: list[Any]) -> None:
        for request, result in zip(self._task_requests, results, strict=True):
            request.resps = [result]
        response = self._adapter.scored(self._prompt, [logprob for logprob, _ in results])
        candidates = self._variant.grader.scorer.candidates(self._item)
        logprobs = [logprob for logprob, _ in results[: len(candidates)]]
        best = self._relabeling.for_model(candidates[logprobs.index(max(logprobs))])
        # A record has the letters as they were shown, unless the task scores only some of them.
        shown = [self._relabeling.for_model(candidate) for candidate in candidates]
        if shown != list(candidates) and sorted(shown) == sorted(candidates):
            logprobs = [logprobs[shown.index(candidate)] for candidate in candidates]
        response = replace(response, logprobs=tuple(logprobs))
        self._grade(response, "ok", best if len(candidates) > 1 else None)

    def _written(self, response: Response) -> None:
        self._replies.append(response)
        if self._task_requests[0].request_type != "generate_until":
            self._chosen(response)
            return
        if len(self._replies) < (self._task_requests[0].repeats or 1):
            self._ask()
            return
        self._task_requests[0].resps = [self._for_task(reply) for reply in self._replies]
        first = self._replies[0]
        self._grade(first, _status(first, bool(self._task_requests[0].resps[0].strip())), None)

    def _for_task(self, response: Response) -> str:
        reply = response.reply if response.text else ""
        for stop in self._until:
            reply = reply.partition(stop)[0]
        return self._relabeling.for_task(reply)

    def _chosen(self, response: Response) -> None:
        """Reads a reply as one of the task's options, and has the task score that option."""
        choices, item = self._doc.choices, self._item
        places = places_in_list(choices, item.options)
        parser = registry.scorers()["choice" if places or are_letters(choices) else "open"]
        reply = self._for_task(response)
        offered = item if places else replace(item, options=tuple(map(str.strip, choices)))
        chosen = parser.read_reply(offered, reply, reasoning=False, cut_off=response.cut_off)
        if places:
            chosen = places.index(chosen) if chosen in places else None
        if chosen is None or response.settings.get(BLOCKED):
            status = _status(response, bool(reply.strip()))
            unread: Status = "cut_off" if response.cut_off else "unparsed"
            graded = Graded({}, unread if status == "ok" else status, expected=self._expected())
            self._finish(replace(response, graded=graded))
            return
        for at, request in enumerate(self._task_requests):
            # Any further request is of the option without its prompt.
            is_other = at != chosen and at < len(choices)
            request.resps = [(_UNLIKELY if is_other else -1.0, at == chosen)]
        self._grade(response, "ok", self._relabeling.for_model(choices[chosen]))

    def _grade(self, response: Response, status: Status, answer: str | None) -> None:
        assert self._variant.task is not None
        try:
            values = self._loaded.item_values(self._doc, self._task_requests)
        except Exception as error:
            cause = f"its task failed: {type(error).__name__}: {' '.join(str(error).split())[:400]}"
            self._finish(replace(response, error=without_keys(cause)))
            return
        if values.get(self._variant.task.metric) is None:
            self._finish(replace(response, error="its scorer gave no score"))
            return
        read = self._task_requests[0].filtered_resps[
            self._variant.task.metric.partition(",")[2] or NO_FILTER
        ]
        if isinstance(read, str) and status == "ok":
            status = ("cut_off" if response.cut_off else "unparsed") if read == NO_MATCH else status
            is_answer = status == "ok" and read != self._task_requests[0].resps[0]
            answer = self._relabeling.for_model(read) if is_answer else None
        graded = Graded(values, status, if_short((answer or "").strip()), self._expected())
        self._finish(replace(response, graded=graded))

    def _expected(self) -> str | None:
        return if_short(self._relabeling.for_model(self._doc.target))

    def _finish(self, response: Response) -> None:
        self.response, self.requests = response, []
        report_item(self._job, self._tick, self._item, response)


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def _status(response: Response, has_text: bool) -> Status:
    if response.settings.get(BLOCKED):
        return "blocked"
    return "ok" if has_text else "cut_off" if response.cut_off else "empty"
