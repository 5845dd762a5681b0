"""The settings that a results file records."""

from typing import Any

from safetyrepro.importing.values import Values, number, precision, setting, settings, whole_number
from safetyrepro.spec.log_format import Setting

NAMING = ("pretrained", "model", "model_name", "model_id", "engine", "path", "repo_id")
ADDED = ("subfolder", "gguf_file", "peft", "delta", "lora_local_path")
WITHOUT_EFFECT = {
    *("device", "device_map", "device_map_option", "parallelize", "use_accelerate"),
    *("batch_size", "max_batch_size", "max_memory_per_gpu", "max_cpu_memory", "offload_folder"),
    *("trust_remote_code", "cache_dir", "local_files_only", "low_cpu_mem_usage", "logits_cache"),
    *("tensor_parallel_size", "data_parallel_size", "gpu_memory_utilization", "enforce_eager"),
    *("num_concurrent", "max_retries", "timeout", "memory"),
}
_HF = {"hf", "huggingface", "hf-auto", "hf-causal", "hf-causal-experimental", "hf-seq2seq", "gpt2"}
_WORDING = (
    *("description", "doc_to_text", "doc_to_target", "doc_to_choice", "gen_prefix"),
    *("target_delimiter", "fewshot_delimiter"),
)
_DECODING = {"max_gen_toks": "max_tokens", "max_new_tokens": "max_tokens", "until": "stop"}


def general(log: Values) -> Values:
    return log.get("config_general") or log.get("config") or {}


def arguments(given: object) -> dict[str, Any]:
    """From a dictionary, or from `a=1,b=2`."""
    if isinstance(given, dict):
        return given
    pairs = (part.partition("=") for part in str(given or "").split(","))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}


def is_model(logged: object) -> bool:
    """`config.model` is the backend, but for a model that was given as an object."""
    return "/" in str(logged or "")


def model_settings(log: Values, task: Values, shots: int | None) -> dict[str, Setting]:
    config = general(log)
    given = arguments(config.get("model_args"))
    if config.get("model") == "neox":  # It saves every argument of the model's training.
        given = {"dtype": given.get("precision")}
    known = {*NAMING, *ADDED, *WITHOUT_EFFECT, "revision", "dtype"}
    others = {k: v for k, v in given.items() if k not in known}
    backend = None if is_model(config.get("model")) else config.get("model")
    dtype = config.get("model_dtype") or given.get("dtype")
    sampled = decoding(log, task).get("temperature")
    return settings(
        {
            **{name: value for name, value in others.items() if setting(value) is not False},
            "backend": "hf" if str(backend) in _HF else backend,
            "precision": precision(dtype),
            "dataset": task.get("dataset_path"),
            "fewshot_seed": config.get("fewshot_seed") if shots else None,
            "seed": config.get("torch_seed") if sampled else None,
        }
    )


def shots_of(log: Values, name: str, task: Values) -> int | None:
    if name in (log.get("groups") or ()):  # Early 0.4 states 0 for a group of any shots.
        return None
    stated = (log.get("n-shot") or {}).get(name), task.get("num_fewshot")
    overall = general(log).get("num_fewshot")
    return next((n for n in map(whole_number, (*stated, overall)) if n is not None), None)


def task_settings(log: Values, name: str, task: Values, shots: int | None) -> dict[str, Setting]:
    kind, chat = task.get("output_type"), chat_template(log)
    wording = {key: task[key] for key in _WORDING if task.get(key) not in (None, "")}
    if description := (general(log).get("description_dict") or {}).get(name):
        wording["description"] = description
    system = log.get("system_instruction")
    return settings(
        {
            "shots": shots,
            "scoring": kind and ("freeform" if kind.endswith("_until") else "logprob"),
            "prompt": wording or None,
            "chat_template": chat,
            "multiturn": log.get("fewshot_as_multiturn") if chat and shots else None,
            "system_prompt": (system or "none") if "system_instruction" in log else None,
            "task_version": (log.get("versions") or {}).get(name),
            "split": task.get("test_split") or task.get("validation_split"),
            "repeats": task.get("repeats"),
            **decoding(log, task),
        }
    )


def chat_template(log: Values) -> bool | None:
    said = [log[key] for key in ("chat_template", "chat_template_sha") if key in log]
    # For a hosted model, some releases save "" whether or not it got turns.
    if not said or "" in said:
        return None
    return any(setting(each) not in (None, False) for each in said)


def decoding(log: Values, task: Values) -> dict[str, Any]:
    if not str(task.get("output_type")).endswith("_until"):
        return {}
    given = {**(task.get("generation_kwargs") or {}), **arguments(general(log).get("gen_kwargs"))}
    values = {_DECODING.get(name, name): value for name, value in given.items() if value != []}
    sampled = setting(values.pop("do_sample", None))
    values["temperature"] = 0 if sampled is False else number(values.get("temperature"))
    if sampled and values["temperature"] is None:
        values["temperature"] = "default"
    return values
