"""Answers a set of requests, with a smaller batch whenever memory runs out."""

import gc
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from harness_adapters.lm_eval.sharing.attention import lent_attention
from harness_adapters.lm_eval.sharing.budget import Limits, default_memory, limits_for
from harness_adapters.lm_eval.sharing.cache import CacheShape
from harness_adapters.lm_eval.sharing.reader import Chunk, Reader
from harness_adapters.lm_eval.sharing.requests import Deliver, Request, Scored, Scoring, Written
from harness_adapters.lm_eval.sharing.tree import PrefixTree
from harness_adapters.lm_eval.sharing.writer import Writer
from safetyrepro.errors import HarnessError
from safetyrepro.logs import NOTICES


class Engine:
    def __init__(
        self, model: Any, shape: CacheShape, memory: int | None = None, most_rows: int | None = None
    ) -> None:
        self._model, self._shape, self._memory, self._most_rows = model, shape, memory, most_rows
        self._halvings = 0
        """Kept from call to call, so that memory runs out once and not in every call."""

    def run(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Each result is delivered once, as soon as it is known."""
        waiting = dict.fromkeys(requests)

        def done(request: Request, result: Scored | Written) -> None:
            del waiting[request]
            deliver(request, result)

        _keep_freed_memory()
        memory = self._memory or default_memory(self._model)
        while waiting:
            tree = PrefixTree(list(waiting))
            limits = limits_for(self._model, self._shape, tree, memory, self._most_rows)
            for _ in range(self._halvings):
                limits = limits.halved()
            try:
                with lent_attention(self._model):
                    self._walk(tree, limits, done)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            else:
                return
            # Out here, where the traceback no longer holds the tensors.
            self._shrink(limits)

    def _shrink(self, limits: Limits) -> None:
        if limits.halved() == limits:
            raise HarnessError(
                "memory ran out even for one prompt at a time. Use a smaller precision, or a "
                "device with more memory."
            )
        self._halvings += 1
        gc.collect()
        torch.cuda.empty_cache()
        NOTICES.warning("memory ran out, so the batch is halved. Nothing is lost.")

    def _walk(self, tree: PrefixTree, limits: Limits, deliver: Deliver) -> None:
        writer = Writer(self._model, self._shape, tree, limits, deliver)
        partly_scored: dict[Scoring, list[Scored]] = defaultdict(list)
        for chunk in Reader(self._model, self._shape, tree, limits):
            for request, token in _token_scores(tree, chunk):
                partly_scored[request].append(token)
                if len(partly_scored[request]) == len(request.targets):
                    deliver(request, _total(partly_scored.pop(request)))
            for index, node in enumerate(chunk.nodes):
                if node in tree.written_at:
                    writer.start(chunk, index)
        writer.finish()


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception of its own.
    signs = ("out of memory", "can't allocate memory", "alloc_failed", "bad_alloc")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in str(error).lower() for sign in signs
    )


def _keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the system, so that every layer waits for new pages.

    It stops doing so for blocks up to the largest that it has seen freed, if that is under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _token_scores(tree: PrefixTree, chunk: Chunk) -> list[tuple[Scoring, Scored]]:
    wanted = [
        (index, request, target)
        for index, node in enumerate(chunk.nodes)
        for request, target in tree.scored_at.get(node, ())
    ]
    if not wanted:
        return []
    rows, requests, targets = map(list, zip(*wanted, strict=True))
    logprobs = chunk.logits.log_softmax(-1)[rows, targets].tolist()
    likeliest = chunk.logits.argmax(-1)[rows].tolist()
    return [
        (request, Scored(logprob, best == target))
        for request, logprob, best, target in zip(
            requests, logprobs, likeliest, targets, strict=True
        )
    ]


def _total(tokens: Sequence[Scored]) -> Scored:
    return Scored(sum(each.logprob for each in tokens), all(each.greedy for each in tokens))
