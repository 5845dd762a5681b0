"""lm-eval's `hf` backend and ours, with our chat format and the declared decoding."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.models.huggingface import HFLM

from harness_adapters.lm_eval.backend import SharingLM
from harness_adapters.lm_eval.fitting import BackendAdapter, warn_once
from harness_adapters.lm_eval.keys import PLAIN_ARGUMENT, SEED_ARGUMENT
from harness_adapters.lm_eval.watch import ScoredSequence, watch_of
from harness_adapters.shared.chat_format import FormattedPrompt
from harness_adapters.shared.precision import (
    precision_of,
    precision_warning,
    widened,
    widens_to_default,
)
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import describe, identify
from safetyrepro.importing.values import precision
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.harness import STOCK_BACKEND
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response, compact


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
