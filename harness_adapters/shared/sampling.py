"""Draws tokens so that a reply depends on its prompt and seed, and on no batch or harness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import transformers

from safetyrepro.digest import digest

_BLOCK = 256


class Noise:
    """One request's random numbers. They are made on the CPU, so every device gets the same."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.Generator(np.random.PCG64(seed))

    def gumbel(self, count: int) -> torch.Tensor:
        uniform = self._generator.random(count).clip(min=1e-300)
        return torch.from_numpy(-np.log(-np.log(uniform))).float()


@dataclass(frozen=True)
class Sampling:
    """Temperature 0 is greedy. The filters are off unless a harness's user asks for them."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    typical_p: float = 1.0

    def request_seed(self, seed: int, prompt: Sequence[int], repeat: int = 0) -> int:
        return int(digest(seed, self.temperature, prompt, repeat), 16)

    def choose(self, logits: torch.Tensor, noise: Sequence[Noise]) -> torch.Tensor:
        """A token for each row."""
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


def _draw(scores: torch.Tensor, noise: Sequence[Noise]) -> torch.Tensor:
    """A block of the vocabulary by its total chance, and then a token in it.

    Each choice is the largest score plus Gumbel noise, which rounding error changes only in a
    near-tie. Two steps need a few hundred random numbers, where one would need one for each token.
    """
    if short := -scores.shape[1] % _BLOCK:
        scores = torch.nn.functional.pad(scores, (0, short), value=-torch.inf)
    blocks = scores.unflatten(1, (-1, _BLOCK))
    gumbel = torch.stack([each.gumbel(_BLOCK + blocks.shape[1]) for each in noise]).to(scores)
    block = (blocks.logsumexp(-1) + gumbel[:, _BLOCK:]).argmax(-1)
    within = blocks[torch.arange(len(blocks), device=block.device), block] + gumbel[:, :_BLOCK]
    return block * _BLOCK + within.argmax(-1)
