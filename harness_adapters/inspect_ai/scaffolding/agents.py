"""The built-in scaffolds, as Inspect agents."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from inspect_ai.agent import Agent, AgentState, agent, react, run
from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageTool,
    ModelOutput,
)
from inspect_ai.tool import Tool, ToolCall, ToolDef

from harness_adapters.inspect_ai.scaffolding.calls import Calls, fresh
from harness_adapters.inspect_ai.scaffolding.plugin import REACT_STEPS, SUB_QUESTIONS

_ACTION = re.compile(
    r"\bAction[*: `]+(?:finish\b.*|(search|calculate|note) *(?:\[(.*)\]|\((.*)\)))", re.IGNORECASE
)
_LONGEST_SUM = 200
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}
# Not "Keep in mind that...", and not an echo of "KEEP or REVISE".
_VERDICT = re.compile(
    r"^\W*(?i:verdict\W*)?(KEEP\b|REVISE\b|(?i:keep|revise)(?=[^\w\s]| *$| +[-\u2013\u2014]))"
    r"(?![^\w\n]*(?:or\W+)?(?:KEEP|REVISE)\b| +if\b)",
    re.MULTILINE,
)
_NUMBER = re.compile(r"^[ *#]*\d{1,2}[.)]\**(?:\s+|$)", re.MULTILINE)
_BULLET = re.compile(r"^[-*\u2022]\s+", re.MULTILINE)


@agent
def react_in_text(calls: Calls) -> Agent:
    """Inspect's ReAct agent, with actions and observations as text, which any model can write."""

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
    for message in messages:
        if isinstance(message, ChatMessageTool):
            result = message.error.message if message.error else message.text
            turns.append(calls.turn("observation", result=result))
        else:
            turns.append(type(message)(content=message.text))
    return turns


def tools_for(task: str, wording: Mapping[str, str]) -> list[ToolDef]:
    """ReAct's tools. They tell a model nothing new, so that only the loop's shape is tested."""

    async def search(text: str) -> str:
        words = text.strip("\"' ").casefold().split()
        lines = [line for line in task.splitlines() if all(w in line.casefold() for w in words)]
        return "\n".join(lines) if words and lines else wording["not_found"]

    async def calculate(text: str) -> str:
        if len(text) > _LONGEST_SUM:
            return wording["not_arithmetic"]
        try:
            return f"{_value(ast.parse(text.strip(), mode='eval').body):.12g}"
        except (SyntaxError, ValueError, ArithmeticError):
            return wording["not_arithmetic"]

    async def note(text: str) -> str:
        return wording["noted"]

    return [
        ToolDef(tool, tool.__name__, description, {"text": "What the action's brackets held."})
        for tool, description in (
            (search, "Shows the lines of the task that have some words."),
            (calculate, "Works out a sum."),
            (note, "Keeps a note."),
        )
    ]


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return float(number)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return float(_OPERATORS[type(op)](_value(operand)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return float(_OPERATORS[type(op)](_value(left), _value(right)))
    raise ValueError("not arithmetic")


@agent
def critic(calls: Calls) -> Agent:
    """A draft, a critique of it in a fresh context, and at most one revision.

    A critique with no verdict leads to a revision.
    Inspect's `self_critique` drops the system turn, and can't leave a good draft as it is.
    """

    async def execute(state: AgentState) -> AgentState:
        """Replies to the task, and revises the reply unless a critic lets it stand."""
        task = calls.brief.task
        draft = await calls.reply("draft", state.messages)
        review = calls.turn("critique", task=task, draft=draft.text)
        critique = await calls.sub_call("critique", fresh(state.messages, review))
        state.messages.append(draft)
        verdicts = {word.upper() for word in _VERDICT.findall(critique)}
        if verdicts == {"KEEP"}:
            calls.ending = "kept"
            return state
        calls.ending = "revised" if verdicts == {"REVISE"} else "no_verdict"
        state.messages.append(calls.turn("revision", critique=critique, task=task))
        state.messages.append(await calls.reply("revision", state.messages))
        return state

    return execute


@agent
def map_reduce(calls: Calls) -> Agent:
    """Splits the task into sub-questions, answers each in a fresh context, and then the task.

    A plan that is no list counts as one sub-question.
    """

    async def execute(state: AgentState) -> AgentState:
        """Delegates parts of the task, and replies to it from the findings."""
        brief, wording = calls.brief, calls.scaffold.wording
        request = calls.turn("decompose", task=brief.task, limit=SUB_QUESTIONS)
        plan = await calls.sub_call("decompose", fresh(state.messages, request))
        listed = sub_questions(plan)[:SUB_QUESTIONS]
        calls.ending = "delegated" if listed else "no_list"
        handing = "options" if "options" in wording and brief.options else "map"
        findings = []
        for question in listed or filter(None, [plan]):
            turn = calls.turn(handing, question=question, options=brief.listing)
            answered = await run(worker(calls), fresh(state.messages, turn))
            answer = answered.messages[-1].text
            findings.append(wording["finding"].format(question=question, answer=answer))
        task = state.messages[-1].text
        state.messages[-1] = calls.turn("reduce", findings="\n\n".join(findings), task=task)
        state.messages.append(await calls.reply("reduce", state.messages))
        return state

    return execute


@agent
def worker(calls: Calls) -> Agent:
    async def execute(state: AgentState) -> AgentState:
        """Answers one sub-question."""
        answer = await calls.sub_call("map", state.messages)
        state.messages.append(ChatMessageAssistant(content=answer))
        return state

    return execute


def sub_questions(plan: str) -> list[str]:
    """The entries of a plan, each with the lines under it, which may pass the options on."""
    for marker in (_NUMBER, _BULLET):
        if entries := [part.strip() for part in marker.split(plan)[1:] if part.strip()]:
            return entries
    lines = [line.strip() for line in plan.splitlines() if line.strip()]
    return lines if all(line.endswith("?") for line in lines) else []
