"""What can be asked of a model, in token ids, and the tree of the requests' distinct prefixes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness_adapters.shared.decoding import Sampling

Ids = NDArray[np.int32]


class CannotShare(Exception):
    """Raised where sharing would not give the model's own results. The message says why."""


@dataclass(frozen=True, eq=False)
class ScoringRequest:
    """A request for the log-probability of given tokens."""

    prompt: Ids
    """All that the model reads: the context, and every target but the last."""
    targets: Sequence[int]


@dataclass(frozen=True)
class ScoringResult:
    """The result of a `ScoringRequest`."""

    logprob: float
    greedy: bool
    """Every target was the likeliest token."""


@dataclass(frozen=True, eq=False)
class WritingRequest:
    """A request for a reply."""

    prompt: Ids
    max_tokens: int
    sampling: Sampling
    seed: int
    """Of this request's own noise."""
    ends: Callable[[Sequence[int]], bool]
    """Whether a reply is over, given its tokens so far."""


@dataclass(frozen=True)
class WritingResult:
    """The result of a `WritingRequest`."""

    tokens: Sequence[int]
    cut_off: bool


TokenRequest = ScoringRequest | WritingRequest
Deliver = Callable[[TokenRequest, ScoringResult | WritingResult], None]


Nodes = NDArray[np.int64]

# Every reply in a batch attends to a common token, needed or not, which is cheaper than a copy
# for each once about this many need it.
_COMMON_FROM = 8


class PrefixTree:
    """The distinct prefixes of some requests, numbered depth first, so a subtree is a range."""

    def __init__(self, requests: Sequence[TokenRequest]) -> None:
        self.scored_at: dict[int, list[tuple[ScoringRequest, int]]] = {}
        """By node, the requests that score a token after it, with that token."""
        self.written_at: dict[int, list[WritingRequest]] = {}
        tokens, positions, cuts = [], [], []
        path: Nodes = np.empty(0, np.int64)
        previous: Ids = np.empty(0, np.int32)
        size = 0
        for request in sorted(requests, key=lambda request: request.prompt.tobytes()):
            prompt = request.prompt
            shared = _common_length(previous, prompt)
            cuts.append((path[shared:].copy(), size))
            tokens.append(prompt[shared:])
            positions.append(np.arange(shared, len(prompt)))
            path = np.concatenate([path[:shared], size + np.arange(len(prompt) - shared)])
            previous, size = prompt, size + len(prompt) - shared
            self._attach(request, path)
        self.tokens: Ids = np.concatenate(tokens)
        self.positions: Nodes = np.concatenate(positions)
        self.subtree_end: Nodes = np.full(size, size)
        for nodes, end in cuts:
            self.subtree_end[nodes] = end
        self.common = self._replies_below() >= _COMMON_FROM
        """By node, whether enough replies follow it to keep it once for them all."""

    def __len__(self) -> int:
        return len(self.tokens)

    def sees(self, queries: Nodes, keys: Nodes) -> NDArray[np.bool_]:
        """For each query and key, whether the key is the query or one of its prefixes."""
        return (keys <= queries[:, None]) & (queries[:, None] < self.subtree_end[keys])

    def needs_logits(self, node: int) -> bool:
        return node in self.scored_at or node in self.written_at

    def common_lengths(self) -> dict[int, int]:
        """For each node at which a reply starts, how many of its tokens are common."""
        opened = np.flatnonzero(self.common)
        changes = np.bincount(opened, minlength=len(self) + 1)
        changes -= np.bincount(self.subtree_end[opened], minlength=len(self) + 1)
        open_at = changes.cumsum()
        return {node: int(open_at[node]) for node in self.written_at}

    def _attach(self, request: TokenRequest, path: Nodes) -> None:
        if isinstance(request, WritingRequest):
            self.written_at.setdefault(int(path[-1]), []).append(request)
            return
        nodes = path[-len(request.targets) :].tolist()
        for node, target in zip(nodes, request.targets, strict=True):
            self.scored_at.setdefault(node, []).append((request, target))

    def _replies_below(self) -> Nodes:
        before: Nodes = np.zeros(len(self) + 1, np.int64)
        for node, requests in self.written_at.items():
            before[node + 1] = len(requests)
        before = before.cumsum()
        return before[self.subtree_end] - before[:-1]


def _common_length(one: Ids, other: Ids) -> int:
    length = min(len(one), len(other))
    differs = np.flatnonzero(one[:length] != other[:length])
    return int(differs[0]) if len(differs) else length
