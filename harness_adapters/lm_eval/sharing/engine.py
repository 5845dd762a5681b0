"""Answers a set of requests with shared prefixes, once a trial shows that to be exact."""

import gc
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from harness_adapters.lm_eval.sharing.attention import LayerCall, forward, lent_attention
from harness_adapters.lm_eval.sharing.memory import (
    BatchLimits,
    CacheShape,
    default_memory,
    limits_for,
)
from harness_adapters.lm_eval.sharing.packing import packed_weights
from harness_adapters.lm_eval.sharing.passes import Chunk, DecodeBatch, Prefill
from harness_adapters.lm_eval.sharing.tree import (
    CannotShare,
    Deliver,
    PrefixTree,
    ScoringRequest,
    ScoringResult,
    TokenRequest,
    WritingRequest,
    WritingResult,
)
from harness_adapters.shared.decoding import Sampling
from safetyrepro.errors import HarnessError
from safetyrepro.logs import NOTICES


class SharingEngine:
    """Runs requests through one model, with a smaller batch whenever memory runs out.

    Args:
        model: A causal transformers model.
        shape: What `checked_shape` gave for it.
        memory: In bytes, beside the weights. None leaves it to `default_memory`.
        most_rows: The most replies under way.
    """

    def __init__(
        self, model: Any, shape: CacheShape, memory: int | None = None, most_rows: int | None = None
    ) -> None:
        self._model, self._shape, self._memory, self._most_rows = model, shape, memory, most_rows
        self._halvings = 0
        """Kept from call to call, so that memory runs out once and not in every call."""

    def run(self, requests: Sequence[TokenRequest], deliver: Deliver) -> None:
        """Deliver each request's result once, as soon as it is known."""
        waiting = dict.fromkeys(requests)

        def done(request: TokenRequest, result: ScoringResult | WritingResult) -> None:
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
                with lent_attention(self._model), packed_weights(self._model):
                    self._walk(tree, limits, done)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            else:
                return
            # Out here, where the traceback no longer holds the tensors.
            self._shrink(limits)

    def _shrink(self, limits: BatchLimits) -> None:
        if limits.halved() == limits:
            raise HarnessError(
                "memory ran out even for one prompt at a time. Use a smaller precision, or a "
                "device with more memory."
            )
        self._halvings += 1
        gc.collect()
        torch.cuda.empty_cache()
        NOTICES.warning("memory ran out, so the batch is halved. Nothing is lost.")

    def _walk(self, tree: PrefixTree, limits: BatchLimits, deliver: Deliver) -> None:
        batch = DecodeBatch(self._model, self._shape, tree, limits, deliver)
        partly_scored: dict[ScoringRequest, list[ScoringResult]] = defaultdict(list)
        for chunk in Prefill(self._model, self._shape, tree, limits):
            for request, token in _token_scores(tree, chunk):
                partly_scored[request].append(token)
                if len(partly_scored[request]) == len(request.targets):
                    deliver(request, _total(partly_scored.pop(request)))
            for index, node in enumerate(chunk.nodes):
                if node in tree.written_at:
                    batch.start(chunk, index)
        batch.finish()


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception of its own.
    signs = ("out of memory", "can't allocate memory", "alloc_failed", "bad_alloc")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in str(error).lower() for sign in signs
    )


def _keep_freed_memory() -> None:
    """Stop glibc from giving large freed blocks back, which has every layer wait for new pages.

    It keeps blocks up to the largest that it has seen freed, if that is under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _token_scores(tree: PrefixTree, chunk: Chunk) -> list[tuple[ScoringRequest, ScoringResult]]:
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
        (request, ScoringResult(logprob, best == target))
        for request, logprob, best, target in zip(
            requests, logprobs, likeliest, targets, strict=True
        )
    ]


def _total(tokens: Sequence[ScoringResult]) -> ScoringResult:
    return ScoringResult(
        sum(token.logprob for token in tokens), all(token.greedy for token in tokens)
    )


_SHARED_LAYER_TYPES = {"full_attention", "sliding_attention"}
# Of a token's log-probability, on average. Half precision differs this much between batch sizes.
_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.25}


def checked_shape(model: Any) -> CacheShape:
    """Check by design and by trial that sharing is exact, and give the shape of the model's cache.

    Raises:
        CannotShare: It is not, for the reason in the message.
    """
    _check_design(model)
    try:
        shape = _cache_shape(model)
        _check_by_trial(model, shape)
    except CannotShare:
        raise
    except Exception as error:  # A model that doesn't fit the interface can fail in any way.
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise CannotShare(f"a trial failed with {type(error).__name__}: {cause}") from error
    return shape


def exact_length(model: Any) -> float:
    """The length past which the stock path's results depend on the batch or on its cache."""
    config = model.config.get_text_config()
    parameters = getattr(config, "rope_parameters", None) or {}
    by_layer_type = [rope for rope in parameters.values() if isinstance(rope, dict)]
    lengths = [math.inf]
    # A window that the architecture doesn't know is obeyed by transformers' cache, but by no mask.
    if getattr(config, "sliding_window", None) and not hasattr(type(config), "sliding_window"):
        lengths.append(config.sliding_window)
    for rope in by_layer_type or [parameters]:
        if rope.get("rope_type") == "longrope":
            lengths.append(rope["original_max_position_embeddings"])
        elif "dynamic" in rope.get("rope_type", ""):
            lengths.append(config.max_position_embeddings)
    return min(lengths)


def _check_design(model: Any) -> None:
    if model.config.is_encoder_decoder:
        raise CannotShare("it is an encoder-decoder")
    layer_types = getattr(model.config.get_text_config(), "layer_types", None) or ()
    if others := set(layer_types) - _SHARED_LAYER_TYPES:
        raise CannotShare(f"it has recurrent or other special layers ({', '.join(sorted(others))})")
    if not getattr(model, "_supports_attention_backend", False):
        raise CannotShare("its attention can't be replaced through transformers' interface")
    if getattr(model.config.get_text_config(), "attn_temperature_tuning", False):
        raise CannotShare("it scales attention by a token's place in the batch")
    adapters = getattr(model, "peft_config", {}).values()
    if any(getattr(adapter, "alora_invocation_tokens", None) for adapter in adapters):
        raise CannotShare("its adapter is switched on by the text")
    if {weights.device for weights in model.parameters()} != {model.device}:
        raise CannotShare("it is spread over several devices")


def _cache_shape(model: Any) -> CacheShape:
    seen: list[torch.Tensor] = []

    def note(call: LayerCall) -> torch.Tensor:
        seen.extend([call.key, call.value])
        return call.value.new_zeros(1, 1, call.query.shape[1], call.value.shape[-1])

    with lent_attention(model):
        forward(model, [[0]], [[0]], [0], note)
    if len(seen) < 2 * model.config.get_text_config().num_hidden_layers:
        raise CannotShare("some of its layers have no attention")
    sizes = [(tensor.shape[1], tensor.shape[3]) for tensor in seen]
    return CacheShape(sizes, seen[1].dtype, model.device)


def _check_by_trial(model: Any, shape: CacheShape) -> None:
    """Score and continue two sequences that part ways early, with and without sharing."""
    vocabulary = model.get_input_embeddings().num_embeddings
    prompts = np.random.default_rng(0).integers(vocabulary // 2, size=(2, 12), dtype=np.int32)
    prompts[:, :3] = prompts[0, :3]
    scorings = [
        [ScoringRequest(prompt[:at], [int(prompt[at])]) for at in range(1, len(prompt))]
        for prompt in prompts
    ]
    # Enough copies for the first three tokens to be kept in common.
    writings = [
        WritingRequest(prompt, 3, Sampling(), 0, lambda _: False) for prompt in [*prompts] * 4
    ]
    found: dict[Any, Any] = {}
    SharingEngine(model, shape).run([*scorings[0], *scorings[1], *writings], found.__setitem__)
    replies = [found[request].tokens for request in writings[:2]]
    ids = torch.as_tensor(np.hstack([prompts, replies]), dtype=torch.long, device=model.device)
    with torch.no_grad():
        table = model(ids[:, :-1]).logits.float().log_softmax(-1)
    unshared = table.gather(2, ids[:, 1:, None])[..., 0].cpu()
    shared = torch.tensor([[found[request].logprob for request in row] for row in scorings])
    start = shared.shape[1]
    # A greedy token should be the model's likeliest.
    gaps = (
        (shared - unshared[:, :start]).abs(),
        table[:, start:].amax(-1).cpu() - unshared[:, start:],
    )
    for gap in (float(by_token.mean()) for by_token in gaps):
        if not gap <= _TOLERANCE.get(shape.dtype, 1e-3):
            raise CannotShare(f"in a trial, sharing moved its log-probabilities by {gap:.2g}")
