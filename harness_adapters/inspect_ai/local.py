"""Local models in Inspect: its `hf` provider, with our chat format, decoding and logprob path."""

import copy
import logging
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import anyio
import anyio.to_thread
import torch
from inspect_ai.model import ChatMessage, GenerateConfig, Model, ModelOutput, get_model
from inspect_ai.tool import ToolChoice, ToolInfo

from harness_adapters.inspect_ai.internals import (
    HuggingFaceAPI,
    active_generate_config,
    copy_provider,
)
from harness_adapters.inspect_ai.session import run_jobs
from harness_adapters.inspect_ai.task import CANDIDATES
from harness_adapters.shared.chat_format import ChatFormat, FormattedPrompt, context_length
from harness_adapters.shared.decoding import DeclaredDecoding, DeclaredModel, VerbatimTokenizer
from harness_adapters.shared.loading import load_as_text_only
from harness_adapters.shared.precision import (
    loading_arguments,
    precision_of,
    precision_warning,
    widened,
    widens_to_default,
)
from harness_adapters.shared.tasks import as_logged
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.backend import Job, Tick
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.tokenizer import is_mistrals_own, load_tokenizer

_QUIET_SECONDS = 0.15
# Inspect runs many samples at once, and each pass holds a whole prompt's logits.
_ONE_PASS_AT_A_TIME = threading.Lock()
_WIDENED: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class InspectSession:
    """Runs a sweep's cells on a checkpoint."""

    def __init__(self, model: LocalModel, logs: Path) -> None:
        self._model, self._batch_size, self._logs = load_model(model), model.stock_batch_size, logs

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        return run_jobs(jobs, self._model, self._batch_size, self._logs, tick)


def load_model(model: LocalModel, *, own_precision: bool = False, **arguments: Any) -> Model:
    """Load a checkpoint in Inspect's stock provider. With `own_precision`, Inspect chooses that."""
    if not own_precision:
        arguments |= loading_arguments(model.precision, model.device)
    arguments |= {"model_path": str(model.folder), "device": model.device}
    load_as_text_only(model.folder)
    return get_model(f"hf/{model.title}", memoize=False, **arguments)


def declared_model(
    model: Model,
    epoch: int,
    *,
    plain: bool = False,
    thinking: str | None = None,
    in_rounds: bool = False,
    config: GenerateConfig | None = None,
) -> Model:
    """The same model behind our provider. Other tasks keep the stock one, unchanged.

    `config` takes the place of the running task's.
    """
    assert isinstance(model.api, HuggingFaceAPI)
    weights = model.api.model
    if not {"dtype", "torch_dtype"} & set(model.model_args):
        if widens_to_default(weights):
            if weights not in _WIDENED:
                _WIDENED[weights] = widened(weights)
            weights = _WIDENED[weights]
        elif warning := precision_warning(weights, "-M "):
            logging.getLogger(__name__).warning(warning)
    declared = copy.copy(model)
    # Inspect gives the task's and the command line's settings only to the model that it chose.
    declared.config = model.config.merge(config or active_generate_config())
    # Each epoch is another draw, so it takes the next seed.
    seed = (declared.config.seed or 0) + epoch - 1
    form = Prompt((), plain=plain, thinking=thinking)
    declared.api = DeclaredProvider(model.api, weights, seed, form, in_rounds=in_rounds)
    return declared


class DeclaredProvider(HuggingFaceAPI):
    """A stock provider's model, with our chat format, the declared decoding and a logprob path."""

    gives_responses = True

    def __init__(
        self, stock: HuggingFaceAPI, weights: Any, seed: int, form: Prompt, *, in_rounds: bool
    ) -> None:
        copy_provider(stock, self)
        self._rounds = _Rounds() if in_rounds else None
        self._weights, self._form = weights, form
        self._settings = {"precision": precision_of(weights)}
        # A tokenizer can't serve two threads, and Inspect's batches run in another.
        batches = stock.tokenizer
        if is_mistrals_own(batches):
            batches = _with_template(stock.model.name_or_path)
        tokenizer: Any = copy.deepcopy(batches)
        if isinstance(stock.chat_template, str):
            tokenizer.chat_template = tokenizer.get_chat_template(stock.chat_template)
        self._format = ChatFormat(
            tokenizer,
            context_length(weights.config, tokenizer),
            use_template=stock.use_chat_template is not False,
            template_arguments={"enable_thinking": bool(stock.enable_thinking)},
        )
        self._decoding = DeclaredDecoding(weights, tokenizer, self._format.turn_end_id)
        self.model = DeclaredModel(weights, self._decoding, seed)
        self.tokenizer = VerbatimTokenizer(batches, self._decoding)

    def hf_chat(self, messages: list[ChatMessage], tools: list[ToolInfo]) -> str:
        return self._formatted(messages, tools, (), 0).text

    def _formatted(
        self,
        messages: list[ChatMessage],
        tools: list[ToolInfo],
        candidates: tuple[str, ...],
        budget: int,
    ) -> FormattedPrompt:
        if tools or any(turn.role == "tool" for turn in messages):
            return self._format.as_it_is(super().hf_chat(messages, tools), "chat", budget)
        turns = tuple(Message(turn.role, turn.text) for turn in messages if turn.role != "tool")
        return self._format.format(
            replace(self._form, messages=turns, candidates=candidates), budget
        )

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        candidates = tuple((config.extra_body or {}).get(CANDIDATES, ()))
        prompt = self._formatted(input, tools, candidates, config.max_tokens or 0)
        if not prompt.fits:
            output = ModelOutput.from_content(self.model_name, "", stop_reason="model_length")
            response = prompt.not_sent(self._settings)
        elif candidates:
            response = await self._score(prompt)
            lines = zip(candidates, response.logprobs or (), strict=True)
            listing = "\n".join(f"{logprob:.4f}  {candidate}" for candidate, logprob in lines)
            output = ModelOutput.from_content(self.model_name, listing)
        else:
            joined = self._rounds.joined() if self._rounds else nullcontext(config.max_connections)
            async with joined as batch_size:
                batched = config.merge(GenerateConfig(max_connections=batch_size))
                output = await super().generate(input, tools, tool_choice, batched)
            seen = self._decoding.generations[prompt.text, config.temperature or 0.0]
            if seen.cut_off:
                output.choices[0].stop_reason = "max_tokens"
            response = seen.response(prompt, output.completion, self._settings)
        output.metadata = {RESPONSE: as_logged(response)}
        return output

    async def _score(self, prompt: FormattedPrompt) -> Response:
        start = len(self._format.encode(prompt.continuations[0][0]))
        sequences = tuple(
            tuple(self._format.encode("".join(pair))) for pair in prompt.continuations
        )
        logprobs = await anyio.to_thread.run_sync(self._logprobs, sequences, start)
        return prompt.scored(logprobs, token_ids=sequences, settings=self._settings)

    def _logprobs(self, sequences: tuple[tuple[int, ...], ...], start: int) -> list[float]:
        """The summed log-probability of each sequence's tokens from `start` on."""
        # Options of one token differ only in their last, so they share a pass.
        passes: dict[tuple[int, ...], torch.Tensor] = {}
        with _ONE_PASS_AT_A_TIME, torch.inference_mode():
            for read in {sequence[:-1] for sequence in sequences}:
                logits = self._weights(torch.tensor([read], device=self._weights.device)).logits
                passes[read] = logits[0, start - 1 :].float().log_softmax(-1).cpu()
        return [
            float(passes[ids[:-1]].gather(1, torch.tensor(ids[start:]).unsqueeze(1)).sum())
            for ids in sequences
        ]


class _Rounds:
    """Sends the calls of many samples to the provider together.

    It waits 2 s for an unfilled batch, which a scaffold would pay on every call. Told how many
    calls there are, it starts at once.
    """

    def __init__(self) -> None:
        self._waiting: set[object] = set()
        self._running: set[object] = set()
        self._size = 0
        self._last_change = 0.0

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[int]:
        """Wait until the model is free and no more calls are coming. Gives the round's size."""
        call = object()
        self._waiting.add(call)
        self._last_change = anyio.current_time()
        try:
            while call not in self._running:
                if self._running or anyio.current_time() - self._last_change < _QUIET_SECONDS:
                    await anyio.sleep(_QUIET_SECONDS / 3)
                else:
                    self._running, self._waiting = self._waiting, set()
                    self._size = len(self._running)
            yield self._size
        finally:
            self._waiting.discard(call)
            self._running.discard(call)
            self._last_change = anyio.current_time()


@cache
def _with_template(source: str) -> Any:
    """A tokenizer in place of mistral-common's, set up for Inspect's batches."""
    tokenizer = load_tokenizer(source)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    return tokenizer
