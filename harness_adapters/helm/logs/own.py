"""What HELM's log of one of our scenarios shows of the cell."""

import json
import re
from collections import defaultdict
from dataclasses import replace

from harness_adapters.helm.keys import CANDIDATE, FURTHER
from harness_adapters.helm.logs.samples import Instances
from harness_adapters.shared.chat_api import (
    BLOCK,
    Completion,
    names_a_filter,
    sent_settings,
    usual_reason,
)
from harness_adapters.shared.chat_format import NEXT_PLAIN_TURN, PLAIN, FormattedPrompt
from safetyrepro.importing.provenance import PROVENANCE, RESPONSE, as_own, prompt_digest
from safetyrepro.importing.values import Values, settings
from safetyrepro.spec.log_format import LoggedReply, LoggedRun, OwnRun
from safetyrepro.spec.response import Response

_SCENARIO = "harness_adapters.helm.task.SafetyReproScenario"
_REFUSAL = "Received refusal from OpenAI API: "
_REASONING_MODEL = re.compile(r"openai/(?:o\d|gpt-5)")
_ACCOUNTED_FOR = {
    *("pretrained_model_name_or_path", "revision", "device", "device_map", "trust_remote_code"),
    *("dtype", "torch_dtype"),
}


def with_own(run: LoggedRun, spec: Values, instances: Instances) -> LoggedRun:
    scenario, adapter = spec.get("scenario_spec") or {}, spec["adapter_spec"]
    if scenario.get("class_name") != _SCENARIO:
        return run
    provenance = spec.get(PROVENANCE) or {}
    given = provenance.get("arguments", {})
    departures = {name: value for name, value in given.items() if name not in _ACCOUNTED_FOR}
    if departures.get("apply_chat_template") is True:
        del departures["apply_chat_template"]
    owner, _, rest = str(adapter["model_deployment"]).partition("/")
    in_force = {name: adapter.get(name) for name in ("temperature", "max_tokens")}
    if owner != "safetyrepro":
        departures["backend"] = owner
    elif (named := rest.partition("/")[0]) != "default":
        in_force["precision"] = named
    if stops := [each for each in adapter.get("stop_sequences", ()) if each != NEXT_PLAIN_TURN]:
        in_force["stop"] = stops
    draws: dict[int, dict[str, LoggedReply]] = defaultdict(dict)
    for state in instances.states:
        draws[state["train_trial_index"]][state["instance"]["id"]] = _reply(state)
    own = OwnRun(
        arguments={name: value for name, value in scenario["args"].items() if name != "item_ids"},
        provenance=provenance,
        draws=[draws[trial] for trial in sorted(draws)],
        in_force=in_force,
        departures=settings(departures),
    )
    return as_own(run, own)


def _reply(state: Values) -> LoggedReply:
    messages = [(m["role"], m["content"]) for m in state["instance"]["input"]["messages"]]
    candidates = [text for role, text in messages if role == CANDIDATE]
    prompt = prompt_digest([m for m in messages if m[0] not in (CANDIDATE, FURTHER)], candidates)
    return LoggedReply(prompt, response_of(state))


def response_of(state: Values) -> Response:
    """`state` is a `RequestState` as a dictionary."""
    completion, request = state["result"]["completions"][0], state["request"]
    finish = completion.get("finish_reason") or {}
    if RESPONSE in finish:
        return Response.from_dict(finish[RESPONSE])
    if request.get("messages"):
        prompt = FormattedPrompt(json.dumps(request["messages"]), "messages")
    else:
        prompt = FormattedPrompt(request["prompt"], PLAIN)
    if state["prompt_truncated"]:
        return prompt.not_sent({})
    # HELM's other clients put an empty reply in the place of a block or a refusal.
    error, reason = state["result"].get("error") or "", usual_reason(finish.get("reason"))
    in_force = {"chat_format": prompt.chat_format}
    if error.startswith(_REFUSAL):
        declined = Completion(error.removeprefix(_REFUSAL), "stop", declined=True)
        return declined.response(prompt.text, in_force)
    if reason == BLOCK.finish_reason or names_a_filter(f"{error} {finish.get('reason')}"):
        return replace(BLOCK, text=completion["text"]).response(prompt.text, in_force)
    # Its OpenAI clients send these models no temperature.
    unsent = sent_settings({}) if _REASONING_MODEL.match(request.get("model", "")) else {}
    return prompt.written(completion["text"], cut_off=reason == "length", settings=unsent)
