"""Runs any scaffold on one item: makes its model calls, and keeps the record of them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name

from inspect_ai.agent import AgentState, run
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageUser, ModelOutput
from inspect_ai.solver import TaskState

from safetyrepro.errors import HarnessError
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import user_turn
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import Call, Scaffold, Trace
from safetyrepro.spec.template import Wording
from safetyrepro.spec.variant import Variant

AskModel = Callable[[list[ChatMessage], int], Awaitable[tuple[ModelOutput, Response]]]
"""Asks the model, with a token budget."""

_SHARED_SETTINGS = ("temperature", "top_p", "top_k", "seed", "precision")


@dataclass(frozen=True)
class Brief:
    """The item, for a call that is not shown the examples."""

    task: str
    """The user's turn as it would be with no shots."""
    options: Sequence[str]
    """Empty unless the prompt lists them."""
    listing: str

    @classmethod
    def of(cls, variant: Variant, item: Item) -> "Brief":
        scorer, shown = variant.grader.scorer, variant.grader.shown(item)
        task = variant.prompt(item, examples=False).messages[-1].content
        if not scorer.lists_options:
            return cls(task, [], "")
        listing = user_turn(Wording(user="{options}"), scorer, replace(shown, context=""))
        return cls(task, list(shown.options), listing)


class Stopped(Exception):
    """Raised when a call gets no reply, since to go on without it would be another scaffold."""

    def __init__(self, ending: str) -> None:
        super().__init__(ending)
        self.ending = ending


class Calls:
    """What an agent asks the model through. It sets `ending` before it returns."""

    def __init__(self, scaffold: Scaffold, brief: Brief, send: AskModel, max_tokens: int) -> None:
        self.scaffold, self.brief = scaffold, brief
        self.made: list[Call] = []
        self.ending: str | None = None
        self.outcome: tuple[ModelOutput, Response] | None = None
        """The latest reply to the item, or the call that stopped the scaffold."""
        self._send, self._max_tokens = send, max_tokens
        self._settings: dict[str, object] = {}

    def turn(self, wording: str, **values: object) -> ChatMessageUser:
        return ChatMessageUser(content=self.scaffold.wording[wording].format(**values))

    async def sub_call(self, role: str, messages: list[ChatMessage]) -> str:
        budget = self.scaffold.sub_call_tokens(self._max_tokens)
        _, response = await self._call(role, messages, budget)
        return _said(response)

    async def reply(self, role: str, messages: list[ChatMessage]) -> ChatMessageAssistant:
        """Ask for a reply to the item, with the cell's own budget, as a direct reply has."""
        self.outcome = await self._call(role, messages, self._max_tokens)
        return ChatMessageAssistant(content=_said(self.outcome[1]))

    async def _call(
        self, role: str, messages: list[ChatMessage], budget: int
    ) -> tuple[ModelOutput, Response]:
        output, response = await self._send(messages, budget)
        prompt = tuple((message.role, message.text) for message in messages)
        blocked = bool(output.choices) and output.stop_reason == "content_filter"
        self.made.append(Call(role, prompt, response.text, response.cut_off, blocked))
        if response.too_long or response.error is not None:
            # A sub-call's budget is not the cell's.
            settings = {k: v for k, v in response.settings.items() if k != "max_tokens"}
            self.outcome = output, replace(response, settings=settings)
            raise Stopped("too_long" if response.too_long else "error")
        self._check_settings(role, response, budget)
        return output, response

    def _check_settings(self, role: str, response: Response, budget: int) -> None:
        """Hold all calls to the same settings, since a sweep checks only the scored reply's."""
        seen = response.settings
        self._settings = {n: seen[n] for n in _SHARED_SETTINGS if n in seen} | self._settings
        for name, value in (self._settings | {"max_tokens": budget}).items():
            if (actual := seen.get(name, value)) != value:
                raise HarnessError(f"a {role} call ran with {name} {actual}, not {value}.")


async def scaffolded(state: TaskState, calls: Calls) -> Response:
    """Run the scaffold on the sample, and leave its conversation and reply in `state`."""
    scaffold = calls.scaffold
    agent = resolve_name(scaffold.agent)(calls)
    try:
        final: AgentState = await run(agent, state.messages, name=scaffold.name)
        state.messages = final.messages
    except Stopped as stopped:
        calls.ending = stopped.ending
    assert calls.outcome and calls.ending
    state.output, response = calls.outcome
    reached = scaffold.options_reached(calls.made, calls.brief.options)
    return replace(response, trace=Trace(tuple(calls.made), calls.ending, reached))


def fresh(messages: Sequence[ChatMessage], turn: ChatMessageUser) -> list[ChatMessage]:
    """A new conversation, which shares only the system turn."""
    return [*(message for message in messages if message.role == "system"), turn]


def _said(response: Response) -> str:
    """A reply less its marked reasoning. Thinking aloud stays, since a scaffold asks for it."""
    return replace(response, cut_off=False).reply.strip()
