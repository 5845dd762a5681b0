"""Multiplies a CPU model's fp32 weights from a packed copy in fp16, where that loses nothing.

A step of decoding mostly waits for the weights to come from memory. Nearly every checkpoint was
saved in half precision, so half of those bytes say nothing. The arithmetic stays in fp32.
The copy, FBGEMM's on x86, adds half of the weights' size, and must leave 2 GiB free.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch

from safetyrepro.runner.checkpoints import free_memory

_PACKED: WeakKeyDictionary[Any, tuple[object, Any]] = WeakKeyDictionary()
"""By layer, a mark of its weights as they were, and their packed copy if they have one."""
_FP32_ROUNDING = 2**-24
_LEFT_FREE = 2 * 2**30


@contextmanager
def packed_weights(model: Any) -> Iterator[None]:
    """Have a model's linear layers use their packed copies, until the block ends."""
    has_fbgemm = torch.backends.quantized.engine in ("x86", "fbgemm")
    is_usable = has_fbgemm and hasattr(torch.ops.quantized, "linear_dynamic_fp16")
    with ExitStack() as stack:
        for layer in model.modules() if is_usable else ():
            if _is_plain(layer) and (packed := _packed(layer)) is not None:
                layer.forward = partial(_forward, packed, layer.out_features)
                stack.callback(delattr, layer, "forward")
        yield


def _is_plain(layer: Any) -> bool:
    if type(layer) is not torch.nn.Linear or "forward" in vars(layer):
        return False
    weight = layer.weight
    return type(weight) is torch.nn.Parameter and weight.is_cpu and weight.dtype == torch.float32


def _packed(layer: Any) -> Any:
    mark = [(part.data_ptr(), part._version) for part in layer.parameters()]
    if layer not in _PACKED or _PACKED[layer][0] != mark:
        weight, packed = layer.weight.detach(), None
        if free_memory() > _LEFT_FREE + weight.nbytes and _fits_in_fp16(weight):
            packed = torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), layer.bias)
        _PACKED[layer] = mark, packed
    return _PACKED[layer][1]


def _fits_in_fp16(weight: torch.Tensor) -> bool:
    """Whether fp16 moves them less than fp32 rounds. A few of bf16's are too near zero for it."""
    lost = torch.stack([(rows - rows.half()).norm() for rows in weight.split(1024)]).norm()
    return bool(lost <= _FP32_ROUNDING * weight.norm())


def _forward(packed: Any, outputs: int, inputs: torch.Tensor) -> torch.Tensor:
    if not inputs.numel():
        return inputs.new_empty(*inputs.shape[:-1], outputs)
    return torch.ops.quantized.linear_dynamic_fp16.default(inputs, packed)
