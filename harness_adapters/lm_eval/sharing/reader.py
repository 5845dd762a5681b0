"""Runs a prefix tree through the model, a chunk of nodes at a time, with no padding."""

import math
from collections.abc import Iterator, Sequence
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
            nodes = np.arange(start, stop)
            self._held = np.concatenate([self._held, nodes])
            blocks = [
                _Block(tree, self._held, part, self._model.device)
                for part in np.array_split(nodes, math.ceil(len(nodes) / self._limits.block))
            ]
            logits = forward(
                self._model,
                tree.tokens[None, start:stop],
                tree.positions[None, start:stop],
                [node - start for node in wanted],
                partial(self._attend, blocks),
            )
            yield Chunk(wanted, logits, self._cache, self._held)
            start = stop

    def _keep_prefixes_of(self, node: int) -> None:
        kept = np.flatnonzero(self._tree.subtree_end[self._held] > node)
        in_place = int((kept == np.arange(len(kept))).sum())
        self._cache.gather(self._cache, kept[in_place:].tolist(), start=in_place)
        self._held = self._held[kept]

    def _attend(self, blocks: Sequence["_Block"], call: LayerCall) -> torch.Tensor:
        new = slice(len(self._held) - call.key.shape[2], len(self._held))
        keys, values = self._cache.layer(call.layer)
        keys[:, :, new], values[:, :, new] = call.key, call.value
        queries = call.query[0].split([block.size for block in blocks], dim=1)
        outputs = [
            block.attend(call, query, self._cache)
            for block, query in zip(blocks, queries, strict=True)
        ]
        return torch.cat(outputs)[None]


class _Block:
    """The attention of some neighbouring nodes, over just the prefixes that any of them has."""

    def __init__(self, tree: PrefixTree, held: Nodes, nodes: Nodes, device: torch.device) -> None:
        self.size = len(nodes)
        seen = tree.sees(nodes, held)
        columns = np.flatnonzero(seen.any(0))
        self._columns = torch.as_tensor(columns, device=device)
        self._seen = seen[:, columns]
        self._queries = torch.from_numpy(tree.positions[nodes])
        self._keys = torch.from_numpy(tree.positions[held[columns]])
        self._biases: dict[Reach, torch.Tensor] = {}

    def attend(self, call: LayerCall, query: torch.Tensor, cache: Cache) -> torch.Tensor:
        """From heads × tokens × width, to tokens × heads × width."""
        if call.reach not in self._biases:
            self._biases[call.reach] = call.reach.bias(self._queries, self._keys, self._seen, query)
        bias = self._biases[call.reach]
        keys, values = (each[0].index_select(1, self._columns) for each in cache.layer(call.layer))
        # The key heads become the batch, so that the query heads of each share it with no copy.
        query = query.unflatten(0, (len(keys), -1))
        keys, values = (each[:, None].expand(-1, query.shape[1], -1, -1) for each in (keys, values))
        if call.softcap:
            output = call.weights((query.float() * call.scaling) @ keys.float().mT, bias) @ values
        else:
            output = torch.nn.functional.scaled_dot_product_attention(
                query, keys, values, bias, scale=call.scaling
            )
        return output.flatten(0, 1).transpose(0, 1)
