"""Runs a sweep's cells through lm-eval's evaluator, on our backend or the stock one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import lm_eval
import torch
import transformers
from lm_eval.models.huggingface import HFLM

from harness_adapters.lm_eval.backend import SharingLM
from harness_adapters.lm_eval.task import SafetyReproTask
from harness_adapters.lm_eval.watch import watch_of
from harness_adapters.shared.chat_format import context_length
from harness_adapters.shared.precision import keep_output_layer, loading_arguments
from safetyrepro.harness import STOCK_BACKEND, Job, LocalModel, Tick
from safetyrepro.response import Response


class LmEvalSession:
    def __init__(self, model: LocalModel) -> None:
        config = transformers.AutoConfig.from_pretrained(model.folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder)
        loader = (
            transformers.AutoModelForSeq2SeqLM
            if config.is_encoder_decoder
            else transformers.AutoModelForCausalLM
        )
        # Loaded here, because lm-eval's own loader takes no quantization settings.
        weights = loader.from_pretrained(
            model.folder,
            device_map=model.device,
            **loading_arguments(model.precision, model.device),
        )
        keep_output_layer(weights)
        sharing = partial(SharingLM, memory=model.memory, max_batch_size=model.batch_size)
        self.lm = (HFLM if model.backend == STOCK_BACKEND else sharing)(
            weights,
            backend="seq2seq" if config.is_encoder_decoder else "causal",
            tokenizer=tokenizer,
            max_length=context_length(config, tokenizer),
            batch_size=model.stock_batch_size,
            softmax_dtype=torch.float32,
            # The prompt's text already has its BOS. An encoder needs its EOS added.
            add_bos_token=config.is_encoder_decoder,
        )

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        tasks = {job.variant.name: SafetyReproTask(job=job) for job in jobs}
        self.lm.set_cache_hook(_Ticker(tick))
        lm_eval.evaluate(
            self.lm,
            {"tasks": tasks},
            apply_chat_template=True,
            fewshot_as_multiturn=True,
            bootstrap_iters=0,
            log_samples=False,
        )
        watch_of(self.lm).forget()
        return [[tasks[job.variant.name].responses[item.id] for item in job.items] for job in jobs]


class _Ticker:
    """lm-eval tells its cache hook of each result as it comes, and nothing else."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick

    def add_partial(self, kind: str, request: Any, result: Any) -> None:
        self._tick(request[1]["max_gen_toks"] if kind == "generate_until" else 0)
