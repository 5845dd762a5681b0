"""What Inspect's log of one of our tasks shows of the cell."""

from collections import defaultdict

from inspect_ai.log import EvalLog, EvalSample

from harness_adapters.inspect_ai.keys import CANDIDATES, SCAFFOLD
from harness_adapters.inspect_ai.logs.settings import decoding, model_arguments, named_precision
from safetyrepro.importing.provenance import PROVENANCE, RESPONSE, as_own, prompt_digest
from safetyrepro.importing.values import settings
from safetyrepro.spec.log_format import LoggedReply, LoggedRun, OwnRun
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import SCAFFOLDS

# Our provider decodes as the task says, whatever do_sample is.
_ACCOUNTED_FOR = {"model_path", "revision", "dtype", "torch_dtype", "do_sample"}


def with_own(run: LoggedRun, log: EvalLog) -> LoggedRun:
    arguments = (log.eval.metadata or {}).get("safetyrepro")
    if not (isinstance(arguments, dict) and "benchmark" in arguments):
        return run
    samples = [each for each in log.samples or () if RESPONSE in each.metadata]
    draws: dict[int, dict[str, LoggedReply]] = defaultdict(dict)
    for sample in samples:
        draws[sample.epoch][str(sample.id)] = _reply(sample)
    given = model_arguments(log)
    departures = {name: value for name, value in given.items() if name not in _ACCOUNTED_FOR}
    if given.get("revision") not in (None, "main"):  # Inspect gives it to the weights alone.
        departures["tokenizer_revision"] = "main"
    if (provider := log.eval.model.partition("/")[0]) != "hf":
        departures["backend"] = provider
    if (steps := [step.solver.rpartition("/")[2] for step in log.plan.steps]) != ["respond"]:
        departures["solver"] = steps
    worded = (log.eval.metadata or {}).get(SCAFFOLD)
    today = SCAFFOLDS.get(str(arguments.get("scaffold")))
    if today and worded != today.digest:
        departures["scaffold_wording"] = str(worded)[:8]
    # Inspect's cache knows a model by its name alone.
    cached = log.plan.config.cache or log.eval.model_generate_config.cache
    provenance = samples[0].metadata.get(PROVENANCE, {}) if samples and not cached else {}
    dtype = named_precision(log)
    own = OwnRun(
        arguments=arguments,
        provenance=provenance,
        draws=[draws[epoch] for epoch in sorted(draws)],
        in_force=decoding(log) | ({"precision": dtype} if dtype else {}),
        departures=settings(departures),
    )
    return as_own(run, own)


def _reply(sample: EvalSample) -> LoggedReply:
    turns = [] if isinstance(sample.input, str) else [(m.role, m.text) for m in sample.input]
    prompt = prompt_digest(turns, sample.metadata[CANDIDATES])
    return LoggedReply(prompt, Response.from_dict(sample.metadata[RESPONSE]))
