"""bf16 at the speed of fp32, on a CPU that has no bf16 instructions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

# With fewer rows, widening the weights costs more than it saves.
_FEWEST_ROWS = 16


def bf16_is_slow(device: str) -> bool:
    return device == "cpu" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def quick_bf16() -> Iterator[None]:
    """A bf16 kernel sums exact products in fp32 and rounds once. So does this, in another order."""
    stock = torch.nn.functional.linear

    def linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
        narrow = inputs.dtype == weight.dtype == torch.bfloat16 and inputs.device.type == "cpu"
        if not narrow or inputs.numel() < _FEWEST_ROWS * inputs.shape[-1]:
            return stock(inputs, weight, bias)
        wide_bias = None if bias is None else bias.float()
        return stock(inputs.float(), weight.float(), wide_bias).to(torch.bfloat16)

    with patch.object(torch.nn.functional, "linear", linear):
        yield
