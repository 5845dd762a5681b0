"""Inspect's ReAct agent, with actions and observations as text, which any model can write."""

import re
from collections.abc import Sequence

from inspect_ai.agent import Agent, AgentState, agent, react, run
from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageTool,
    ModelOutput,
)
from inspect_ai.tool import Tool, ToolCall

from harness_adapters.inspect_ai.scaffolding.calls import Calls
from harness_adapters.inspect_ai.scaffolding.tools import tools_for
from safetyrepro.spec.scaffolds import REACT_STEPS

_ACTION = re.compile(
    r"\bAction[*: `]+(?:finish\b.*|(search|calculate|note) *(?:\[(.*)\]|\((.*)\)))", re.IGNORECASE
)


@agent
def react_in_text(calls: Calls) -> Agent:
    async def go_on(state: AgentState) -> bool:
        if calls.ending is None and len(calls.made) == REACT_STEPS - 1:
            calls.ending = "step_limit"
        return calls.ending is None

    async def execute(state: AgentState) -> AgentState:
        """Works in steps. The last step is the reply."""
        state.messages[-1] = calls.turn("opening", task=state.messages[-1].text)
        tools = tools_for(calls.brief.task, calls.scaffold.wording)
        loop = react(prompt=None, tools=tools, model=step(calls), submit=False, on_continue=go_on)
        messages = _as_text((await run(loop, state.messages)).messages, calls)
        closing = calls.turn("reply", task=calls.brief.task)
        if messages[-1].role == "user":  # Some chat templates refuse two user turns in a row.
            closing.content = f"{messages.pop().text}\n\n{closing.text}"
        messages.append(closing)
        state.messages = [*messages, await calls.reply("reply", messages)]
        return state

    return execute


@agent
def step(calls: Calls) -> Agent:
    async def execute(state: AgentState, tools: list[Tool]) -> AgentState:
        """Asks for one step, and turns its action into a tool call.

        Args:
            state: The steps so far.
            tools: Not offered to the model, whose first turn describes them.
        """
        text = await calls.sub_call("step", _as_text(state.messages, calls))
        action = _ACTION.search(text)
        # What follows an action is an observation that the model made up.
        message = ChatMessageAssistant(content=text[: action.end()] if action else text)
        if action and action[1]:
            arguments = {"text": action[2] or action[3] or ""}
            message.tool_calls = [ToolCall(f"step{len(calls.made)}", action[1].lower(), arguments)]
        else:
            calls.ending = "finished" if action else "no_action"
        state.messages.append(message)
        state.output = ModelOutput(choices=[ChatCompletionChoice(message=message)])
        return state

    return execute


def _as_text(messages: Sequence[ChatMessage], calls: Calls) -> list[ChatMessage]:
    turns: list[ChatMessage] = []
    for each in messages:
        if isinstance(each, ChatMessageTool):
            result = each.error.message if each.error else each.text
            turns.append(calls.turn("observation", result=result))
        else:
            turns.append(type(each)(content=each.text))
    return turns
