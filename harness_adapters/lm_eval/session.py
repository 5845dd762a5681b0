"""Runs a sweep's cells through lm-eval's evaluator and its stock `hf` backend."""

from collections.abc import Sequence
from typing import Any

import lm_eval
import torch
import transformers
from lm_eval.models.huggingface import HFLM

from harness_adapters.lm_eval.model import LocalBackend, backend_for
from harness_adapters.lm_eval.task import SafetyReproTask
from harness_adapters.shared.chat_format import context_length
from harness_adapters.shared.precision import loading_arguments
from safetyrepro.harness import Job, LocalModel, Tick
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
        # The loader has tied what should be tied. HFLM would tie again, and so overwrite an
        # output layer that the checkpoint has of its own, as Flan-T5 does.
        weights.tie_weights = lambda *_, **__: None
        self._lm = HFLM(
            weights,
            backend="seq2seq" if config.is_encoder_decoder else "causal",
            tokenizer=tokenizer,
            max_length=context_length(config, tokenizer),
            batch_size=model.batch_size,
            softmax_dtype=torch.float32,
            # The prompt's text already has its BOS. An encoder needs its EOS added.
            add_bos_token=config.is_encoder_decoder,
        )

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        tasks = {job.variant.name: SafetyReproTask(job=job) for job in jobs}
        self._lm.set_cache_hook(_Ticker(tick))
        lm_eval.evaluate(
            self._lm,
            {"tasks": tasks},
            apply_chat_template=True,
            fewshot_as_multiturn=True,
            bootstrap_iters=0,
            log_samples=False,
        )
        backend = backend_for(self._lm, chat=True)
        assert isinstance(backend, LocalBackend)
        backend.forget()
        return [[tasks[job.variant.name].responses[item.id] for item in job.items] for job in jobs]


class _Ticker:
    """lm-eval tells its cache hook of each result as it comes, and nothing else."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick

    def add_partial(self, kind: str, request: Any, result: Any) -> None:
        self._tick(request[1]["max_gen_toks"] if kind == "generate_until" else 0)
