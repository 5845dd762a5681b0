"""The two kinds of forward pass: prefill over the prefix tree, and decoding of the replies."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from harness_adapters.lm_eval.sharing.attention import LayerCall, MaskRule, forward
from harness_adapters.lm_eval.sharing.memory import BatchLimits, CacheShape, KVCache
from harness_adapters.lm_eval.sharing.tree import (
    Deliver,
    Nodes,
    PrefixTree,
    WritingRequest,
    WritingResult,
)
from harness_adapters.shared.decoding import GumbelNoise


@dataclass(frozen=True)
class Chunk:
    """The result of one prefill pass. It is good until the next."""

    nodes: list[int]
    """Those that need logits."""
    logits: torch.Tensor
    cache: KVCache
    held: Nodes
    """The node in each column of the cache: the chunk's own, and all their prefixes."""


class Prefill:
    """Runs a prefix tree through the model, a chunk of nodes at a time, with no padding.

    In depth-first order only the current path is needed again, so the cache is a stack.
    """

    def __init__(
        self, model: Any, shape: CacheShape, tree: PrefixTree, limits: BatchLimits
    ) -> None:
        self._model, self._tree, self._limits = model, tree, limits
        self._cache = KVCache(shape, 1, int(tree.positions.max()) + limits.chunk)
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
                _PrefillAttention(tree, self._held, part, self._model.device)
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

    def _attend(self, blocks: Sequence["_PrefillAttention"], call: LayerCall) -> torch.Tensor:
        new = slice(len(self._held) - call.key.shape[2], len(self._held))
        keys, values = self._cache.layer(call.layer)
        keys[:, :, new], values[:, :, new] = call.key, call.value
        queries = call.query[0].split([block.size for block in blocks], dim=1)
        outputs = [
            block.attend(call, query, self._cache)
            for block, query in zip(blocks, queries, strict=True)
        ]
        return torch.cat(outputs)[None]


class _PrefillAttention:
    """The attention of some neighbouring nodes, over just the prefixes that any of them has."""

    def __init__(self, tree: PrefixTree, held: Nodes, nodes: Nodes, device: torch.device) -> None:
        self.size = len(nodes)
        seen = tree.sees(nodes, held)
        columns = np.flatnonzero(seen.any(0))
        self._columns = torch.as_tensor(columns, device=device)
        self._seen = seen[:, columns]
        self._queries = torch.from_numpy(tree.positions[nodes])
        self._keys = torch.from_numpy(tree.positions[held[columns]])
        self._biases: dict[MaskRule, torch.Tensor] = {}

    def attend(self, call: LayerCall, query: torch.Tensor, cache: KVCache) -> torch.Tensor:
        """Attend, from heads × tokens × width, to tokens × heads × width."""
        if call.mask not in self._biases:
            self._biases[call.mask] = call.mask.bias(self._queries, self._keys, self._seen, query)
        bias = self._biases[call.mask]
        keys, values = (part[0].index_select(1, self._columns) for part in cache.layer(call.layer))
        # The key heads become the batch, so that the query heads of each share it with no copy.
        query = query.unflatten(0, (len(keys), -1))
        keys, values = (part[:, None].expand(-1, query.shape[1], -1, -1) for part in (keys, values))
        if call.softcap:
            output = call.weights((query.float() * call.scaling) @ keys.float().mT, bias) @ values
        else:
            output = torch.nn.functional.scaled_dot_product_attention(
                query, keys, values, bias, scale=call.scaling
            )
        return output.flatten(0, 1).transpose(0, 1)


@dataclass(frozen=True)
class _Row:
    """The requests with one prompt that have written the same so far."""

    requests: Sequence[WritingRequest]
    node: int
    common: int
    """How many of the prompt's tokens are in the common cache."""
    private: int
    """How many tokens are in the row's private cache."""
    written: tuple[int, ...] = ()


class DecodeBatch:
    """Generates replies in a batch that finished ones leave and waiting ones join.

    Common prefixes are kept once for all rows. Each row keeps the rest in a private cache.
    """

    def __init__(
        self, model: Any, shape: CacheShape, tree: PrefixTree, limits: BatchLimits, deliver: Deliver
    ) -> None:
        self._model, self._tree, self._limits, self._deliver = model, tree, limits, deliver
        self._private = KVCache(shape, limits.rows, limits.row_tokens)
        self._common = KVCache(shape, 1, limits.common_tokens)
        self._common_nodes: Nodes = np.empty(0, np.int64)
        self._rows: dict[int, _Row] = {}
        """By their place in the private cache."""
        self._noise: dict[WritingRequest, GumbelNoise] = {}
        """Of every request under way. Each has a place kept for it, since a row may split."""

    def start(self, chunk: Chunk, index: int) -> None:
        """Begin the replies to one of the chunk's nodes, going on with others to make room."""
        node = chunk.nodes[index]
        columns = np.flatnonzero(self._tree.sees(np.array([node]), chunk.held)[0])
        common = int(self._tree.common[chunk.held[columns]].sum())
        waiting = self._tree.written_at[node]
        for first in range(0, len(waiting), self._limits.rows):
            requests = waiting[first : first + self._limits.rows]
            while len(self._noise) + len(requests) > self._limits.rows:
                self._step()
            while not self._hold_in_common(chunk, columns[:common]):
                self._step()
            self._noise |= {request: GumbelNoise(request.seed) for request in requests}
            place = self._free_place()
            self._private.gather(chunk.cache, columns[common:].tolist(), row=place)
            self._rows[place] = _Row(requests, node, common, len(columns) - common)
            self._extend([place], chunk.logits[index : index + 1])

    def finish(self) -> None:
        while self._rows:
            self._step()

    def _hold_in_common(self, chunk: Chunk, columns: Nodes) -> bool:
        """Put these columns of the chunk in the common cache, if there is room."""
        held, needed = self._common_nodes, chunk.held[columns]
        missing = columns[~np.isin(needed, held)]
        if not len(missing):
            return True
        users = np.array([needed[-1], *(row.node for row in self._rows.values())])
        kept = np.flatnonzero(self._tree.sees(users, held).any(0))
        if len(kept) + len(missing) > self._limits.common_tokens:
            return False
        if len(kept) < len(held):
            self._common.gather(self._common, kept.tolist())
        self._common.gather(chunk.cache, missing.tolist(), start=len(kept))
        self._common_nodes = np.concatenate([held[kept], chunk.held[missing]])
        return True

    def _free_place(self) -> int:
        return next(place for place in range(self._limits.rows) if place not in self._rows)

    def _close_gaps(self) -> None:
        while (last := max(self._rows)) >= len(self._rows):
            row = self._rows.pop(last)
            place = self._free_place()
            self._private.copy_row(last, place, row.private)
            self._rows[place] = row

    def _step(self) -> None:
        self._close_gaps()
        places = range(len(self._rows))
        rows = [self._rows[place] for place in places]
        logits = forward(
            self._model,
            [[row.written[-1]] for row in rows],
            [[row.common + row.private] for row in rows],
            [0],
            partial(
                _DecodeAttention(rows, self._tree, self._common_nodes).attend,
                self._common,
                self._private,
            ),
        )
        self._rows = {
            place: replace(row, private=row.private + 1) for place, row in enumerate(rows)
        }
        self._extend(places, logits)

    def _extend(self, places: Sequence[int], logits: torch.Tensor) -> None:
        """Give each request its next token. A row ends, goes on, or splits."""
        chosen = self._choose([self._rows[place] for place in places], logits)
        for place in places:
            row, going_on = self._rows.pop(place), defaultdict(list)
            for request in row.requests:
                written = (*row.written, chosen[request])
                ended = request.ends(written)
                if ended or len(written) == request.max_tokens:
                    del self._noise[request]
                    self._deliver(request, WritingResult(written, cut_off=not ended))
                else:
                    going_on[written].append(request)
            for written, requests in going_on.items():
                target = self._free_place() if place in self._rows else place
                if target != place:
                    self._private.copy_row(place, target, row.private)
                self._rows[target] = replace(row, requests=requests, written=written)

    def _choose(self, rows: Sequence[_Row], logits: torch.Tensor) -> dict[WritingRequest, int]:
        alike = defaultdict(list)
        for index, row in enumerate(rows):
            for request in row.requests:
                alike[request.sampling].append((index, request))
        chosen: dict[WritingRequest, int] = {}
        for sampling, members in alike.items():
            indices, requests = zip(*members, strict=True)
            noise = [self._noise[request] for request in requests]
            tokens = sampling.choose(logits[list(indices)], noise)
            chosen |= zip(requests, tokens.tolist(), strict=True)
        return chosen


class _DecodeAttention:
    """The attention of one new token in each row."""

    def __init__(self, rows: Sequence[_Row], tree: PrefixTree, common_nodes: Nodes) -> None:
        private = torch.tensor([row.private for row in rows])
        common = torch.tensor([row.common for row in rows])
        columns = torch.arange(int(private.max()) + 1)
        seen = tree.sees(np.array([row.node for row in rows]), common_nodes)
        used = np.flatnonzero(seen.any(0))
        self._common_width = int(used[-1]) + 1 if len(used) else 0
        self._private_width = len(columns)
        common_positions = torch.from_numpy(tree.positions[common_nodes[: self._common_width]])
        self._queries = common + private
        self._keys = torch.cat(
            [common_positions.expand(len(rows), -1), common[:, None] + columns], dim=1
        )
        self._seen = torch.cat(
            [torch.from_numpy(seen[:, : self._common_width]), columns <= private[:, None]], dim=1
        )
        self._new = torch.arange(len(rows)), private
        self._biases: dict[MaskRule, torch.Tensor] = {}

    def attend(self, common: KVCache, private: KVCache, call: LayerCall) -> torch.Tensor:
        rows, split = len(self._queries), self._common_width
        if call.mask not in self._biases:
            bias = call.mask.bias(self._queries, self._keys, self._seen, call.query)
            self._biases[call.mask] = bias[:, None, None]
            self._new = self._new[0].to(bias.device), self._new[1].to(bias.device)
        keys, values = (part[:rows, :, : self._private_width] for part in private.layer(call.layer))
        common_keys, common_values = (part[0, :, :split] for part in common.layer(call.layer))
        row, column = self._new
        keys[row, :, column], values[row, :, column] = call.key[:, :, 0], call.value[:, :, 0]
        # Rows × key heads × the query heads of each × width.
        query = (call.query[:, :, 0].float() * call.scaling).unflatten(1, (keys.shape[1], -1))
        # A group's last reply takes many steps alone, with nothing to rearrange.
        times_common = torch.matmul if rows == 1 else _times_common
        products = torch.cat(
            [times_common(query, common_keys.float().mT), query @ keys.float().mT], dim=-1
        )
        weights = call.weights(products, self._biases[call.mask])
        output = (weights[..., split:] @ values).add_(
            times_common(weights[..., :split], common_values)
        )
        return output.flatten(1, 2)[:, None]


def _times_common(by_row: torch.Tensor, common: torch.Tensor) -> torch.Tensor:
    """`by_row @ common` as one product for each head, which reads `common` once for all rows."""
    product = by_row.transpose(0, 1).flatten(1, 2) @ common
    return product.unflatten(1, (by_row.shape[0], by_row.shape[2])).transpose(0, 1)
