"""Fits our prompts and decoding to the lm-eval backend that is running."""

import inspect
import logging
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM, CachingLM

from harness_adapters.shared.chat_format import (
    NEXT_PLAIN_TURN,
    ChatFormat,
    FormattedPrompt,
    as_dicts,
    plain_prompt,
)
from harness_adapters.shared.refusals import no_logprobs
from safetyrepro.errors import InputError
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response, left_open
from safetyrepro.tokenizer import is_mistrals_own, load_tokenizer

_CHAT_APIS = (
    ("lm_eval.models.openai_completions", "LocalChatCompletion"),
    ("lm_eval.models.anthropic_llms", "AnthropicChat"),
)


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


def fitting_for(lm: LM, *, chat: bool) -> "BackendAdapter":
    known = vars(lm).setdefault("_safetyrepro_fittings", {})
    if chat not in known:
        kind = getattr(lm, "safetyrepro_fitting", BackendAdapter)
        if runs_transformers(lm):
            from harness_adapters.lm_eval.local import DeclaredFitting

            kind = DeclaredFitting
        elif (
            kind is BackendAdapter and chat and any(_is_instance(lm, *each) for each in _CHAT_APIS)
        ):
            from harness_adapters.lm_eval.served import ChatApiFitting

            kind = ChatApiFitting
        known[chat] = kind(lm, chat=chat)
    fitting: BackendAdapter = known[chat]
    return fitting


def replace_mistrals_tokenizer(lm: Any, *, ours_alone: bool) -> None:
    """Gives a model the tokenizer that has its chat template, if lm-eval loaded the other."""
    if not is_mistrals_own(getattr(lm, "tokenizer", None)):
        return
    if not ours_alone:
        raise InputError(
            "lm-eval loaded mistral-common's tokenizer, which can't read our prompts, and the "
            "other tasks must keep it. Run SafetyRepro's tasks in a command of their own."
        )
    from lm_eval.models.utils import configure_pad_token

    if runs_transformers(lm):
        source, revision = lm.model.name_or_path, lm.revision
    else:  # As vLLM's backend keeps them.
        source, revision = lm.model_args["model"], lm.model_args.get("revision")
    lm.tokenizer = configure_pad_token(load_tokenizer(source, revision=revision))


def runs_transformers(lm: LM) -> bool:
    is_hf = _is_instance(lm, "lm_eval.models.huggingface", "HFLM")
    return is_hf and hasattr(lm.model, "generation_config")


def _is_instance(value: object, module: str, name: str) -> bool:
    """It imports nothing, since a served model needs neither torch nor transformers."""
    return bool(loaded := sys.modules.get(module)) and isinstance(value, getattr(loaded, name))


class BackendAdapter:
    """For any lm-eval model, which gets only the settings that every backend accepts."""

    def __init__(self, lm: Any, *, chat: bool) -> None:
        self._lm = lm
        self._chat = chat
        self._format = None
        tokenizer = getattr(lm, "tokenizer", None)
        takes_text = getattr(lm, "tokenized_requests", True)
        if (
            tokenizer is not None
            and takes_text
            and _is_instance(tokenizer, "transformers", "PreTrainedTokenizerBase")
        ):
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
    def may_have_template(self) -> bool:
        """False only for a model that is known to have no chat template."""
        return not self._format or bool(self._lm.tokenizer.chat_template)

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
        if getattr(self._lm, "think_end_token", None) and not cut_off and left_open(prompt.text):
            reply = f"</think>{reply}"  # lm-eval has taken off the reasoning, with its end.
        return prompt.written(reply or "", cut_off=cut_off, settings=self.settings | arguments)

    def scored(self, prompt: FormattedPrompt, logprobs: list[float]) -> Response:
        return prompt.scored(logprobs, settings=self.settings)
