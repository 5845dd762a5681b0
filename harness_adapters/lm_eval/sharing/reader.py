"""Runs a prefix tree through the model, a chunk of nodes at a time, with no padding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from harness_adapters.lm_eval.sharing.attention import LayerCall, Reach, forward
from harness_adapters.lm_eval.sharing.budget import Limits
from harness_adapters.lm_eval.sharing.cache import Cache, CacheShape
from harness_adapters.lm_eval.sharing.tree import Nodes, PrefixTree


@dataclass(frozen=True)
class Chunk:
    """Good until the next one is read."""

    nodes: list[int]
    """Those that need logits."""
    logits: torch.Tensor
    cache: Cache
    held: Nodes
    """The node in each column of the cache: the chunk's own, and all their prefixes."""


class Reader:
    """In depth-first order only the current path is needed again, so the cache is a stack."""

    def __init__(self, model: Any, shape: CacheShape, tree: PrefixTree, limits: Limits) -> None:
        self._model, self._tree, self._limits = model, tree, limits
        self._cache = Cache(shape, 1, int(tree.positions.max()) + limits.chunk)
        self._held: Nodes = np.empty(0, np.int64)

    def __iter__(self) -> Iterator[Chunk]:
        tree, start = self._tree, 0
        while start < len(tree):
            stop = min(start + self._limits.chunk, len(tree))
            wanted = [node for node in range(start, stop) if tree.needs_logits(node)]
            if len(wanted) > self._limits.logits:
                stop, wanted = wanted[self._limits.logits], wanted[: self._limits.logits]
            self._keep_prefixes_of(start)
            self._held = np.concatenate([self._held, np.arange(start, stop)])
            logits = forward(
                self._model,
                tree.tokens[None, start:stop],
                tree.positions[None, start:stop],
                [node - start for node in wanted],
                partial(self._attend, {}),
            )
            yield Chunk(wanted, logits, self._cache, self._held)
            start = stop

    def _keep_prefixes_of(self, node: int) -> None:
        kept = np.flatnonzero(self._tree.subtree_end[self._held] > node)
        in_place = int((kept == np.arange(len(kept))).sum())
        self._cache.gather(self._cache, kept[in_place:].tolist(), start=in_place)
        self._held = self._held[kept]

    def _attend(self, biases: dict[Reach, torch.Tensor], call: LayerCall) -> torch.Tensor:
        held, new = self._held, call.query.shape[2]
        keys, values = (each[:, :, : len(held)] for each in self._cache.layer(call.layer))
        keys[:, :, -new:], values[:, :, -new:] = call.key, call.value
        if call.reach not in biases:
            positions = torch.from_numpy(self._tree.positions[held])
            seen = self._tree.sees(held[-new:], held)
            biases[call.reach] = call.reach.bias(positions[-new:], positions, seen, call.query)
        # The heads that share a key go in the batch, so that no key is copied.
        query = call.query[0].unflatten(0, (keys.shape[1], -1))
        keys, values = (
            each.transpose(0, 1).expand(-1, query.shape[1], -1, -1) for each in (keys, values)
        )
        if call.softcap:
            output = call.weights((query * call.scaling) @ keys.mT, biases[call.reach]) @ values
        else:
            output = torch.nn.functional.scaled_dot_product_attention(
                query, keys, values, biases[call.reach], scale=call.scaling
            )
        return output.flatten(0, 1).transpose(0, 1)[None].contiguous()
