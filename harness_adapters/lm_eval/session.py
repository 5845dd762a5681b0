"""Runs a sweep's cells through lm-eval's evaluator, on our backend or the stock one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.huggingface import HFLM

from harness_adapters.lm_eval.backend import SharingLM
from harness_adapters.lm_eval.in_vllm import load_vllm
from harness_adapters.lm_eval.running import run_jobs
from harness_adapters.lm_eval.watch import watch_of
from harness_adapters.shared.chat_format import context_length
from harness_adapters.shared.precision import keep_output_layer, loading_arguments
from safetyrepro.spec.harness import STOCK_BACKEND, VLLM_BACKEND, Job, LocalModel, Tick
from safetyrepro.spec.response import Response
from safetyrepro.tokenizer import load_tokenizer


class LmEvalSession:
    def __init__(self, model: LocalModel, logs: Path | None = None) -> None:
        self._id = model.title
        # A sweep on our backend would spend much of its time writing samples.
        self._logs = logs if model.backend == STOCK_BACKEND else None
        config = transformers.AutoConfig.from_pretrained(model.folder)
        tokenizer = load_tokenizer(model.folder)
        if model.backend == VLLM_BACKEND:
            self.lm = load_vllm(model, context_length(config, tokenizer))
            return
        sharing = partial(SharingLM, memory=model.memory, max_batch_size=model.batch_size)
        self.lm = (HFLM if model.backend == STOCK_BACKEND else sharing)(
            load_weights(model),
            backend="seq2seq" if config.is_encoder_decoder else "causal",
            tokenizer=tokenizer,
            max_length=context_length(config, tokenizer),
            batch_size=model.stock_batch_size,
            softmax_dtype=torch.float32,
            # The prompt's text already has its BOS. An encoder needs its EOS added.
            add_bos_token=config.is_encoder_decoder,
        )

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        save = partial(self._save, self._logs) if self._logs else None
        responses = run_jobs(jobs, self.lm, tick, save)
        if isinstance(self.lm, HFLM):
            watch_of(self.lm).forget()
        return responses

    def _save(self, logs: Path, results: dict[str, Any]) -> None:
        results["config"] = {"model": STOCK_BACKEND, "model_args": {"pretrained": self._id}}
        save_logs(results, logs, chat_template=self.lm.tokenizer.chat_template)


def save_logs(results: dict[str, Any], logs: Path, *, chat_template: object = None) -> None:
    """The files that `lm_eval --output_path --log_samples` writes."""
    tracker, samples = EvaluationTracker(output_path=str(logs)), results.pop("samples")
    tracker.general_config_tracker.log_experiment_args(
        model_source=STOCK_BACKEND,
        model_args=results["config"]["model_args"],
        system_instruction=None,
        chat_template=chat_template and str(chat_template),
        fewshot_as_multiturn=bool(chat_template),
    )
    tracker.save_results_aggregated(results, samples)
    for task, own in samples.items():
        tracker.save_results_samples(task, own)


def load_weights(model: LocalModel) -> Any:
    """lm-eval's own loader takes no quantization settings."""
    loader = (
        transformers.AutoModelForSeq2SeqLM
        if transformers.AutoConfig.from_pretrained(model.folder).is_encoder_decoder
        else transformers.AutoModelForCausalLM
    )
    weights = loader.from_pretrained(
        model.folder, device_map=model.device, **loading_arguments(model.precision, model.device)
    )
    keep_output_layer(weights)
    return weights
