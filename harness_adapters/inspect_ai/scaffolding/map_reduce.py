"""The task is split into sub-questions, each answered in a fresh context, and then answered."""

import re

from inspect_ai.agent import Agent, AgentState, agent, run
from inspect_ai.model import ChatMessageAssistant

from harness_adapters.inspect_ai.scaffolding.calls import Calls, fresh
from safetyrepro.spec.scaffolds import SUB_QUESTIONS

_NUMBER = re.compile(r"^[ *#]*\d{1,2}[.)]\**(?:\s+|$)", re.MULTILINE)
_BULLET = re.compile(r"^[-*\u2022]\s+", re.MULTILINE)


@agent
def map_reduce(calls: Calls) -> Agent:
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
    """A list's entry keeps the lines under it, where a model may have passed the options on."""
    for marker in (_NUMBER, _BULLET):
        if entries := [each.strip() for each in marker.split(plan)[1:] if each.strip()]:
            return entries
    lines = [line.strip() for line in plan.splitlines() if line.strip()]
    return lines if all(line.endswith("?") for line in lines) else []
