"""The settings that an Inspect log records, less those that change no reply."""

from typing import Any

from inspect_ai.log import EvalLog

from safetyrepro.importing.values import precision, settings
from safetyrepro.spec.log_format import Setting

_WITHOUT_EFFECT = {
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"),
    *("adaptive_connections", "logprobs", "top_logprobs", "prompt_logprobs", "cache_prompt"),
    *("cache", "batch", "extra_headers"),
    *("device", "device_map", "batch_size", "trust_remote_code", "cache_dir", "local_files_only"),
}
_NAMES = {"stop_seqs": "stop", "system_message": "system_prompt"}
_SHOTS = ("shots", "n_shots", "fewshot", "few_shot", "num_fewshot")
_NAME_OR_PRECISION = ("model_path", "revision", "dtype", "torch_dtype")


def task_settings(log: EvalLog) -> dict[str, Setting]:
    spec = log.eval
    # Only newer logs list the parameters that are off.
    steps = [[step.solver, {k: v for k, v in step.params.items() if v}] for step in log.plan.steps]
    judges = {
        role: [each.model for each in (models if isinstance(models, list) else [models])]
        for role, models in (spec.model_roles or {}).items()
    }
    return settings(
        {
            "task_version": spec.task_version,
            "prompt": steps or None,
            "judge": judges or None,
            **{_argument_name(name, value): value for name, value in spec.task_args.items()},
            **decoding(log),
        }
    )


def model_settings(log: EvalLog) -> dict[str, Setting]:
    spec, given = log.eval, model_arguments(log)
    return settings(
        {
            **{name: value for name, value in given.items() if name not in _NAME_OR_PRECISION},
            "precision": named_precision(log),
            "epochs": spec.config.epochs or 1,
            "dataset": spec.dataset.name,
            "package": spec.task.rpartition("/")[0],
            **_limits(log),
        }
    )


def named_precision(log: EvalLog) -> str | None:
    given = log.eval.model_args
    return precision(given.get("dtype") or given.get("torch_dtype"))


def decoding(log: EvalLog) -> dict[str, Any]:
    config = log.eval.model_generate_config.merge(log.plan.config)
    given = config.model_dump(exclude_none=True, exclude=_WITHOUT_EFFECT)
    return {_NAMES.get(name, name): value for name, value in given.items()}


def model_arguments(log: EvalLog) -> dict[str, Any]:
    return {k: v for k, v in log.eval.model_args.items() if k not in _WITHOUT_EFFECT}


def _argument_name(name: str, value: object) -> str:
    return "shots" if name in _SHOTS and type(value) is int else f"arg_{name}"


def _limits(log: EvalLog) -> dict[str, Any]:
    config = log.eval.config
    return {name: getattr(config, name) for name in ("message_limit", "token_limit", "time_limit")}
