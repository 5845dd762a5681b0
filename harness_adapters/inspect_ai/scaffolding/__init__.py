"""The levels of `scaffold`, as Inspect agents."""

from collections.abc import Callable
from dataclasses import replace

from inspect_ai.agent import Agent, AgentState, run
from inspect_ai.solver import TaskState

from harness_adapters.inspect_ai.scaffolding.calls import Brief, Calls, Send, Stopped
from harness_adapters.inspect_ai.scaffolding.critic import critic
from harness_adapters.inspect_ai.scaffolding.map_reduce import map_reduce
from harness_adapters.inspect_ai.scaffolding.react import react_in_text
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffold_trace import Trace, options_reached

__all__ = ["Brief", "Calls", "Send", "scaffolded"]

_AGENTS: dict[str, Callable[[Calls], Agent]] = {
    "react": react_in_text,
    "critic": critic,
    "map_reduce": map_reduce,
    "map_reduce_options": map_reduce,
}


async def scaffolded(state: TaskState, calls: Calls) -> Response:
    """Runs the scaffold on the sample, and leaves its conversation and reply in `state`."""
    name = calls.scaffold.name
    try:
        final: AgentState = await run(_AGENTS[name](calls), state.messages, name=name)
        state.messages = final.messages
    except Stopped as stopped:
        calls.ending = stopped.ending
    assert calls.outcome and calls.ending
    state.output, response = calls.outcome
    reached = options_reached(calls.made, calls.brief.options)
    return replace(response, trace=Trace(tuple(calls.made), calls.ending, reached))
