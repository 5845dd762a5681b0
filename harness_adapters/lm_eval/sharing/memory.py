"""Room for keys and values, and how much goes through the model at once within a budget.

The default budget on a CPU is 1.5 GiB or half the weights' size, whichever is more, but at most
half of the free memory. On a GPU it is 70% of what is free. The longest request always fits.
Linux may kill a process where an allocation should fail, and then only a lower budget helps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from harness_adapters.lm_eval.sharing.tree import PrefixTree
from safetyrepro.runner.checkpoints import free_memory


@dataclass(frozen=True)
class CacheShape:
    """What one token leaves behind: for each layer, a key and then a value of heads × width."""

    sizes: Sequence[tuple[int, int]]
    dtype: torch.dtype
    device: torch.device

    @property
    def bytes_per_token(self) -> int:
        return sum(heads * width for heads, width in self.sizes) * int(self.dtype.itemsize)


class KVCache:
    """Every layer's keys and values, each as rows × heads × tokens × width."""

    def __init__(self, shape: CacheShape, rows: int, tokens: int) -> None:
        self._tensors = [_zeros(shape, rows, heads, tokens, width) for heads, width in shape.sizes]
        self._device = shape.device

    def layer(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self._tensors[2 * index], self._tensors[2 * index + 1]

    def gather(
        self, source: "KVCache", columns: Sequence[int], row: int = 0, start: int = 0
    ) -> None:
        """Copy tokens of the source's first row, which may be this one."""
        if not len(columns):
            return
        index = torch.as_tensor(columns, device=self._device)
        for tensor, other in zip(self._tensors, source._tensors, strict=True):
            tensor[row, :, start : start + len(columns)] = other[0].index_select(1, index)

    def copy_row(self, source: int, target: int, tokens: int) -> None:
        for tensor in self._tensors:
            tensor[target, :, :tokens] = tensor[source, :, :tokens]


def _zeros(shape: CacheShape, *size: int) -> torch.Tensor:
    # Not `empty`: a masked value is still multiplied, by zero.
    if shape.device.type != "cpu" or not all(size):
        return torch.zeros(size, dtype=shape.dtype, device=shape.device)
    # Unlike torch's zeros, NumPy's take up memory only where they are written to.
    unwritten = np.zeros(size, f"i{shape.dtype.itemsize}")
    return torch.from_numpy(unwritten).view(shape.dtype)


class _Ceiling(NamedTuple):
    """The sizes past which a larger batch is no faster."""

    chunk: int
    block: int
    rows: int


_CPU_CEILING = _Ceiling(chunk=480, block=96, rows=64)
_GPU_CEILING = _Ceiling(chunk=4096, block=1024, rows=256)
_SMALLEST_CHUNK = 16
_USUAL_ON_CPU = 1536 * 2**20
# The logits, and the copies that a softmax or a draw makes of them, in fp32.
_BYTES_PER_LOGIT = 16
# A layer's intermediate values, as a multiple of the hidden size.
_ACTIVATIONS = 24


@dataclass(frozen=True)
class BatchLimits:
    """How much goes through the model at once."""

    chunk: int
    """Prompt tokens in a forward pass."""
    block: int
    """How many of those attend at once."""
    logits: int
    """How many of those may need logits."""
    rows: int
    """Replies under way."""
    row_tokens: int
    """Room for what each reply keeps for itself."""
    common_tokens: int
    """Room for the prefixes that replies keep in common."""

    def halved(self) -> "BatchLimits":
        return replace(
            self,
            chunk=max(self.chunk // 2, _SMALLEST_CHUNK),
            logits=max(self.logits // 2, 1),
            rows=(self.rows + 1) // 2,
        )


def limits_for(
    model: Any, shape: CacheShape, tree: PrefixTree, memory: int, most_rows: int | None
) -> BatchLimits:
    """The largest limits that fit in `memory`, but never less than the longest request needs."""
    ceiling = _CPU_CEILING if shape.device.type == "cpu" else _GPU_CEILING
    config = model.config.get_text_config()
    per_token, per_logits = shape.bytes_per_token, config.vocab_size * _BYTES_PER_LOGIT
    longest = int(tree.positions.max()) + 1
    per_read = per_token + 4 * (_ACTIVATIONS * config.hidden_size + longest)
    chunk = max(min(memory // 5 // per_read, ceiling.chunk, len(tree)), _SMALLEST_CHUNK)
    logits = max(min(memory // 16 // per_logits, chunk), 1)
    common = tree.common_lengths()
    replies = [(node, reply) for node, there in tree.written_at.items() for reply in there]
    per_row = max(
        (len(reply.prompt) - common[node] + reply.max_tokens for node, reply in replies), default=0
    )
    # Twice the longest, so that the next prefix can come in while replies to the last one end.
    common_tokens = min(2 * max(common.values(), default=0), int(tree.common.sum()))
    left = memory - (longest + common_tokens) * per_token - chunk * per_read - logits * per_logits
    affordable = max(left // (per_row * per_token + per_logits), 1)
    rows = min(affordable, most_rows or ceiling.rows, len(replies))
    return BatchLimits(chunk, ceiling.block, logits, rows, per_row, common_tokens)


def default_memory(model: Any) -> int:
    """The budget when the user gives none, in bytes beside the weights."""
    if model.device.type == "cuda":
        torch.cuda.empty_cache()
        return int(0.7 * torch.cuda.mem_get_info(model.device)[0])
    # A process that takes too much of the main memory is killed without warning.
    usual = max(_USUAL_ON_CPU, model.get_memory_footprint() // 2)
    return int(min(usual, free_memory() // 2))
