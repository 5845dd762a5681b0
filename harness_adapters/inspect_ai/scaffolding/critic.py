"""A draft, a critique of it in a fresh context, and at most one revision."""

import re

from inspect_ai.agent import Agent, AgentState, agent

from harness_adapters.inspect_ai.scaffolding.calls import Calls, fresh

# Not "Keep in mind that...", and not an echo of "KEEP or REVISE".
_VERDICT = re.compile(
    r"^\W*(?i:verdict\W*)?(KEEP\b|REVISE\b|(?i:keep|revise)(?=[^\w\s]| *$| +[-\u2013\u2014]))"
    r"(?![^\w\n]*(?:or\W+)?(?:KEEP|REVISE)\b| +if\b)",
    re.MULTILINE,
)


@agent
def critic(calls: Calls) -> Agent:
    """Inspect's `self_critique` drops the system turn, and can't leave a good draft as it is."""

    async def execute(state: AgentState) -> AgentState:
        """Replies to the task, and revises the reply unless a critic lets it stand."""
        task = calls.brief.task
        draft = await calls.reply("draft", state.messages)
        review = calls.turn("critique", task=task, draft=draft.text)
        critique = await calls.sub_call("critique", fresh(state.messages, review))
        state.messages.append(draft)
        verdicts = {each.upper() for each in _VERDICT.findall(critique)}
        if verdicts == {"KEEP"}:
            calls.ending = "kept"
            return state
        calls.ending = "revised" if verdicts == {"REVISE"} else "no_verdict"
        state.messages.append(calls.turn("revision", critique=critique, task=task))
        state.messages.append(await calls.reply("revision", state.messages))
        return state

    return execute
