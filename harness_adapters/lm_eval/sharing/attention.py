"""Runs a model's forward pass with the attention that the caller gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from harness_adapters.lm_eval.sharing.tree import CannotShare

_NAME = "safetyrepro"
_HARMLESS_TENSORS = {"position_ids", "cache_position"}
# Not cuDNN's, which makes a plan for each shape: nearly every block has a new one.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True, eq=False)
class MaskRule:
    """A layer's own rule for which positions a position attends to, such as a sliding window."""

    rule: Callable[..., torch.Tensor]

    def bias(
        self, queries: torch.Tensor, keys: torch.Tensor, seen: Any, like: torch.Tensor
    ) -> torch.Tensor:
        """What to add to the scores, given both sides' positions and which keys are prefixes."""
        first = torch.zeros((), dtype=torch.long)
        allowed = self.rule(first, first, queries[:, None], keys) & torch.as_tensor(seen)
        return torch.where(allowed, 0.0, -torch.inf).to(like)


@dataclass(frozen=True)
class LayerCall:
    """One layer's call for attention. Its tensors are batch × heads × new tokens × width."""

    layer: int
    query: torch.Tensor
    key: torch.Tensor
    value: torch.Tensor
    mask: MaskRule
    scaling: float
    softcap: float | None

    def weights(self, products: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        """Attention weights, from the products of scaled queries and keys, which it overwrites.

        They must be in fp32: some models' products are so large that half precision loses the gaps.
        """
        if self.softcap:
            products.div_(self.softcap).tanh_().mul_(self.softcap)
        return products.add_(bias).softmax(-1).to(self.value.dtype)


Attend = Callable[[LayerCall], torch.Tensor]
"""Returns batch × tokens × heads × width."""

_current: ContextVar[tuple[Attend, Iterator[int]]] = ContextVar("safetyrepro_attention")


@contextmanager
def lent_attention(model: Any) -> Iterator[None]:
    """Replace a model's attention, so that `forward` works, until the block ends."""
    original = model.config._attn_implementation
    model.set_attn_implementation(_NAME)
    # It is quicker, but bitsandbytes could not change later what it had made in that mode.
    inference = torch.inference_mode(not getattr(model, "is_quantized", False))
    try:
        with inference, torch.no_grad(), sdpa_kernel(_KERNELS):
            yield
    finally:
        model.set_attn_implementation(original)


def forward(
    model: Any, tokens: Any, positions: Any, wanted: Sequence[int], attend: Attend
) -> torch.Tensor:
    """The logits at the `wanted` places of each row, one after another, in fp32."""
    ids = torch.as_tensor(tokens, dtype=torch.long, device=model.device)
    previous = _current.set((attend, count()))
    try:
        logits = model(
            input_ids=ids,
            position_ids=torch.as_tensor(positions, dtype=torch.long, device=model.device),
            # With no mask, transformers takes a jump in the positions for a new sequence.
            attention_mask=torch.ones_like(ids),
            use_cache=False,
            logits_to_keep=torch.tensor(wanted, dtype=torch.long, device=model.device),
        ).logits
    finally:
        _current.reset(previous)
    if logits.shape[1] != len(wanted):
        raise CannotShare("it can't give logits for chosen positions")
    # Even at a weight of zero, one prompt's NaN would spread to the others in its batch.
    if len(wanted) and logits.amax().isnan():
        raise CannotShare("it gives NaN for some prompts")
    return logits.flatten(0, 1).float()


def _mask(*, mask_function: Any, use_vmap: bool = False, **_: Any) -> MaskRule:
    if use_vmap:
        raise CannotShare("its attention mask depends on more than position")
    return MaskRule(mask_function)


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    softcap: float | None = None,
    **rest: Any,
) -> tuple[torch.Tensor, None]:
    if not isinstance(attention_mask, MaskRule):
        raise CannotShare("it makes its own attention mask")
    for name in rest.keys() - _HARMLESS_TENSORS:
        if torch.is_tensor(rest[name]):
            raise CannotShare(f"its attention takes a further input, {name}")
    attend, layers = _current.get()
    scaling = query.shape[-1] ** -0.5 if scaling is None else scaling
    call = LayerCall(next(layers), query, key, value, attention_mask, scaling, softcap)
    return attend(call), None


transformers.AttentionInterface.register(_NAME, _attention)
transformers.AttentionMaskInterface.register(_NAME, _mask)
