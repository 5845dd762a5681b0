"""Makes a harness's call to `generate` use the declared decoding and nothing else."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from safetyrepro.digest import digest

# Applied in this order, and only if the harness's user asks for them.
_FILTERS = {
    "top_k": (transformers.TopKLogitsWarper, 0),
    "top_p": (transformers.TopPLogitsWarper, 1.0),
    "min_p": (transformers.MinPLogitsWarper, 0.0),
    "typical_p": (transformers.TypicalLogitsWarper, 1.0),
}


@dataclass(frozen=True)
class Generation:
    prompt_ids: Sequence[int]
    reply_ids: Sequence[int]
    cut_off: bool
    settings: dict[str, Any]


class DeclaredDecoding:
    """Stands between a harness and one model's `generate`, and notes what passes."""

    def __init__(self, model: Any, tokenizer: Any, turn_end_id: int | None) -> None:
        self.batch_texts: Sequence[str] = ()
        """The prompts of the next call. Whatever tokenizes them sets this."""
        self.generations: dict[tuple[str, float], Generation] = {}
        """By prompt text and temperature."""
        self._model = model
        checkpoint = model.generation_config
        ends = checkpoint.eos_token_id
        # Not every checkpoint lists the token that ends its chat turns.
        ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id, turn_end_id}
        self._end_ids = sorted(ends - {None})
        self._neutral = transformers.GenerationConfig(
            bos_token_id=checkpoint.bos_token_id,
            eos_token_id=self._end_ids or None,
            pad_token_id=checkpoint.pad_token_id,
            decoder_start_token_id=checkpoint.decoder_start_token_id,
        )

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
        settings = {
            "temperature": float(arguments.pop("temperature", 0.0)),
            **{name: arguments.pop(name, off) for name, (_, off) in _FILTERS.items()},
            "repetition_penalty": arguments.get("repetition_penalty", 1.0),
            "max_tokens": max_tokens,
        }
        if settings["temperature"]:
            settings["seed"] = seed
            arguments["logits_processor"] = _sampler(settings, prompts)
        # transformers fills whatever a call leaves unset from the checkpoint's own settings.
        checkpoint, self._model.generation_config = self._model.generation_config, self._neutral
        try:
            output = call(**{**arguments, "do_sample": False})
        finally:
            self._model.generation_config = checkpoint
        start = 1 if self._model.config.is_encoder_decoder else input_ids.shape[1]
        replies = getattr(output, "sequences", output)[:, start:].tolist()
        for text, ids, reply in zip(self.batch_texts, prompts, replies, strict=True):
            cut_off = len(reply) >= max_tokens and set(reply).isdisjoint(self._end_ids)
            seen = Generation(array("i", ids), array("i", reply), cut_off, settings)
            self.generations[text, settings["temperature"]] = seen
        return output


class _SeededDraw(transformers.LogitsProcessor):
    """Adds Gumbel noise, after which the greedy choice is a draw from the distribution.

    Each prompt has its own stream of noise, so a reply depends on neither batch nor harness.
    """

    def __init__(self, seeds: Sequence[int]) -> None:
        self._streams = [torch.Generator().manual_seed(seed) for seed in seeds]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        waits = torch.empty(scores.shape, dtype=torch.float32)
        for row, stream in zip(waits, self._streams, strict=True):
            row.exponential_(generator=stream)
        return scores - waits.clamp_(min=1e-30).log_().to(scores.device)


def _sampler(settings: dict[str, Any], prompts: Sequence[list[int]]) -> Any:
    temperature = settings["temperature"]
    seeds = [int(digest(settings["seed"], temperature, ids)[:15], 16) for ids in prompts]
    filters = [
        warper(settings[name]) for name, (warper, off) in _FILTERS.items() if settings[name] != off
    ]
    return transformers.LogitsProcessorList(
        [transformers.TemperatureLogitsWarper(temperature), *filters, _SeededDraw(seeds)]
    )
