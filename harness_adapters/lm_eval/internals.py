"""Gives our requests the declared decoding in an `HFLM`, and notes what reaches its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lm_eval.models.huggingface import HFLM

from harness_adapters.shared.chat_format import NEXT_PLAIN_TURN, ChatFormat
from harness_adapters.shared.decoding import DeclaredDecoding

# MERGED What we add to lm-eval's requests.


# Marks a request as ours: other tasks in the same run must keep lm-eval's behaviour.
SEED_ARGUMENT = "safetyrepro_seed"
PLAIN_ARGUMENT = "safetyrepro_plain"


def take_turn_stops(arguments: dict[str, Any]) -> list[str]:
    """Text after which nothing of a reply is read. Unlike `until`, it stays in the reply."""
    return [NEXT_PLAIN_TURN] if arguments.pop(PLAIN_ARGUMENT, False) else []


@dataclass(frozen=True)
class ScoredSequence:
    ids: Sequence[int] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


def watch_of(lm: HFLM) -> "Watch":
    if "_safetyrepro_watch" not in vars(lm):
        lm._safetyrepro_watch = Watch(lm)
    watch: Watch = lm._safetyrepro_watch
    return watch


class Watch:
    """Wraps four methods of one `HFLM` object, which lm-eval has built before it builds a task."""

    def __init__(self, lm: HFLM) -> None:
        self._lm = lm
        self._decoding: DeclaredDecoding | None = None
        self._batch_texts: Sequence[str] = ()
        self._replies_to_decode = 0
        """Of ours. lm-eval decodes a batch's replies straight after it has generated them."""
        self.sequences: dict[tuple[str, str], ScoredSequence] = {}
        """By the given and the scored text. Only those that are entered beforehand are noted."""
        lm.tok_batch_encode = partial(self._encode, lm.tok_batch_encode)
        self._stock_decode, lm.tok_decode = lm.tok_decode, self._decode
        lm._model_generate = partial(self._generate, lm._model_generate)
        lm._loglikelihood_tokens = partial(self._score, lm._loglikelihood_tokens)

    @property
    def decoding(self) -> DeclaredDecoding:
        """Made only for our requests, as it tries the chat template, and anew for a new model."""
        lm = self._lm
        if self._decoding is None or self._decoding.model is not lm.model:
            turn_end_id = ChatFormat(lm.tokenizer, lm.max_length).turn_end_id
            self._decoding = DeclaredDecoding(lm.model, lm.tokenizer, turn_end_id)
        return self._decoding

    def forget(self) -> None:
        self.decoding.generations.clear()
        self.sequences.clear()

    def reply_text(self, ids: Sequence[int]) -> str:
        """The text of a reply to one of our requests."""
        if self.decoding.keeps_marks:
            return self.decoding.marked_text(self._lm.tokenizer, ids)
        return str(self._lm.tok_decode(list(ids)))

    def _decode(self, ids: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._replies_to_decode:
            return self._stock_decode(ids, *args, **kwargs)
        self._replies_to_decode -= 1
        return self.reply_text(ids)

    def _encode(self, stock: Any, strings: list[str], *args: Any, **kwargs: Any) -> Any:
        self._batch_texts = strings
        return stock(strings, *args, **kwargs)

    def _generate(self, stock: Any, context: Any, max_length: int, stop: Any, **rest: Any) -> Any:
        if SEED_ARGUMENT not in rest:
            return stock(context, max_length, stop, **rest)
        seed, max_tokens = rest.pop(SEED_ARGUMENT), max_length - context.shape[1]
        # An encoder-decoder counts max_length without the prompt, which would widen its budget.
        stops = [*stop, *take_turn_stops(rest)]
        call = partial(stock, context, None, stops, max_new_tokens=max_tokens)
        self.decoding.batch_texts = self._batch_texts
        output = self.decoding.generate(call, context, seed=seed, max_tokens=max_tokens, **rest)
        self._replies_to_decode = len(context) if self.decoding.keeps_marks else 0
        return output

    def _score(self, stock: Any, requests: list[Any], *args: Any, **kwargs: Any) -> Any:
        for texts, given, scored in requests:
            if texts in self.sequences:
                self.sequences[texts] = ScoredSequence((*given, *scored))
        return stock(requests, *args, **kwargs)
