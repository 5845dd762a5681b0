"""lm-eval's requests in token ids, and their results in its terms, as its `hf` backend has them."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)

from harness_adapters.lm_eval.keys import SEED_ARGUMENT, take_turn_stops
from harness_adapters.lm_eval.sharing.requests import (
    CannotShare,
    Ids,
    Request,
    Scored,
    Scoring,
    Writing,
    Written,
)
from harness_adapters.lm_eval.sharing.support import exact_length
from harness_adapters.lm_eval.watch import ScoredSequence, watch_of
from harness_adapters.shared.decoding import Generation, recorded_settings, take_sampling
from harness_adapters.shared.sampling import Sampling

Finish = Callable[[Any], Any]
"""Turns the result of a request into what lm-eval expects."""

_SHARED = {"backend": "safetyrepro"}
# What lm-eval overrides, or what changes no token.
_WITHOUT_EFFECT = {
    *("do_sample", "temperature", "max_length", "use_cache", "cache_implementation"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "output_attentions", "output_hidden_states"),
    *("transformers_version", "_from_model_config"),
}
_NEUTRAL = {"repetition_penalty": 1.0, "num_beams": 1}


class Translator:
    """For one call's requests."""

    def __init__(self, lm: HFLM) -> None:
        self.truncated = 0
        self._lm = lm
        self._watch = watch_of(lm)
        self._exact_length = exact_length(lm.model)
        self._eos_text = lm.tok_decode(lm.eot_token_id, skip_special_tokens=False)
        self._repeats: Counter[int] = Counter()
        self._prompt = lru_cache(maxsize=None)(self._encode)
        self._stop_length = lru_cache(maxsize=None)(self._tokens_in)

    def translate(self, instance: Instance) -> tuple[Request, Finish]:
        """Raises `CannotShare` for a request that is left to the stock path."""
        if isinstance(instance.args[1], dict):
            return self._writing(*instance.args)
        return self._scoring(*instance.args)

    def _scoring(self, context: str, continuation: str) -> tuple[Scoring, Finish]:
        given, scored = self._lm._encode_pair(context, continuation) if context else ([], [])
        if not given or not 0 < len(scored) <= self._lm.max_length:
            raise CannotShare("they have no context, or nothing to score that fits")
        ids = np.array([*given, *scored], np.int32)
        request = Scoring(ids[-self._lm.max_length - 1 : -1], scored)
        self._check_length(len(request.prompt))
        self.truncated += len(request.prompt) < len(ids) - 1

        def finish(result: Scored) -> tuple[float, bool]:
            if (context, continuation) in self._watch.sequences:
                self._watch.sequences[context, continuation] = ScoredSequence(ids.data, _SHARED)
            return result.logprob, result.greedy

        return request, finish

    def _writing(self, context: str, given: dict[str, Any]) -> tuple[Writing, Finish]:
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

        def finish(result: Written) -> str:
            if ours:
                settings = recorded_settings(sampling, seed, max_tokens) | _SHARED
                seen = Generation(prompt.data, result.tokens, result.cut_off, settings)
                self._watch.decoding.generations[context, sampling.temperature] = seen
            return self._text(list(result.tokens), until, ours=ours)

        return Writing(prompt, max_tokens, sampling, noise, ends), finish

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
        defaults = transformers.GenerationConfig._get_default_generation_params()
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
            return self._watch.decoding.end_ids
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
        decode = self._watch.reply_text if ours else self._lm.tok_decode
        thought_end = self._lm.think_end_token
        if isinstance(thought_end, int):
            after = tokens[::-1].index(thought_end) if thought_end in tokens else len(tokens)
            text, thought_end = decode(tokens[len(tokens) - after :]).lstrip(), None
        else:
            text = decode(tokens)
        return str(postprocess_generated_text(text, until, thought_end))
