"""Makes a harness's call to `generate` use the declared decoding and nothing else."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import torch
import transformers

from harness_adapters.shared.chat_format import marks_are_special
from harness_adapters.shared.sampling import Noise, Sampling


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
    """Removes from a call's arguments those that say how to choose a token."""
    given = {each.name: arguments.pop(each.name, None) for each in fields(Sampling)}
    given["temperature"] = float(given["temperature"] or 0)
    return Sampling(**{name: value for name, value in given.items() if value is not None})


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
        self._noise = [Noise(sampling.request_seed(seed, ids)) for ids in prompts]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        drawn = self._sampling.choose(scores, self._noise)
        return torch.full_like(scores, -torch.inf).scatter_(1, drawn[:, None], 0.0)
