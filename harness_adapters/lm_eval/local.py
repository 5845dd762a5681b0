"""Local models in lm-eval: its `hf` backend, and ours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import handle_stop_sequences

from harness_adapters.lm_eval.adapter import BackendAdapter, warn_once
from harness_adapters.lm_eval.backend import SharingLM
from harness_adapters.lm_eval.internals import (
    PLAIN_ARGUMENT,
    SEED_ARGUMENT,
    RequestRecorder,
    ScoredSequence,
    add_mixin,
    keep_output_layer,
    replace_weights,
)
from harness_adapters.lm_eval.session import LMSession, save_logs
from harness_adapters.shared.backends import STOCK_BACKEND
from harness_adapters.shared.chat_format import (
    FormattedPrompt,
    context_length,
)
from harness_adapters.shared.decoding import DeclaredDecoding
from harness_adapters.shared.loading import loader_of
from harness_adapters.shared.precision import (
    loading_arguments,
    precision_of,
    precision_warning,
    widened,
    widens_to_default,
)
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import describe, identify
from safetyrepro.importing.values import precision
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response, compact
from safetyrepro.tokenizer import load_tokenizer

_BACKEND_NAMES = {
    "lm_eval.models.huggingface.HFLM": STOCK_BACKEND,
    "harness_adapters.lm_eval.backend.SharingLM": "safetyrepro",
}


class LmEvalSession(LMSession):
    """Runs a sweep's cells on a checkpoint, in the backend that `model` names."""

    def __init__(self, model: LocalModel, logs: Path | None = None) -> None:
        config = transformers.AutoConfig.from_pretrained(model.folder)
        tokenizer = load_tokenizer(model.folder)
        length = context_length(config, tokenizer)
        stock = model.backend == STOCK_BACKEND
        sharing = partial(SharingLM, memory=model.memory, max_batch_size=model.batch_size)
        lm = (RecordedHFLM if stock else sharing)(
            load_weights(model),
            backend="seq2seq" if config.is_encoder_decoder else "causal",
            tokenizer=tokenizer,
            max_length=length,
            batch_size=model.stock_batch_size,
            softmax_dtype=torch.float32,
            # The prompt's text already has its BOS. An encoder needs its EOS added.
            add_bos_token=config.is_encoder_decoder,
        )
        # A sweep on our backend would spend much of its time writing samples.
        save = partial(self._save_logs, model.title, logs) if logs and stock else None
        super().__init__(lm, save=save)

    def _save_logs(self, title: str, logs: Path, results: dict[str, Any]) -> None:
        results["config"] = {"model": STOCK_BACKEND, "model_args": {"pretrained": title}}
        save_logs(results, logs, chat_template=self.lm.tokenizer.chat_template)


class RecordedHFLM(RequestRecorder, HFLM):
    """lm-eval's `hf` backend, which notes what reaches its model."""


def load_weights(model: LocalModel) -> Any:
    """Load a checkpoint for an `HFLM`, whose own loader takes no quantization settings."""
    loader = loader_of(transformers.AutoConfig.from_pretrained(model.folder))
    weights = loader.from_pretrained(
        model.folder, device_map=model.device, **loading_arguments(model.precision, model.device)
    )
    keep_output_layer(weights)
    return weights


class TransformersAdapter(BackendAdapter):
    """The adapter of an `HFLM`, ours included. It decodes as declared, and records the tokens."""

    def __init__(self, lm: HFLM, *, chat: bool) -> None:
        super().__init__(lm, chat=chat)
        _refuse_overwritten_output_layer(lm.model)
        add_mixin(lm, RequestRecorder)  # One that we built has it already.

    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": precision_of(self.lm.model)}

    def provenance(self, grader: Grader) -> dict[str, Any]:
        lm, kind = self.lm, type(self.lm)
        backend = _BACKEND_NAMES.get(f"{kind.__module__}.{kind.__name__}", kind.__name__)
        return {
            **describe("lm-eval", grader, self._checkpoint, device=str(lm.device), backend=backend),
            "has_chat_template": bool(lm.tokenizer.chat_template),
            "softmax": precision(lm.softmax_dtype or lm.model.dtype),
        }

    @cached_property
    def _checkpoint(self) -> dict[str, Any]:
        # A model that was handed over loaded may have changed since it was saved.
        lm = self.lm
        return identify(lm.pretrained, lm.revision) if isinstance(lm.pretrained, str) else {}

    def check_logprobs(self) -> None:
        """Check nothing: a local model always has them."""

    def format(self, prompt: Prompt, max_tokens: int) -> FormattedPrompt:
        return self._noted(super().format(prompt, max_tokens))

    def with_continuations(
        self, prompt: FormattedPrompt, pairs: tuple[tuple[str, str], ...]
    ) -> FormattedPrompt:
        return self._noted(super().with_continuations(prompt, pairs))

    def _noted(self, prompt: FormattedPrompt) -> FormattedPrompt:
        self.lm.scored_sequences.update(dict.fromkeys(prompt.continuations, ScoredSequence()))
        return prompt

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        # lm-eval's --seed reaches a task only as torch's seed.
        seed = torch.initial_seed() if seed is None else seed
        plain = plain or not (self.chat and self.lm.tokenizer.chat_template)
        return {**declared, SEED_ARGUMENT: seed, PLAIN_ARGUMENT: plain}

    def announce(self, requests: Sequence[Instance]) -> None:
        if isinstance(self.lm, SharingLM):
            self.lm.expect(requests)

    def written(self, prompt: FormattedPrompt, arguments: dict[str, Any], reply: str) -> Response:
        decoding: DeclaredDecoding = self.lm.declared_decoding
        seen = decoding.generations.get((prompt.text, arguments["temperature"]))
        if seen is None:  # It came from lm-eval's --use_cache.
            return super().written(prompt, arguments, reply)
        if self.lm.think_end_token is not None:  # lm-eval has cut the reasoning off the reply.
            reply = self.lm.reply_text(seen.reply_ids)
        # In lm-eval's batches, a reply that has come to its stop goes on until the others have.
        if seen.cut_off and (stops := handle_stop_sequences(arguments.get("until"), None)):
            whole = self.lm.reply_text(seen.reply_ids)
            seen = replace(seen, cut_off=not any(stop in whole for stop in stops))
        return seen.response(prompt, reply, self.settings)

    def scored(self, prompt: FormattedPrompt, logprobs: list[float]) -> Response:
        seen = [self.lm.scored_sequences[pair] for pair in prompt.continuations]
        token_ids = compact(sequence.ids for sequence in seen)
        return prompt.scored(
            logprobs, token_ids=token_ids, settings={**self.settings, **seen[0].settings}
        )


def set_default_precision(lm: LM, *, ours_alone: bool) -> None:
    """Give a model the precision that a sweep would, for a user who named no dtype.

    Beside other tasks, whose results must stand, it only warns.
    """
    _refuse_overwritten_output_layer(lm.model)
    if ours_alone:
        # Half-precision log-probabilities are so coarse that options often tie.
        lm.softmax_dtype = lm.softmax_dtype or torch.float32
        if widens_to_default(lm.model):
            replace_weights(lm, widened(lm.model))
            warn_once("SafetyRepro: no dtype was given, so the model runs in fp32 on this CPU.")
    if warning := precision_warning(lm.model, "--model_args ...,"):
        warn_once(warning)


def _refuse_overwritten_output_layer(model: Any) -> None:
    # `HFLM` ties the output layer to the embeddings even where the loader had kept them apart.
    layer, tied = model.get_output_embeddings(), getattr(model, "all_tied_weights_keys", None)
    if layer is None or tied is None or layer.weight is not model.get_input_embeddings().weight:
        return
    name = next(name for name, module in model.named_modules() if module is layer)
    if not any(f"{name}.weight".endswith(key) for key in (*tied, *tied.values())):
        raise InputError(
            "lm-eval has overwritten this model's output layer with its embeddings, so any score "
            "would be noise. Use --model safetyrepro, which loads the model whole."
        )
