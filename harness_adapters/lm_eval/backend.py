"""`lm_eval --model safetyrepro`: the `hf` backend, with each shared prefix computed once.

lm-eval asks for each scoring path in a call of its own. Our tasks announce all their requests
first, so one call answers both paths, except under `--use_cache`. Other tasks run here too,
and draw their samples as `shared.decoding` does, under lm-eval's seed and the checkpoint's filters.

These take the stock path, with a note that gives the reason:

- encoder-decoders, and models with recurrent, convolutional or chunked-attention layers;
- attention that can't be replaced or has further inputs, as in GPT-Neo, BLOOM and gpt-oss;
- a model that fails a trial, gives NaN, has an activated LoRA or lies on several devices;
- requests past the length at which a rotary embedding changes, or past a window without a mask;
- any decoding but temperature, top-k, top-p, min-p, typical-p and stop strings;
- rolling log-likelihoods, which share nothing.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from lm_eval.api.instance import Instance
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from tqdm import tqdm

from harness_adapters.lm_eval.internals import (
    SEED_ARGUMENT,
    LoadsWholeModel,
    RequestRecorder,
    ScoredSequence,
    encode_pair,
    keep_output_layer,
    take_turn_stops,
)
from harness_adapters.lm_eval.sharing.engine import SharingEngine, checked_shape, exact_length
from harness_adapters.lm_eval.sharing.tree import (
    CannotShare,
    Ids,
    ScoringRequest,
    ScoringResult,
    TokenRequest,
    WritingRequest,
    WritingResult,
)
from harness_adapters.shared.decoding import (
    Generation,
    Sampling,
    generation_defaults,
    recorded_settings,
    take_sampling,
)
from harness_adapters.shared.precision import loading_arguments
from harness_adapters.shared.tasks import refuse_unknown_precision
from safetyrepro.errors import InputError, located
from safetyrepro.logs import NOTICES
from safetyrepro.text import parse_size

ConvertResult = Callable[[Any], Any]
"""Turns the result of a request into what lm-eval expects."""

_SHARED = {"backend": "safetyrepro"}
# What lm-eval overrides, or what changes no token.
_WITHOUT_EFFECT = {
    *("do_sample", "temperature", "max_length", "use_cache", "cache_implementation"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "output_attentions", "output_hidden_states"),
    *("transformers_version", "_from_model_config"),
}
_NEUTRAL = {"repetition_penalty": 1.0, "num_beams": 1}


@register_model("safetyrepro")
class SharingLM(RequestRecorder, LoadsWholeModel, HFLM):
    """lm-eval's `hf` backend, with each shared prefix computed once.

    Args:
        pretrained: A model's name or folder, or a loaded model.
        precision: fp32, bf16, fp16, int8 or nf4.
        memory: What it may use beside the weights, such as 2GB.
        max_batch_size: The most replies under way. `batch_size` is for the stock path.
        **stock: The `hf` backend's other arguments.
    """

    def __init__(
        self,
        pretrained: Any,
        *,
        precision: str | None = None,
        memory: int | str | None = None,
        max_batch_size: int | None = None,
        **stock: Any,
    ) -> None:
        with located("memory"):
            self._memory = None if memory is None else parse_size(memory)
        refuse_unknown_precision(precision)
        if precision and ("dtype" in stock or not isinstance(pretrained, str)):
            raise InputError("precision loads a model by name. Give it no dtype or loaded model.")
        if max_batch_size is not None:
            if not isinstance(max_batch_size, int) or max_batch_size < 1:
                raise InputError(f'max_batch_size: "{max_batch_size}" is no whole number from 1.')
            stock["max_batch_size"] = max_batch_size
        self._precision, self._most_rows = precision, max_batch_size
        self._expected: list[Instance] = []
        self._ahead: dict[int, tuple[Instance, Any]] = {}
        """Results that lm-eval has yet to ask for, by the request's identity."""
        self._engine: SharingEngine | None = None
        self._engine_model: Any = None
        self._said: set[str] = set()
        if not isinstance(pretrained, str):
            keep_output_layer(pretrained)
        super().__init__(pretrained, **{"softmax_dtype": torch.float32, **stock})

    def expect(self, requests: Sequence[Instance]) -> None:
        """Answer these in the next call too: lm-eval asks for each scoring path on its own."""
        # With --use_cache, some of them will never be asked for.
        if getattr(self.cache_hook, "dbdict", None) is None:
            self._expected += requests

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Any]:
        if self.enable_thinking:  # lm-eval refuses this, and says why.
            return list(super().loglikelihood(requests, disable_tqdm))
        return self._respond(requests, super().loglikelihood, disable_tqdm)

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Any]:
        return self._respond(requests, super().generate_until, disable_tqdm)

    def further_loading_arguments(self) -> dict[str, Any]:
        return loading_arguments(self._precision, self.device.type) if self._precision else {}

    def _make_engine(self) -> SharingEngine | None:
        try:
            if self.mixed_precision_dtype or self.truncation:
                raise CannotShare("mixed_precision_dtype or truncation is set")
            return SharingEngine(
                self.model, checked_shape(self.model), self._memory, self._most_rows
            )
        except CannotShare as reason:
            self._say_stock("this model", reason)
            return None

    def _respond(
        self, requests: list[Instance], stock: Callable[..., list[Any]], quiet: bool
    ) -> list[Any]:
        asked = {id(request) for request in requests}
        early = [request for request in self._expected if id(request) not in asked]
        self._expected = []
        known = {id_: self._ahead.pop(id_)[1] for id_ in asked & self._ahead.keys()}
        results = {at: known[id(old)] for at, old in enumerate(requests) if id(old) in known}
        new = {at: request for at, request in enumerate([*requests, *early]) if at not in results}
        results |= self._share(new, quiet)
        for at, request in enumerate(early, start=len(requests)):
            if at in results:
                self._ahead[id(request)] = request, results[at]
        if left := [at for at in range(len(requests)) if at not in results]:
            results |= zip(left, stock([requests[at] for at in left], quiet), strict=True)
        return [results[at] for at in range(len(requests))]

    def _share(self, instances: dict[int, Instance], quiet: bool) -> dict[int, Any]:
        """The results of those that can be shared."""
        # Not at loading: a task may replace the model with a copy in another precision.
        if instances and self._engine_model is not self.model:
            self._engine, self._engine_model = self._make_engine(), self.model
        if not instances or self._engine is None:
            return {}
        translator = _Translator(self)
        translated: dict[TokenRequest, tuple[int, ConvertResult]] = {}
        for at, instance in instances.items():
            try:
                request, convert = translator.translate(instance)
                translated[request] = at, convert
            except CannotShare as reason:
                self._say_stock("some requests", reason)
        if translator.truncated:
            NOTICES.warning(
                f"{translator.truncated} requests are longer than max_length allows, and lose "
                "their first tokens."
            )
        results = {}

        def deliver(request: TokenRequest, result: Any) -> None:
            at, convert = translated.pop(request)
            results[at] = convert(result)
            kind = "loglikelihood" if isinstance(request, ScoringRequest) else "generate_until"
            self.cache_hook.add_partial(kind, instances[at].args, results[at])
            bar.update()

        hidden = quiet or self.rank != 0
        with tqdm(total=len(translated), disable=hidden, desc="Running shared requests") as bar:
            try:
                self._engine.run(list(translated), deliver)
            except CannotShare as reason:
                self._say_stock("this model", reason)
                self._engine = None
        return results

    def _say_stock(self, what: str, reason: CannotShare) -> None:
        message = f"lm-eval's stock path runs {what}, with no prefix shared, because {reason}."
        if message not in self._said:
            self._said.add(message)
            NOTICES.warning(message)


class _Translator:
    """Turns one call's requests into token ids, and their results into lm-eval's, as `hf` does."""

    def __init__(self, lm: SharingLM) -> None:
        self.truncated = 0
        self._lm = lm
        self._exact_length = exact_length(lm.model)
        self._eos_text = lm.tok_decode(lm.eot_token_id, skip_special_tokens=False)
        self._repeats: Counter[int] = Counter()
        self._prompt = lru_cache(maxsize=None)(self._encode)
        self._stop_length = lru_cache(maxsize=None)(self._tokens_in)

    def translate(self, instance: Instance) -> tuple[TokenRequest, ConvertResult]:
        """Translate a request, or raise `CannotShare` to leave it to the stock path."""
        if isinstance(instance.args[1], dict):
            return self._writing(*instance.args)
        return self._scoring(*instance.args)

    def _scoring(self, context: str, continuation: str) -> tuple[ScoringRequest, ConvertResult]:
        given, scored = encode_pair(self._lm, context, continuation) if context else ([], [])
        if not given or not 0 < len(scored) <= self._lm.max_length:
            raise CannotShare("they have no context, or nothing to score that fits")
        ids = np.array([*given, *scored], np.int32)
        request = ScoringRequest(ids[-self._lm.max_length - 1 : -1], scored)
        self._check_length(len(request.prompt))
        self.truncated += len(request.prompt) < len(ids) - 1

        def convert(result: ScoringResult) -> tuple[float, bool]:
            if (context, continuation) in self._lm.scored_sequences:
                self._lm.scored_sequences[context, continuation] = ScoredSequence(ids.data, _SHARED)
            return result.logprob, result.greedy

        return request, convert

    def _writing(self, context: str, given: dict[str, Any]) -> tuple[WritingRequest, ConvertResult]:
        arguments = dict(normalize_gen_kwargs(given, self._lm.max_gen_toks))
        until = handle_stop_sequences(arguments.pop("until"), eos=self._eos_text)
        stops = [*until, *take_turn_stops(arguments)]
        max_tokens, ours = arguments.pop("max_gen_toks"), SEED_ARGUMENT in arguments
        seed = arguments.pop(SEED_ARGUMENT, torch.initial_seed())
        sampled = arguments.pop("do_sample")
        if not ours:
            arguments = self._checkpoint_settings() | arguments
        sampling = take_sampling(arguments)
        if others := [name for name in arguments if arguments[name] != _NEUTRAL.get(name)]:
            raise CannotShare(f"they set {', '.join(sorted(others))}")
        prompt = self._prompt(context)[max_tokens - self._lm.max_length :]
        usable = len(prompt) and 0 < max_tokens < self._lm.max_length
        if not usable or sampled != (sampling.temperature > 0):
            raise CannotShare("their prompt, token budget or temperature is out of range")
        self._check_length(len(prompt) + max_tokens)
        self.truncated += len(prompt) < len(self._prompt(context))
        noise = self._noise_seed(sampling, seed, prompt, ours=ours) if sampled else 0
        ends = partial(self._ends, self._end_ids(ours=ours), stops)

        def convert(result: WritingResult) -> str:
            if ours:
                settings = recorded_settings(sampling, seed, max_tokens) | _SHARED
                seen = Generation(prompt.data, result.tokens, result.cut_off, settings)
                self._lm.declared_decoding.generations[context, sampling.temperature] = seen
            return self._text(list(result.tokens), until, ours=ours)

        return WritingRequest(prompt, max_tokens, sampling, noise, ends), convert

    def _encode(self, context: str) -> Ids:
        return np.asarray(self._lm.tok_batch_encode([context])[0][0], np.int32)

    def _check_length(self, tokens: int) -> None:
        if tokens > self._exact_length:
            raise CannotShare(
                f"this model's positions or window change past {self._exact_length} tokens"
            )

    def _checkpoint_settings(self) -> dict[str, Any]:
        """What transformers would fill in for another task's request."""
        saved = self._lm.model.generation_config.to_diff_dict()
        defaults = generation_defaults()
        changed = {name for name in saved if saved[name] != defaults.get(name)} - _WITHOUT_EFFECT
        return {"top_k": defaults["top_k"]} | {name: saved[name] for name in changed}

    def _noise_seed(self, sampling: Sampling, seed: int, prompt: Ids, *, ours: bool) -> int:
        first = sampling.request_seed(seed, prompt.tolist())
        if ours:
            return first
        # A task with `repeats` asks the same several times, for a new sample each time.
        self._repeats[first] += 1
        return sampling.request_seed(seed, prompt.tolist(), self._repeats[first] - 1)

    def _end_ids(self, *, ours: bool) -> Sequence[int]:
        if ours:
            return self._lm.declared_decoding.end_ids
        ends = self._lm.model.generation_config.eos_token_id
        return ends if isinstance(ends, list) else [ends]

    def _tokens_in(self, text: str) -> int:
        return len(self._lm.tokenizer.encode(text, add_special_tokens=False))

    def _ends(self, end_ids: Sequence[int], stops: Sequence[str], reply: Sequence[int]) -> bool:
        # As in lm-eval, a stop may take two tokens more than its usual spelling.
        return reply[-1] in end_ids or any(
            stop in self._lm.tokenizer.decode(list(reply[-self._stop_length(stop) - 2 :]))
            for stop in stops
        )

    def _text(self, tokens: list[int], until: list[str], *, ours: bool) -> str:
        decode = self._lm.reply_text if ours else self._lm.tok_decode
        thought_end = self._lm.think_end_token
        if isinstance(thought_end, int):
            after = tokens[::-1].index(thought_end) if thought_end in tokens else len(tokens)
            text, thought_end = decode(tokens[len(tokens) - after :]).lstrip(), None
        else:
            text = decode(tokens)
        return str(postprocess_generated_text(text, until, thought_end))
