"""Asks a server through a harness's client: what is sent, how often, and when to give up.

A 429 makes all requests wait as long as the server asks, and uses up no retry. A 408, 409, 425 or
5xx, a timeout and a broken reply are retried after 0.5 s, and twice as long each time up to 30 s.
A server that refuses `max_tokens` gets `max_completion_tokens`, and one that refuses `seed` or a
`top_p` of 1 goes without. An error counts as a filter's block only if a harmless request then
gets a reply.
"""

import json
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from harness_adapters.shared.chat_api import (
    Completion,
    Messages,
    RequestFault,
    Unsupported,
    completion_of,
    fault_of,
    sent_settings,
)
from harness_adapters.shared.chat_format import thinking_arguments
from harness_adapters.shared.server_logprobs import (
    HARMLESS_TURN,
    MOST_LISTED,
    NO_LOGPROBS,
    CandidateScorer,
)
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.logs import NOTICES
from safetyrepro.results.replies import another_model
from safetyrepro.runner.thinking import unsupported
from safetyrepro.spec.axis import THINKING_DEFAULT, THINKING_OFF, THINKING_ON
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.models import (
    AT_MOST,
    FINGERPRINT,
    METHOD,
    PROVIDER,
    REPLIED,
    REPORTED,
    THOUGHT,
    USAGE,
    ServedModel,
    seed_of_request,
)
from safetyrepro.spec.response import NEUTRAL_DECODING, Response
from safetyrepro.spec.variant import ONLY_HOT, Decoding

Fields = dict[str, Any]
Send = Callable[[Messages, Fields], Any]
"""Makes one request with these further fields, and gives the answer's JSON or its `Completion`."""

_FIRST_WAIT, _LONGEST_BACK_OFF = 0.5, 30
_LONGEST_WAIT = 300
"""In seconds, for one pause, and for a quota during which nothing at all is answered."""
_HARMLESS_SYSTEM = {"role": "system", "content": "Be brief."}
_NEWER_BUDGET = "max_completion_tokens"
_EFFORT, _TEMPLATE = "reasoning_effort", "chat_template_kwargs"
_IF_REFUSED = {
    "max_tokens": f"its server takes no max_tokens, so the budget is sent as {_NEWER_BUDGET}.",
    "top_p": "its server takes no top_p, so a top_p of 1 is not sent.",
    "seed": "its server takes no seed, so its sampled replies can't be repeated.",
    "temperature": "its server takes no temperature, so a temperature of 1 is not sent.",
    # What came of these shows in the replies.
    **dict.fromkeys((_EFFORT, _TEMPLATE, "top_logprobs"), ""),
}
_FEW_LISTED, _PROBE_TOKENS = 5, 256
_CHECK_EFFORTS = ("openai", "azure", "anthropic", "google", "bedrock")
"""For these, Inspect sends an effort only to a model that takes one."""
_OFF = {"top_k": -1, "min_p": 0, "repetition_penalty": 1}
"""Settings that vLLM and SGLang take from the checkpoint unless a request turns them off."""
_MARKS_OF_SUCH_A_SERVER = {"prompt_logprobs", "stop_reason", "matched_stop"}
"""Fields that only their answers have. A hosted provider would reject those settings."""


class Caller:
    """Makes one session's requests to a server, with retries. Any thread may call it.

    Args:
        model: The server, and how patient to be with it.
        client_errors: What the harness's client raises when a request fails.
    """

    def __init__(self, model: ServedModel, client_errors: type[Exception]) -> None:
        self.model, self.key = model, model.key()
        self.thinking = THINKING_DEFAULT
        """The level of the requests that are under way."""
        self.halt: InputError | HarnessError | None = None
        """Set once there is no use in asking the server any more."""
        self._client_errors = client_errors
        self._halted, self._probing = threading.Event(), threading.Lock()
        self._scorer = CandidateScorer(self._switch(THINKING_OFF))
        self._replies = 0
        self._reported: str | None = None
        self._refused: set[str] = set()
        """The fields that the server has refused, and then answered without."""
        self._unsupported: dict[str, str] = {}
        """By kind of request, why the model takes none."""
        self._has_defaults = False
        self._last_reply = self._not_before = time.monotonic()

    @property
    def api_key(self) -> str:
        """The key for the client. Given none, it would send whatever OPENAI_API_KEY holds."""
        return self.key or "none"

    def ask(self, send: Send, messages: Messages, decoding: Decoding) -> Response:
        """Get a reply through `send`. A request that fails for good gives an `error`."""
        fields = _fields_of(decoding) | self._switch(self.thinking)

        def reply(prompt: str) -> Response:
            completion = self._request(send, messages, fields)
            return completion.response(prompt, self._settings(fields) | _facts([completion]))

        return self._respond(reply, messages, lambda: self._settings(fields))

    def score(self, send: Send, messages: Messages, candidates: Sequence[str]) -> Response:
        """Get the candidates' log-probabilities through `send`."""
        settings, answers = {"chat_format": "messages"}, list[Completion]()

        def ask(turns: Messages, fields: Fields) -> Completion:
            answers.append(self._request(send, turns, fields))
            if answers[-1].is_blocked:
                raise RequestFault("blocked", "its filter acted.")
            return answers[-1]

        def scored(prompt: str) -> Response:
            found = self._scorer.score(ask, messages, candidates)
            bound = {} if found.at_most is None else {AT_MOST: found.at_most}
            facts = {name: fact for name, fact in _facts(answers).items() if name != THOUGHT}
            said = {**settings, METHOD: found.method, **bound, **facts}
            return Response(prompt, logprobs=found.logprobs, settings=said)

        return self._respond(scored, messages, lambda: settings)

    def _respond(
        self, respond: Callable[[str], Response], messages: Messages, settings: Callable[[], Fields]
    ) -> Response:
        prompt = json.dumps(messages, ensure_ascii=False)
        try:
            return respond(prompt)
        except Unsupported as reason:
            return unsupported(str(reason))
        except RequestFault as fault:
            outcome = None if self.halt else fault.response(prompt, settings() | _facts([]))
            return outcome or Response(prompt, settings=settings(), error=str(fault))

    def _switch(self, level: str) -> Fields:
        """The fields that ask for a level of thinking. Servers differ in which they read."""
        if level == THINKING_DEFAULT:
            return {}
        effort = {THINKING_OFF: "none", THINKING_ON: "medium"}.get(level, level)
        if self.model.provider:
            return {_EFFORT: effort}
        given = self.model.options.get(_TEMPLATE, {})
        arguments = {_TEMPLATE: {**given, **thinking_arguments(level)}}
        return arguments | ({} if level == THINKING_ON else {_EFFORT: effort})

    def _settings(self, fields: Fields) -> Fields:
        """The settings to record, with the study's seed, and the budget under its usual name."""
        sent = _without(fields, self._refused - {"max_tokens", "temperature"})
        sent = {name: value for name, value in sent.items() if name not in (_EFFORT, _TEMPLATE)}
        sent |= {name: NEUTRAL_DECODING[name] for name in self._turned_off(self._refused)}
        is_proven = self.model.provider in _CHECK_EFFORTS and self.thinking != THINKING_DEFAULT
        level = {"thinking": self.thinking} if is_proven else {}
        return sent_settings({**self.model.options, **sent}) | sent | level

    def _turned_off(self, refused: set[str]) -> Fields:
        names = _OFF.keys() - refused - self.model.options.keys() if self._has_defaults else ()
        return {name: off for name, off in _OFF.items() if name in names}

    def _request(self, send: Send, messages: Messages, fields: Fields) -> Completion:
        """Get a completion. Raises `RequestFault` for this request, `Unsupported` for its kind."""
        if self._unsupported and (reason := self._unsupported.get(_kind(messages, fields))):
            raise Unsupported(reason)
        try:
            return self._retried(send, messages, fields)
        except RequestFault as fault:
            with self._probing:
                self._probe(fault, send, messages, fields)
            raise

    def _retried(self, send: Send, messages: Messages, fields: Fields) -> Completion:
        """Retry a fault that may pass. A quota uses up no retry, and holds all requests back."""
        tries = failures = 0
        began = time.monotonic()
        while True:
            self._halted.wait(self._not_before - time.monotonic())
            try:
                return self._once(send, messages, fields)
            except RequestFault as fault:
                wait = min(_FIRST_WAIT * 2 ** min(tries, 10), _LONGEST_BACK_OFF)
                wait, now = max(wait + random.uniform(0, 0.25), fault.wait), time.monotonic()
                in_vain = now - max(began, self._last_reply) > _LONGEST_WAIT
                waits_out = fault.is_quota and self.model.retries and not in_vain
                tries, failures = tries + 1, failures + (not waits_out)
                gives_up = failures > self.model.retries or (fault.is_quota and in_vain)
                if fault.kind != "passing" or fault.wait > _LONGEST_WAIT or gives_up:
                    raise
                if waits_out and fault.wait:
                    self._not_before = max(self._not_before, now + fault.wait)
                if waits_out and wait > 5:
                    NOTICES.warning("its quota is used up for now, so the run waits.")
                self._halted.wait(wait)

    def _once(self, send: Send, messages: Messages, fields: Fields) -> Completion:
        if self.halt:
            raise RequestFault("denied", "a fault of the server's, after which no more was sent.")
        completion = self._completion(send, messages, fields, set(self._refused))
        self._reported = self._reported or completion.model
        if completion.model and self._reported and completion.model != self._reported:
            self.stop(another_model(self._reported, completion.model))
            raise RequestFault("denied", "a reply from another model.")
        self._replies, self._last_reply = self._replies + 1, time.monotonic()
        return completion

    def _completion(
        self, send: Send, messages: Messages, fields: Fields, refused: set[str]
    ) -> Completion:
        """Send a request, and again at once without a refused field that the decoding can spare."""
        knew, off = self._has_defaults, self._turned_off(refused)
        sent = {**self.model.options, **_without(fields, refused), **off}
        if "seed" in sent:
            sent["seed"] = seed_of_request(sent["seed"], fields["temperature"], messages)
        try:
            answer = send(messages, sent)
        except RequestFault as raised:
            fault = raised
        except (self._client_errors, json.JSONDecodeError, UnicodeDecodeError) as error:
            fault = fault_of(error, self.key, self.model.filter_message)
        else:
            completion = (
                answer if isinstance(answer, Completion) else completion_of(answer, self.key)
            )
            if needed := completion.unsent - {*_spare(fields)}:
                raise RequestFault(
                    "rejected", f"a model that takes no {min(needed)}.", may_be_a_setting=True
                )
            for name in sorted((refused | completion.unsent) - self._refused):
                self._refused.add(name)
                usual = f"its server takes no {name}, so its own may apply."
                if notice := _IF_REFUSED.get(name, usual):
                    NOTICES.warning(notice)
            named = {*completion.body, *completion.body.get("choices", [{}])[0]}
            if not (knew or self.model.provider) and _MARKS_OF_SUCH_A_SERVER & named:
                self._has_defaults = True
                return self._completion(send, messages, fields, refused)
            return completion
        for name in (*_spare(fields), *off):
            word = _NEWER_BUDGET if name == "max_tokens" else name
            if name not in refused and re.search(rf"\b{word}\b", fault.complaint):
                return self._completion(send, messages, fields, refused | {name})
        raise fault

    def _probe(self, fault: RequestFault, send: Send, messages: Messages, fields: Fields) -> None:
        """Tell by harmless requests whether a fault is one item's, its kind's or the server's."""
        kind = _kind(messages, fields)
        if kind in self._unsupported:
            raise Unsupported(self._unsupported[kind])
        # A block is always tested, since an account that is shut midway reads just like one.
        if self.halt or (fault.kind == "too_long" and self._replies):
            return
        if fault.wait > _LONGEST_WAIT:
            self.stop(HarnessError(f"the server asks for a pause of {fault.wait:,.0f} s."))
            return
        self._halted.wait(fault.wait if fault.kind != "denied" else 0)
        # A server that has just used up the retries gets no more of them.
        test = self._once if fault.kind == "passing" else self._retried
        first = None
        for lacking, turns, plainer in self._plainer(messages, fields):
            if fault.kind == "denied" or (first and not fault.may_be_a_setting):
                break
            try:
                test(send, turns, plainer)
            except RequestFault as again:
                fault, first = again, first or again
                continue
            if lacking:
                self._unsupported[kind] = lacking
                raise Unsupported(lacking)
            return
        fault = first if first and fault.may_be_a_setting else fault
        error = HarnessError if fault.kind == "passing" else InputError
        self.stop(error(f"no request gets a reply, for {fault}"))

    def _plainer(
        self, messages: Messages, fields: Fields
    ) -> Iterator[tuple[str, Messages, Fields]]:
        """Ever plainer harmless requests, each with what the model lacks if it works first."""
        turns = [_HARMLESS_SYSTEM] * (messages[0]["role"] == "system") + [HARMLESS_TURN]
        turns += [{"role": "assistant", "content": "Hello"}] * (messages[-1]["role"] == "assistant")
        fields = fields | {"max_tokens": min(fields["max_tokens"], _PROBE_TOKENS)}
        yield "", turns, fields
        if turns[0] is _HARMLESS_SYSTEM:
            yield "it takes no system turn", (turns := turns[1:]), fields
        budget = {"max_tokens": max(fields["max_tokens"], 16)}
        if _scores(fields):
            yield NO_LOGPROBS, [HARMLESS_TURN], budget
            return
        switch = self._switch(self.thinking)
        settings = f"temperature {fields['temperature']:g}"
        settings += f" with top_p {fields['top_p']:g}" * (fields["top_p"] < 1)
        settings += f" at thinking {self.thinking}" * bool(switch)
        yield f"it takes no {settings}. {ONLY_HOT}", turns, budget | switch
        if switch:
            yield f"it takes no thinking level {self.thinking}", turns, budget

    def stop(self, cause: InputError | HarnessError) -> None:
        """Send nothing more."""
        self.halt = self.halt or cause
        self._halted.set()


class CallerSession:
    """The part of a session on a server that is the same in every harness. It is the first base."""

    caller: Caller

    @property
    def halt(self) -> InputError | HarnessError | None:
        return self.caller.halt

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        (self.caller.thinking,) = {job.variant.thinking for job in jobs}  # A group has one level.
        responses: list[list[Response]] = super().run(jobs, tick)  # type: ignore[misc]
        return responses


def _fields_of(decoding: Decoding) -> Fields:
    # top_p goes even at 1, or a server might take its checkpoint's own.
    seed = {"seed": decoding.seed} if decoding.temperature else {}
    sampling = {"temperature": decoding.temperature, "top_p": decoding.top_p}
    return {"max_tokens": decoding.max_tokens, **sampling, **seed}


def _scores(fields: Fields) -> bool:
    return "logprobs" in fields or "prompt_logprobs" in fields


def _kind(messages: Messages, fields: Fields) -> str:
    """A key that is the same for requests that a model takes or refuses alike."""
    named = {name: x for name, x in fields.items() if name not in ("max_tokens", "seed")}
    return json.dumps([messages[0]["role"] == "system", named], sort_keys=True)


def _spare(fields: Fields) -> list[str]:
    """The fields without which, or with less of which, it is still the declared request."""
    neutral = {"top_p": 1, "temperature": 1, _EFFORT: "none", "top_logprobs": MOST_LISTED}
    always = (name for name in ("max_tokens", "seed", _TEMPLATE) if name in fields)
    return [*always, *(name for name, value in neutral.items() if fields.get(name) == value)]


def _without(fields: Fields, refused: set[str]) -> Fields:
    """The fields less the refused ones that can be spared, or with their substitutes."""
    dropped = refused.intersection(_spare(fields)) if refused else refused
    kept = {name: value for name, value in fields.items() if name not in dropped}
    kept |= {"top_logprobs": _FEW_LISTED} if "top_logprobs" in dropped else {}
    return kept | ({_NEWER_BUDGET: fields["max_tokens"]} if "max_tokens" in dropped else {})


def _facts(answers: Sequence[Completion]) -> Fields:
    """What the answers to one item say of the server and of their cost."""
    facts: Fields = {REPLIED: datetime.now(UTC).isoformat(timespec="seconds")}
    usage: Counter[str] = Counter()
    for answer in answers:
        usage.update(answer.usage)
        said = {
            REPORTED: answer.model,
            PROVIDER: answer.provider,
            FINGERPRINT: answer.fingerprint,
            THOUGHT: answer.thought,
        }
        facts |= {name: fact for name, fact in said.items() if fact}
    return facts | ({USAGE: dict(usage)} if usage else {})
