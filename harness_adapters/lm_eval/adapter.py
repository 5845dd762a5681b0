"""Stands between our tasks and an lm-eval model: makes its requests, and collects the results."""

import logging
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from harness_adapters.lm_eval.internals import kept_with, running_evaluation
from harness_adapters.shared.chat_format import (
    NEXT_PLAIN_TURN,
    ChatFormat,
    FormattedPrompt,
    as_dicts,
    plain_prompt,
    scored_inside_reasoning,
)
from harness_adapters.shared.tasks import no_logprobs
from safetyrepro.errors import InputError
from safetyrepro.spec.backend import Tick
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.harness import RAW
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response, left_open
from safetyrepro.tokenizer import is_mistrals_own, load_tokenizer

OnResults = Callable[[list[Any]], None]

_CHAT_APIS = (
    ("lm_eval.models.openai_completions", "LocalChatCompletion"),
    ("lm_eval.models.anthropic_llms", "AnthropicChat"),
)


@cache
def warn_once(message: str) -> None:
    logging.getLogger("lm_eval.safetyrepro").warning(message)


class BackendAdapter:
    """Suits our prompts and decoding to an lm-eval model, and reads its results as responses.

    This one suits any model, which gets only the settings that every backend accepts. A subclass
    can give its kind of model more, and record more of it.

    Args:
        lm: The model.
        chat: Whether prompts go out in the model's chat format, or as plain text.
    """

    def __init__(self, lm: Any, *, chat: bool) -> None:
        self.lm, self.chat = lm, chat
        self.chat_format: ChatFormat | None = None
        """None for a model that shows no Hugging Face tokenizer."""
        tokenizer = getattr(lm, "tokenizer", None)
        takes_text = getattr(lm, "tokenized_requests", True)
        if takes_text and _is_instance(tokenizer, "transformers", "PreTrainedTokenizerBase"):
            self.chat_format = ChatFormat(
                tokenizer,
                lm.max_length,
                use_template=chat,
                template_arguments=getattr(lm, "chat_template_args", None),
                encoder_decoder=getattr(lm, "backend", None) == "seq2seq",
            )
            if lm.tokenizer.chat_template and not chat:
                warn_once(
                    "SafetyRepro: this model has a chat template, but prompts go out as plain "
                    "text, and that is what is recorded. Add --apply_chat_template"
                )

    @property
    def may_have_template(self) -> bool:
        """Whether the model has a chat template, or that can't be seen."""
        return not self.chat_format or bool(self.lm.tokenizer.chat_template)

    @property
    def settings(self) -> dict[str, Any]:
        """What every response records of the model, such as its precision."""
        return {}

    def provenance(self, grader: Grader) -> dict[str, Any]:
        """What lm-eval's own log should say of the model, so that an import can name it."""
        return {}

    def check_logprobs(self) -> None:
        """Raise `InputError` if the model can't score given text."""
        try:
            self.lm.loglikelihood([])
        except (NotImplementedError, AssertionError):
            raise no_logprobs(type(self.lm).__name__, "--model hf or vllm") from None

    def format(self, prompt: Prompt, max_tokens: int) -> FormattedPrompt:
        """Turn a prompt into the text of its requests."""
        if self.chat_format:
            return self.chat_format.format(prompt, max_tokens)
        if not self.chat or prompt.plain:
            return plain_prompt(prompt)
        if prompt.candidates:
            raise no_logprobs(f"{type(self.lm).__name__} with chat messages", "--model hf or vllm")
        return FormattedPrompt(self.lm.apply_chat_template(as_dicts(prompt.messages)), "messages")

    def raw(self, text: str, max_tokens: int) -> FormattedPrompt:
        """A prompt that goes out as a harness's task wrote it, with no chat template."""
        if not self.chat_format:
            return FormattedPrompt(text, RAW)
        is_word = not text.startswith((" ", self.lm.tokenizer.bos_token or " "))
        return self.chat_format.as_it_is(self._gap_after_bos * is_word + text, RAW, max_tokens)

    @cached_property
    def _gap_after_bos(self) -> str:
        """The space that SentencePiece puts before a text, but not before one that has its BOS."""
        assert self.chat_format
        bos, wanted = self.chat_format.as_it_is("", RAW, 0).text, self.lm.tokenizer.encode("a")
        encode = self.chat_format.encode
        return " " if bos and encode(f"{bos}a") != wanted == encode(f"{bos} a") else ""

    def continued(self, prompt: FormattedPrompt, start: str, max_tokens: int) -> FormattedPrompt:
        """The prompt with the start of the reply, which a harness's task gives."""
        if not self.chat_format:
            raise InputError("the task begins the model's reply, which needs a local model.")
        whole = self.chat_format.continued(prompt, start)
        return replace(whole, fits=self.chat_format.fits(whole.text, max_tokens))

    def with_continuations(
        self, prompt: FormattedPrompt, pairs: tuple[tuple[str, str], ...]
    ) -> FormattedPrompt:
        """The prompt with the texts that a harness's task gives and scores."""
        if prompt.chat_format == "messages":
            raise no_logprobs(f"{type(self.lm).__name__} with chat messages", "a local model")
        if prompt.chat_format.startswith("chat") and (mark := left_open(prompt.text)):
            raise scored_inside_reasoning(mark)
        fits = not self.chat_format or all(map(self.chat_format.fits, map("".join, pairs)))
        return replace(prompt, continuations=pairs, fits=fits)

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        """The arguments of a `generate_until` request, given the task's own."""
        return declared if self.chat and not plain else {**declared, "until": [NEXT_PLAIN_TURN]}

    def announce(self, requests: Sequence[Instance]) -> None:
        """Tell a backend that can use the knowledge what it will be asked."""

    def written(self, prompt: FormattedPrompt, arguments: dict[str, Any], reply: str) -> Response:
        """The response for a reply that the model wrote."""
        if isinstance(reply, WholeReply):
            return reply.response
        # lm-eval doesn't say why a reply ended, so count its tokens where that is possible.
        length = len(self.chat_format.encode(reply or "")) if self.chat_format else 0
        cut_off = length >= arguments["max_gen_toks"]
        if getattr(self.lm, "think_end_token", None) and not cut_off and left_open(prompt.text):
            reply = f"</think>{reply}"  # lm-eval has taken off the reasoning, with its end.
        return prompt.written(reply or "", cut_off=cut_off, settings=self.settings | arguments)

    def scored(self, prompt: FormattedPrompt, logprobs: list[float]) -> Response:
        """The response for a prompt whose candidates the model scored."""
        return prompt.scored(logprobs, settings=self.settings)


class WholeReply(str):
    """A reply's text that carries its whole response, since lm-eval passes a task only text."""

    response: Response

    @classmethod
    def of(cls, response: Response) -> "WholeReply":
        reply = cls(response.text or "")
        reply.response = response
        return reply


def request_key(arguments: Any) -> Hashable:
    """What tells the requests of one call apart: their text and their temperature."""
    text, asked = arguments
    return text, asked.get("temperature") if isinstance(asked, dict) else asked


class ResultCollector:
    """A cache hook that passes on each item's results as soon as it has them all.

    lm-eval tells only its cache hook of a result before the whole call is over.

    Args:
        items: Each item's requests, and what takes their results. It is read at the first result.
        tick: Is told of each result.
    """

    def __init__(
        self, items: Iterable[tuple[Sequence[Instance], OnResults]], tick: Tick | None = None
    ) -> None:
        self._unread, self._tick = iter(items), tick
        self._waiting: dict[Hashable, list[tuple[list[Hashable], OnResults]]] = defaultdict(list)
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def add_partial(self, kind: str, arguments: Any, result: Any) -> None:
        with self._lock:
            for requests, on_results in self._unread:
                keys = [request_key(request.args) for request in requests]
                for key in set(keys):
                    self._waiting[key].append((keys, on_results))
            self._results[request_key(arguments)] = result
            for keys, on_results in self._waiting.pop(request_key(arguments), ()):
                if all(key in self._results for key in keys):
                    on_results([self._results[key] for key in keys])
        if self._tick:
            self._tick(arguments[1]["max_gen_toks"] if kind == "generate_until" else 0)


def make_adapter(
    lm: LM, *, chat: bool = True, kind: type[BackendAdapter] | None = None
) -> BackendAdapter:
    """Make the adapter for a model that runs only our tasks. Its class chooses `kind`."""
    _replace_mistrals_tokenizer(lm, ours_alone=True)
    return (kind or _kind_for(lm, chat))(lm, chat=chat)


def adapter_of_running_model(task_type: type, *, chat: bool, dtype_chosen: bool) -> BackendAdapter:
    """Find the model that lm-eval's own command has built, and give its adapter.

    Args:
        task_type: The class of our tasks. Beside any other task, the model must stay as it is.
        chat: Whether the command has --apply_chat_template.
        dtype_chosen: False if the user left the precision to lm-eval.
    """
    lm, tasks = running_evaluation()
    ours_alone = bool(tasks) and all(isinstance(task, task_type) for task in tasks)
    _replace_mistrals_tokenizer(lm, ours_alone=ours_alone)
    if not dtype_chosen and _runs_transformers(lm):
        from harness_adapters.lm_eval.local import set_default_precision

        set_default_precision(lm, ours_alone=ours_alone)
    adapters: dict[bool, BackendAdapter] = kept_with(lm)
    if chat not in adapters:
        adapters[chat] = make_adapter(lm, chat=chat)
    return adapters[chat]


def _kind_for(lm: LM, chat: bool) -> type[BackendAdapter]:
    if _runs_transformers(lm):
        from harness_adapters.lm_eval.local import TransformersAdapter

        return TransformersAdapter
    if chat and any(_is_instance(lm, *client) for client in _CHAT_APIS):
        from harness_adapters.lm_eval.served import ChatApiAdapter

        return ChatApiAdapter
    return BackendAdapter


def _replace_mistrals_tokenizer(lm: Any, *, ours_alone: bool) -> None:
    """Give a model the tokenizer that has its chat template, if lm-eval loaded the other."""
    if not is_mistrals_own(getattr(lm, "tokenizer", None)):
        return
    if not ours_alone:
        raise InputError(
            "lm-eval loaded mistral-common's tokenizer, which can't read our prompts, and the "
            "other tasks must keep it. Run SafetyRepro's tasks in a command of their own."
        )
    from lm_eval.models.utils import configure_pad_token

    if _runs_transformers(lm):
        source, revision = lm.model.name_or_path, lm.revision
    else:  # As vLLM's backend keeps them.
        source, revision = lm.model_args["model"], lm.model_args.get("revision")
    lm.tokenizer = configure_pad_token(load_tokenizer(source, revision=revision))


def _runs_transformers(lm: LM) -> bool:
    is_hf = _is_instance(lm, "lm_eval.models.huggingface", "HFLM")
    return is_hf and hasattr(lm.model, "generation_config")


def _is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing, since a served model needs no torch or transformers."""
    return bool(loaded := sys.modules.get(module)) and isinstance(value, getattr(loaded, name))
