"""The settings of an Inspect log that can change a reply."""

from typing import Any

from inspect_ai.log import EvalLog

_WITHOUT_EFFECT = {
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"),
    *("adaptive_connections", "logprobs", "top_logprobs", "prompt_logprobs", "cache_prompt"),
    *("cache", "batch", "extra_headers"),
    *("device", "device_map", "batch_size", "trust_remote_code", "cache_dir", "local_files_only"),
}
_NAMES = {"stop_seqs": "stop", "system_message": "system_prompt"}


def generation(log: EvalLog) -> dict[str, Any]:
    config = log.eval.model_generate_config.merge(log.plan.config)
    given = config.model_dump(exclude_none=True, exclude=_WITHOUT_EFFECT)
    return {_NAMES.get(name, name): value for name, value in given.items()}


def model_arguments(log: EvalLog) -> dict[str, Any]:
    return {k: v for k, v in log.eval.model_args.items() if k not in _WITHOUT_EFFECT}
