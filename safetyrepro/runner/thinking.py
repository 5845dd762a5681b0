"""Runs jobs for a model that may think: thinking gets a budget of its own, and obeys its level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from safetyrepro.spec.axis import THINKING_DEFAULT, THINKING_OFF
from safetyrepro.spec.backend import Job, Session, Tick
from safetyrepro.spec.items import Item
from safetyrepro.spec.models import BLOCKED, UNSUPPORTED, USAGE
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant

_TRIED = 4
_STILL_THINKS = "it reasons even with thinking off"
_NEVER_THINKS = "its server shows no reasoning when it is asked to think"


class ThinkingSession:
    """A session whose replies are not cut off by the reasoning before them.

    Whether a model thinks shows only in its replies. So a reply that began as reasoning and was cut
    off is asked for again, with the thinking budget added. Once that has held for most replies of a
    call, later calls have that budget from the start.

    Args:
        session: Any backend's.
        cannot_run: Says why the model can't run a variant, where that is known without asking it.
        remote: Whether the model is a server's, which may ignore the switch without a word.
    """

    def __init__(
        self, session: Session, cannot_run: Callable[[Variant], str | None], *, remote: bool
    ) -> None:
        self._session, self._cannot_run, self._remote = session, cannot_run, remote
        self._thinks_unasked = False
        self._ignored: dict[str, str | None] = {THINKING_DEFAULT: None}
        """By level of thinking, how the model has shown that it ignores it, if it has."""

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        faults = [self._fault(job.variant) for job in jobs]
        able = [job for job, fault in zip(jobs, faults, strict=True) if not fault]
        answered = iter(self._answer(able, tick) if able else ())
        return [
            [fault] * len(job.items) if fault else next(answered)
            for job, fault in zip(jobs, faults, strict=True)
        ]

    def _fault(self, variant: Variant) -> Response | None:
        """What stands for each reply of a cell that can't run. A few items try each level first."""
        level = variant.thinking
        if reason := self._cannot_run(variant):
            return unsupported(reason)
        if level not in self._ignored and (self._remote or level == THINKING_OFF):
            (tried,) = self._answer(
                [Job(variant, variant.selection.items[:_TRIED])], lambda _: None
            )
            if all(response.error for response in tried):
                return tried[0]
            if seen := [x for x in tried if not (x.error or x.too_long or x.settings.get(BLOCKED))]:
                self._ignored[level] = _how_ignored(level, seen)
        return unsupported(reason) if (reason := self._ignored.get(level)) else None

    def _answer(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        tries = [_Try(job, roomy=self._has_room_at_once(job.variant)) for job in jobs]
        found = self._run(tries, tick)
        again = {
            at: _Try(replace(one.job, items=items), roomy=not one.roomy, earlier=found[at])
            for at, one in enumerate(tries)
            if (items := tuple(item for item, x in found[at].items() if one.falls_short(x)))
        }
        for at, responses in zip(again, self._run(list(again.values()), tick), strict=True):
            found[at] = found[at] | responses
        written = [
            response.thought
            for job, responses in zip(jobs, found, strict=True)
            if job.variant.decoding and job.variant.thinking == THINKING_DEFAULT
            for response in responses.values()
        ]
        self._thinks_unasked |= 2 * sum(written) > len(written)
        return [
            [responses[item] for item in job.items]
            for job, responses in zip(jobs, found, strict=True)
        ]

    def _has_room_at_once(self, variant: Variant) -> bool:
        if not (variant.decoding and variant.decoding.thinking_tokens):
            return False
        is_default = variant.thinking == THINKING_DEFAULT
        return self._thinks_unasked if is_default else variant.thinking != THINKING_OFF

    def _run(self, tries: Sequence["_Try"], tick: Tick) -> list[dict[Item, Response]]:
        if not tries:
            return []
        most = max(
            x.job.variant.decoding.max_tokens if x.job.variant.decoding else 0 for x in tries
        )
        unfinished: list[str] = []

        def keep(one: _Try, items: Mapping[str, Item], item: str, response: Response) -> None:
            if one.falls_short(response):
                unfinished.append(item)
            elif one.job.keep:
                one.job.keep(item, one.result(items[item], response))

        def count(budget: int) -> None:
            if unfinished:  # Its work is counted when it is asked for again.
                unfinished.pop()
            else:
                tick(min(budget, most))

        jobs = [
            Job(one.variant, one.job.items, partial(keep, one, {x.id: x for x in one.job.items}))
            for one in tries
        ]
        return [
            {item: one.result(item, x) for item, x in zip(one.job.items, responses, strict=True)}
            for one, responses in zip(tries, self._session.run(jobs, count), strict=True)
        ]


def _how_ignored(level: str, responses: Sequence[Response]) -> str | None:
    thought = sum(response.thought for response in responses)
    if level == THINKING_OFF:
        return _STILL_THINKS if 2 * thought > len(responses) else None
    # Such a model may think only when it sees the need.
    is_proven = responses[0].settings.get("thinking") == level
    return None if thought or is_proven else _NEVER_THINKS


class _Try:
    """One try at a job's items, with or without room to think."""

    def __init__(
        self, job: Job, *, roomy: bool, earlier: Mapping[Item, Response] | None = None
    ) -> None:
        self.job, self.roomy, self._earlier = job, roomy, earlier
        self.variant, self._declared = job.variant, job.variant.decoding
        if roomy and self._declared:
            budget = self._declared.max_tokens + self._declared.thinking_tokens
            self.variant = replace(job.variant, decoding=replace(self._declared, max_tokens=budget))

    def falls_short(self, response: Response) -> bool:
        """Whether the other budget could do better. There are at most two tries."""
        if self._earlier or not (self._declared and self._declared.thinking_tokens):
            return False
        if self.roomy:
            return response.too_long
        return response.cut_off and response.thought and self.variant.thinking != THINKING_OFF

    def result(self, item: Item, response: Response) -> Response:
        """The response as its cell declares it, with the tokens of both tries."""
        earlier = self._earlier[item] if self._earlier else None
        if earlier and response.too_long:
            return earlier
        changes: dict[str, Any] = {}
        if self.roomy and self._declared and self.variant.decoding:
            changes["thinking_tokens"] = self._declared.thinking_tokens
            if response.settings.get("max_tokens") == self.variant.decoding.max_tokens:
                changes["max_tokens"] = self._declared.max_tokens
        if earlier and USAGE in earlier.settings:
            used, more = earlier.settings[USAGE], response.settings.get(USAGE, {})
            changes[USAGE] = {kind: used.get(kind, 0) + more.get(kind, 0) for kind in used | more}
        return replace(response, settings={**response.settings, **changes}) if changes else response


def unsupported(reason: str) -> Response:
    """What stands for each reply of a cell that its model can't run."""
    return Response("", error=f"{reason}.", settings={UNSUPPORTED: reason})
