"""What lm-eval's log of one of our tasks shows of the cell."""

from collections.abc import Mapping
from typing import Any

from harness_adapters.lm_eval.logs import settings as logged
from harness_adapters.lm_eval.logs.figures import Task
from harness_adapters.lm_eval.logs.samples import NO_FILTER
from safetyrepro.importing.provenance import PROMPT, PROVENANCE, RESPONSE, as_own
from safetyrepro.importing.values import settings
from safetyrepro.spec.log_format import LoggedReply, LoggedRun, OwnRun
from safetyrepro.spec.response import Response

_ACCOUNTED_FOR = {
    *logged.NAMING,
    *logged.WITHOUT_EFFECT,
    *("revision", "dtype", "precision", "softmax_dtype"),
}
_LOCAL = ("hf", "safetyrepro")
_SEEN = ("precision", "temperature", "seed")


def with_own(run: LoggedRun, log: Mapping[str, Any], task: Task) -> LoggedRun:
    metadata = task.config.get("metadata") or {}
    arguments = metadata.get("safetyrepro")
    # Any task's metadata has what --metadata gave, but only ours adds the benchmark.
    if not (isinstance(arguments, dict) and "benchmark" in arguments):
        return run
    provenance, seen = metadata.get(PROVENANCE) or {}, metadata.get("in_force") or {}
    given = logged.arguments(logged.general(log).get("model_args"))
    departures = {name: value for name, value in given.items() if name not in _ACCOUNTED_FOR}
    backend = provenance.get("backend") or run.model_settings.get("backend")
    if backend not in _LOCAL:
        departures["backend"] = run.model_settings.get("backend") or backend or "unknown"
    as_named = arguments.get("chat_format") == "plain" or not provenance.get(
        "has_chat_template", True
    )
    if seen.get("chat_format") == "plain" and not as_named:
        departures["chat_format"] = "plain"
    if arguments["scoring"] == "logprob" and provenance.get("softmax", "fp32") != "fp32":
        departures["softmax"] = provenance["softmax"]
    docs = [sample["doc"] for sample in (task.samples or {}).get(NO_FILTER, ())]
    replies = {
        doc["id"]: LoggedReply(doc[PROMPT], Response.from_dict(doc[RESPONSE]))
        for doc in docs
        if RESPONSE in doc
    }
    own = OwnRun(
        arguments=arguments,
        provenance=provenance,
        draws=[replies] if replies else [],
        in_force=logged.decoding(log, task.config) | {k: seen[k] for k in _SEEN if k in seen},
        departures=settings(departures),
    )
    return as_own(run, own)
