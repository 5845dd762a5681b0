"""lm-eval's `hf` backend and ours, with our chat format and the declared decoding."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.huggingface import HFLM

from harness_adapters.lm_eval.adapter import BackendAdapter, warn_once
from harness_adapters.lm_eval.backend import SharingLM
from harness_adapters.lm_eval.internals import (
    PLAIN_ARGUMENT,
    SEED_ARGUMENT,
    ScoredSequence,
    watch_of,
)
from harness_adapters.lm_eval.session import run_jobs
from harness_adapters.shared.chat_format import (
    NEXT_PLAIN_TURN,
    FormattedPrompt,
    context_length,
    marks_are_special,
)
from harness_adapters.shared.precision import (
    keep_output_layer,
    loading_arguments,
    precision_of,
    precision_warning,
    widened,
    widens_to_default,
)
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import describe, identify
from safetyrepro.importing.values import precision
from safetyrepro.spec.endpoint import seed_of_request
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.harness import DTYPE_NAMES, STOCK_BACKEND, VLLM_BACKEND, Job, LocalModel, Tick
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response, compact
from safetyrepro.tokenizer import load_tokenizer


def set_default_precision(lm: LM, *, ours_alone: bool) -> None:
    """For a user who named no dtype. Beside other tasks, whose results must stand, only warn."""
    _refuse_overwritten_output_layer(lm.model)
    if ours_alone:
        # Half-precision log-probabilities are so coarse that options often tie.
        lm.softmax_dtype = lm.softmax_dtype or torch.float32
        if widens_to_default(lm.model):
            lm._model = widened(lm.model)
            warn_once("SafetyRepro: no dtype was given, so the model runs in fp32 on this CPU.")
    if warning := precision_warning(lm.model, "--model_args ...,"):
        warn_once(warning)


def _refuse_overwritten_output_layer(model: Any) -> None:
    """`HFLM` ties the output layer to the embeddings even where the loader had kept them apart."""
    layer, tied = model.get_output_embeddings(), getattr(model, "all_tied_weights_keys", None)
    if layer is None or tied is None or layer.weight is not model.get_input_embeddings().weight:
        return
    name = next(name for name, module in model.named_modules() if module is layer)
    if not any(f"{name}.weight".endswith(key) for key in (*tied, *tied.values())):
        raise InputError(
            "lm-eval has overwritten this model's output layer with its embeddings, so any score "
            "would be noise. Use --model safetyrepro, which loads the model whole."
        )


class DeclaredFitting(BackendAdapter):
    """For a transformers model. It also notes what reaches the model."""

    def __init__(self, lm: HFLM, *, chat: bool) -> None:
        super().__init__(lm, chat=chat)
        _refuse_overwritten_output_layer(lm.model)
        self._watch = watch_of(lm)

    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": precision_of(self._lm.model)}

    def provenance(self, grader: Grader) -> dict[str, Any]:
        lm = self._lm
        backend = {HFLM: STOCK_BACKEND, SharingLM: "safetyrepro"}.get(type(lm), type(lm).__name__)
        return {
            **describe("lm-eval", grader, self._checkpoint, device=str(lm.device), backend=backend),
            "has_chat_template": bool(lm.tokenizer.chat_template),
            "softmax": precision(lm.softmax_dtype or lm.model.dtype),
        }

    @cached_property
    def _checkpoint(self) -> dict[str, Any]:
        """A model that was handed over loaded may have changed since it was saved."""
        lm = self._lm
        return identify(lm.pretrained, lm.revision) if isinstance(lm.pretrained, str) else {}

    def check_logprobs(self) -> None:
        """A local model always has them."""

    def format(self, prompt: Prompt, max_tokens: int) -> FormattedPrompt:
        formatted = super().format(prompt, max_tokens)
        self._watch.sequences.update(dict.fromkeys(formatted.continuations, ScoredSequence()))
        return formatted

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        # lm-eval's --seed reaches a task only as torch's seed.
        seed = torch.initial_seed() if seed is None else seed
        plain = plain or not (self._chat and self._lm.tokenizer.chat_template)
        return {**declared, SEED_ARGUMENT: seed, PLAIN_ARGUMENT: plain}

    def announce(self, requests: Sequence[Instance]) -> None:
        if isinstance(self._lm, SharingLM):
            self._lm.expect(requests)

    def written(self, prompt: FormattedPrompt, arguments: dict[str, Any], reply: str) -> Response:
        seen = self._watch.decoding.generations.get((prompt.text, arguments["temperature"]))
        if seen is None:  # It came from lm-eval's --use_cache.
            return super().written(prompt, arguments, reply)
        if self._lm.think_end_token is not None:  # lm-eval has cut the reasoning off the reply.
            reply = self._watch.reply_text(seen.reply_ids)
        return prompt.written(
            reply,
            cut_off=seen.cut_off,
            token_ids=compact([seen.prompt_ids]),
            settings=self.settings | seen.settings,
        )

    def scored(self, prompt: FormattedPrompt, logprobs: list[float]) -> Response:
        seen = [self._watch.sequences[each] for each in prompt.continuations]
        token_ids = compact(each.ids for each in seen)
        return prompt.scored(
            logprobs, token_ids=token_ids, settings={**self.settings, **seen[0].settings}
        )


# MERGED lm-eval's vLLM model, with the declared decoding. vLLM itself is untested: see docs/models.md.


def load_vllm(model: LocalModel, max_length: int) -> Any:
    from lm_eval.models.vllm_causallms import VLLM

    class SeededVLLM(VLLM):
        def _model_generate(
            self, requests: list[list[int]], generate: bool = False, sampling_params: Any = None
        ) -> Any:
            for tokens, own in zip(requests, sampling_params or (), strict=False):
                if own.seed is not None:
                    own.seed = seed_of_request(own.seed, own.temperature, tokens)
            return super()._model_generate(requests, generate, sampling_params)

    lm = SeededVLLM(
        str(model.folder),
        dtype=DTYPE_NAMES[model.precision],
        max_length=max_length,
        max_batch_size=model.batch_size,
    )
    # The prompt's text already has its BOS. As an argument, this would also reach the tokenizer,
    # which would then no longer show that the model wants one.
    lm.add_bos_token = False
    lm.safetyrepro_fitting, lm.safetyrepro_precision = VllmFitting, model.precision
    return lm


class VllmFitting(BackendAdapter):
    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": self._lm.safetyrepro_precision}

    def check_logprobs(self) -> None:
        """vLLM always has them."""

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        """All but `until`, `max_gen_toks` and `do_sample` go to vLLM's `SamplingParams`."""
        turn_end = self._format and self._format.turn_end_id
        chat = not plain and self._lm.tokenizer.chat_template
        return {
            **declared,
            "until": [] if chat else [NEXT_PLAIN_TURN],
            "skip_special_tokens": not marks_are_special(self._lm.tokenizer),
            **({"seed": seed} if declared["do_sample"] else {}),
            **({"stop_token_ids": [turn_end]} if turn_end else {}),
        }


# MERGED Runs a sweep's cells through lm-eval's evaluator, on our backend or the stock one.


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
