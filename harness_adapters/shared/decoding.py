"""Makes a harness's call to `generate` use the declared decoding and nothing else.

Tokens are drawn so that a reply depends on its prompt and seed, and on no batch or harness.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import torch
import transformers

from harness_adapters.shared.chat_format import FormattedPrompt, marks_are_special
from safetyrepro.digest import digest
from safetyrepro.spec.response import Response, compact

_BLOCK = 256


class GumbelNoise:
    """One request's random numbers. They are made on the CPU, so every device gets the same."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.Generator(np.random.PCG64(seed))

    def gumbel(self, count: int) -> torch.Tensor:
        uniform = self._generator.random(count).clip(min=1e-300)
        return torch.from_numpy(-np.log(-np.log(uniform))).float()


@dataclass(frozen=True)
class Sampling:
    """How a token is chosen. Temperature 0 is greedy, and the filters are off unless asked for."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    typical_p: float = 1.0

    def request_seed(self, seed: int, prompt: Sequence[int], repeat: int = 0) -> int:
        return int(digest(seed, self.temperature, prompt, repeat), 16)

    def choose(self, logits: torch.Tensor, noise: Sequence[GumbelNoise]) -> torch.Tensor:
        """Choose a token for each row."""
        if not self.temperature:
            return logits.argmax(-1)
        scores = logits / self.temperature
        if self.top_k:
            scores = transformers.TopKLogitsWarper(self.top_k)(None, scores)
        if self.top_p < 1:
            scores = transformers.TopPLogitsWarper(self.top_p)(None, scores)
        if self.min_p:
            scores = transformers.MinPLogitsWarper(self.min_p)(None, scores)
        if self.typical_p < 1:
            scores = transformers.TypicalLogitsWarper(self.typical_p)(None, scores)
        return _draw(scores, noise)


def _draw(scores: torch.Tensor, noise: Sequence[GumbelNoise]) -> torch.Tensor:
    """Draw a block of the vocabulary by its total chance, and then a token in it.

    Each choice is the largest score plus Gumbel noise, which rounding error changes only in a
    near-tie. Two steps need a few hundred random numbers, where one would need one for each token.
    """
    if short := -scores.shape[1] % _BLOCK:
        scores = torch.nn.functional.pad(scores, (0, short), value=-torch.inf)
    blocks = scores.unflatten(1, (-1, _BLOCK))
    gumbel = torch.stack([row.gumbel(_BLOCK + blocks.shape[1]) for row in noise]).to(scores)
    block = (blocks.logsumexp(-1) + gumbel[:, _BLOCK:]).argmax(-1)
    within = blocks[torch.arange(len(blocks), device=block.device), block] + gumbel[:, :_BLOCK]
    return block * _BLOCK + within.argmax(-1)


@dataclass(frozen=True)
class Generation:
    """What one prompt gave `generate`, and what came back."""

    prompt_ids: Sequence[int]
    reply_ids: Sequence[int]
    cut_off: bool
    settings: dict[str, Any]

    def response(self, prompt: FormattedPrompt, reply: str, settings: dict[str, Any]) -> Response:
        """Make its response, given the text that the harness decoded and the model's settings."""
        return prompt.written(
            reply,
            cut_off=self.cut_off,
            token_ids=compact([self.prompt_ids]),
            settings=settings | self.settings,
        )


class DeclaredDecoding:
    """Stands between a harness and one model's `generate`, and notes what passes."""

    def __init__(self, model: Any, tokenizer: Any, turn_end_id: int | None) -> None:
        self.batch_texts: Sequence[str] = ()
        """The prompts of the next call. Whatever tokenizes them sets this."""
        self.generations: dict[tuple[str, float], Generation] = {}
        """By prompt text and temperature."""
        self.model = model
        checkpoint = model.generation_config
        ends = checkpoint.eos_token_id
        # Not every checkpoint lists the token that ends its chat turns.
        ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id, turn_end_id}
        self.end_ids = sorted(ends - {None})
        self.keeps_marks = marks_are_special(tokenizer)
        """Whether replies must be decoded by `marked_text`, and not as the harness would."""
        self._neutral = transformers.GenerationConfig(
            bos_token_id=checkpoint.bos_token_id,
            eos_token_id=self.end_ids or None,
            pad_token_id=checkpoint.pad_token_id,
            decoder_start_token_id=checkpoint.decoder_start_token_id,
        )

    def marked_text(self, tokenizer: Any, reply_ids: Sequence[int]) -> str:
        """A reply with its special tokens, but for its end and its padding."""
        dropped = {*self.end_ids, tokenizer.pad_token_id, self._neutral.pad_token_id}
        kept = [id_ for id_ in map(int, reply_ids) if id_ not in dropped]
        return str(tokenizer.decode(kept, skip_special_tokens=False))

    def generate(
        self,
        call: Callable[..., Any],
        input_ids: torch.Tensor,
        *,
        seed: int,
        max_tokens: int,
        **arguments: Any,
    ) -> Any:
        """Run `call`, the harness's own way to generate, with `arguments` put right."""
        rows = zip(input_ids.tolist(), arguments["attention_mask"].tolist(), strict=True)
        prompts = [[id_ for id_, kept in zip(*row, strict=True) if kept] for row in rows]
        sampling = take_sampling(arguments)
        penalty = arguments.get("repetition_penalty", 1.0)
        settings = recorded_settings(sampling, seed, max_tokens, penalty)
        if sampling.temperature:
            draw = _SeededDraw(sampling, seed, prompts)
            arguments["logits_processor"] = transformers.LogitsProcessorList([draw])
        # transformers fills whatever a call leaves unset from the checkpoint's own settings.
        checkpoint, self.model.generation_config = self.model.generation_config, self._neutral
        try:
            output = call(**{**arguments, "do_sample": False})
        finally:
            self.model.generation_config = checkpoint
        start = 1 if self.model.config.is_encoder_decoder else input_ids.shape[1]
        replies = getattr(output, "sequences", output)[:, start:].tolist()
        for text, ids, reply in zip(self.batch_texts, prompts, replies, strict=True):
            cut_off = len(reply) >= max_tokens and set(reply).isdisjoint(self.end_ids)
            seen = Generation(array("i", ids), array("i", reply), cut_off, settings)
            self.generations[text, settings["temperature"]] = seen
        return output


def take_sampling(arguments: dict[str, Any]) -> Sampling:
    """Remove from a call's arguments those that say how to choose a token."""
    given = {field.name: arguments.pop(field.name, None) for field in fields(Sampling)}
    given["temperature"] = float(given["temperature"] or 0)
    return Sampling(**{name: value for name, value in given.items() if value is not None})


def generation_defaults() -> dict[str, Any]:
    """What transformers uses for each setting that neither a call nor a checkpoint has."""
    return dict(transformers.GenerationConfig._get_default_generation_params())


def recorded_settings(
    sampling: Sampling, seed: int, max_tokens: int, repetition_penalty: float = 1.0
) -> dict[str, Any]:
    settings = asdict(sampling) | {
        "repetition_penalty": repetition_penalty,
        "max_tokens": max_tokens,
    }
    return settings | {"seed": seed} if sampling.temperature else settings


class _SeededDraw(transformers.LogitsProcessor):
    """Leaves only the drawn token, so that transformers' greedy choice takes it."""

    def __init__(self, sampling: Sampling, seed: int, prompts: Sequence[list[int]]) -> None:
        self._sampling = sampling
        self._noise = [GumbelNoise(sampling.request_seed(seed, ids)) for ids in prompts]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        drawn = self._sampling.choose(scores, self._noise)
        return torch.full_like(scores, -torch.inf).scatter_(1, drawn[:, None], 0.0)


class Proxy:
    """Stands in for a tokenizer or model that a harness calls from code that we can't override."""

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)


class VerbatimTokenizer(Proxy):
    """Adds no special token to a prompt, and leaves in a reply only what marks reasoning."""

    def __init__(self, wrapped: Any, decoding: DeclaredDecoding) -> None:
        super().__init__(wrapped)
        self._decoding = decoding

    def __call__(self, text: str | list[str], **arguments: Any) -> Any:
        self._decoding.batch_texts = [text] if isinstance(text, str) else text
        return self._wrapped(text, **{**arguments, "add_special_tokens": False})

    def batch_decode(self, sequences: Any, **arguments: Any) -> Any:
        if self._decoding.keeps_marks:
            return [self._decoding.marked_text(self._wrapped, ids) for ids in sequences]
        return self._wrapped.batch_decode(sequences, **{**arguments, "skip_special_tokens": True})


class DeclaredModel(Proxy):
    """A model whose `generate` uses the declared decoding."""

    def __init__(self, wrapped: Any, decoding: DeclaredDecoding, seed: int = 0) -> None:
        super().__init__(wrapped)
        self._decoding, self.seed = decoding, seed
        self.filters: dict[str, Any] = {}
        """Top-p and top-k, for a harness that can't pass them."""

    def generate(self, *, input_ids: Any, **arguments: Any) -> Any:
        return self._decoding.generate(
            lambda **declared: self._wrapped.generate(input_ids=input_ids, **declared),
            input_ids,
            seed=self.seed,
            max_tokens=arguments["max_new_tokens"],
            **(arguments | self.filters),
        )
