"""Room for keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch


@dataclass(frozen=True)
class CacheShape:
    """What one token leaves behind: for each layer, a key and then a value of heads × width."""

    sizes: Sequence[tuple[int, int]]
    dtype: torch.dtype
    device: torch.device

    @property
    def bytes_per_token(self) -> int:
        return sum(heads * width for heads, width in self.sizes) * int(self.dtype.itemsize)


class Cache:
    """Each tensor is rows × heads × tokens × width."""

    def __init__(self, shape: CacheShape, rows: int, tokens: int) -> None:
        self._tensors = [_zeros(shape, rows, heads, tokens, width) for heads, width in shape.sizes]
        self._device = shape.device

    def layer(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self._tensors[2 * index], self._tensors[2 * index + 1]

    def gather(self, source: "Cache", columns: Sequence[int], row: int = 0, start: int = 0) -> None:
        """Copy tokens of the source's first row, which may be this one."""
        if not len(columns):
            return
        index = torch.as_tensor(columns, device=self._device)
        for own, other in zip(self._tensors, source._tensors, strict=True):
            own[row, :, start : start + len(columns)] = other[0].index_select(1, index)

    def copy_row(self, source: int, target: int, tokens: int) -> None:
        for tensor in self._tensors:
            tensor[target, :, :tokens] = tensor[source, :, :tokens]


def _zeros(shape: CacheShape, *size: int) -> torch.Tensor:
    """Not `empty`: a masked value is still multiplied, by zero."""
    if shape.device.type != "cpu" or not all(size):
        return torch.zeros(size, dtype=shape.dtype, device=shape.device)
    # Unlike torch's zeros, NumPy's take up memory only where they are written to.
    unwritten = np.zeros(size, f"i{shape.dtype.itemsize}")
    return torch.from_numpy(unwritten).view(shape.dtype)
