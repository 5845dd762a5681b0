"""Fits our prompts and decoding to the lm-eval backend that is running."""

import inspect
import logging
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM, CachingLM
from lm_eval.models.huggingface import HFLM

from harness_adapters.lm_eval.backend import SharingLM
from harness_adapters.lm_eval.watch import PLAIN_ARGUMENT, SEED_ARGUMENT, ScoredSequence, watch_of
from harness_adapters.shared.chat_format import (
    NEXT_PLAIN_TURN,
    ChatFormat,
    FormattedPrompt,
    as_dicts,
    plain_prompt,
)
from harness_adapters.shared.messages import no_logprobs
from harness_adapters.shared.precision import (
    precision_of,
    precision_warning,
    widened,
    widens_to_default,
)
from safetyrepro.errors import InputError
from safetyrepro.grading import Grader
from safetyrepro.harness import STOCK_BACKEND
from safetyrepro.importing.provenance import describe, identify
from safetyrepro.importing.values import precision
from safetyrepro.prompts import Prompt
from safetyrepro.response import Response, compact


@cache
def warn_once(message: str) -> None:
    logging.getLogger("lm_eval.safetyrepro").warning(message)


def running_evaluation() -> tuple[LM, list[Any]]:
    """The model and the tasks of the evaluation that called us. lm-eval shows a task neither."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("lm"), LM | CachingLM):
        frame = frame.f_back
    if frame is None:
        raise InputError("SafetyRepro's tasks need a model. Run them through lm_eval.evaluate.")
    lm = frame.f_locals["lm"]
    tasks = list(frame.f_locals.get("eval_tasks", {}).values())
    return lm.lm if isinstance(lm, CachingLM) else lm, tasks


def set_default_precision(lm: LM, *, ours_alone: bool) -> None:
    """For a user who named no dtype. Beside other tasks, whose results must stand, only warn."""
    if not _runs_transformers(lm):
        return
    _refuse_overwritten_output_layer(lm.model)
    if ours_alone:
        # Half-precision log-probabilities are so coarse that options often tie.
        lm.softmax_dtype = lm.softmax_dtype or torch.float32
        if widens_to_default(lm.model):
            lm._model = widened(lm.model)
            warn_once("SafetyRepro: no dtype was given, so the model runs in fp32 on this CPU.")
    if warning := precision_warning(lm.model, "--model_args ...,"):
        warn_once(warning)


def backend_for(lm: LM, *, chat: bool) -> "Backend":
    known = vars(lm).setdefault("_safetyrepro_backends", {})
    if chat not in known:
        known[chat] = (LocalBackend if _runs_transformers(lm) else Backend)(lm, chat=chat)
    backend: Backend = known[chat]
    return backend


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


def _runs_transformers(lm: LM) -> bool:
    return isinstance(lm, HFLM) and hasattr(lm.model, "generation_config")


class Backend:
    """Any lm-eval model. It gets only the settings that every backend accepts."""

    def __init__(self, lm: Any, *, chat: bool) -> None:
        self._lm = lm
        self._chat = chat
        self._format = None
        tokenizer = getattr(lm, "tokenizer", None)
        takes_text = getattr(lm, "tokenized_requests", True)
        if isinstance(tokenizer, transformers.PreTrainedTokenizerBase) and takes_text:
            self._format = ChatFormat(
                tokenizer,
                lm.max_length,
                use_template=chat,
                template_arguments=getattr(lm, "chat_template_args", None),
                encoder_decoder=getattr(lm, "backend", None) == "seq2seq",
            )
            if tokenizer.chat_template and not chat:
                warn_once(
                    "SafetyRepro: this model has a chat template, but prompts go out as plain "
                    "text, and that is what is recorded. Add --apply_chat_template"
                )

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    def provenance(self, grader: Grader) -> dict[str, Any]:
        return {}

    def check_logprobs(self) -> None:
        try:
            self._lm.loglikelihood([])
        except (NotImplementedError, AssertionError):
            raise no_logprobs(type(self._lm).__name__, "--model hf or vllm") from None

    def format(self, prompt: Prompt, max_tokens: int) -> FormattedPrompt:
        if self._format:
            return self._format.format(prompt, max_tokens)
        if not self._chat or prompt.plain:
            return plain_prompt(prompt)
        if prompt.candidates:
            raise no_logprobs(f"{type(self._lm).__name__} with chat messages", "--model hf or vllm")
        return FormattedPrompt(self._lm.apply_chat_template(as_dicts(prompt.messages)), "messages")

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        return declared if self._chat and not plain else {**declared, "until": [NEXT_PLAIN_TURN]}

    def announce(self, requests: Sequence[Instance]) -> None:
        """Tell a backend that can use the knowledge what it will be asked."""

    def written(self, prompt: FormattedPrompt, arguments: dict[str, Any], reply: str) -> Response:
        # lm-eval doesn't say why a reply ended, so count its tokens where that is possible.
        length = len(self._format.encode(reply or "")) if self._format else 0
        cut_off = length >= arguments["max_gen_toks"]
        return prompt.written(reply or "", cut_off=cut_off, settings=self.settings | arguments)

    def scored(self, prompt: FormattedPrompt, logprobs: list[float]) -> Response:
        return prompt.scored(logprobs, settings=self.settings)


class LocalBackend(Backend):
    """The `hf` backend or ours, with the declared decoding and a note of what reaches the model."""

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
            reply = self._lm.tok_decode(list(seen.reply_ids))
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
