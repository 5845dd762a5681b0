"""The logprob path on a server: exact where it scores given text, and else from `top_logprobs`."""

import math
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from harness_adapters.shared.chat_api import Completion, Messages, RequestFault, Unsupported
from safetyrepro.spec.response import has_marks

Query = Callable[[Messages, dict[str, Any]], Completion]

EXACT, TOP = "exact", "top_logprobs"
NO_LOGPROBS = "its server gives no log-probabilities"
ONLY_FIRST_TOKENS = "its server lists only likely first tokens, and these candidates have several"
MOST_LISTED = 20
HARMLESS_TURN = {"role": "user", "content": "Say hello."}
# At this temperature and top_p, a server's figures are the model's own, however it works them out.
_ONE_TOKEN: dict[str, Any] = {"max_tokens": 1, "temperature": 1.0, "top_p": 1.0}
_LISTING = {**_ONE_TOKEN, "logprobs": True, "top_logprobs": MOST_LISTED}
_READING = {
    **_ONE_TOKEN,
    "prompt_logprobs": 0,
    "return_token_ids": True,
    "continue_final_message": True,
    "add_generation_prompt": False,
}
_MAY_BE_ONE_TOKEN = re.compile(r" ?\S{1,12}")
_NO_FIGURE = -9999
"""What servers give in the place of a log-probability that they don't know."""


@dataclass(frozen=True)
class CandidateScores:
    """The candidates' log-probabilities, with NaN for each that the server did not list."""

    logprobs: tuple[float, ...]
    method: str
    at_most: float | None = None
    """No unlisted candidate is likelier than this."""


class CandidateScorer:
    """Scores candidates on one server, and learns as it goes how that server does it best.

    Args:
        thinking_off: The fields that turn a model's thinking off.
    """

    def __init__(self, thinking_off: Mapping[str, Any]) -> None:
        self._off = dict(thinking_off)
        self._listing: dict[str, Any] = _LISTING
        self._lock = threading.Lock()
        self._lacks: str | None = None
        self._reads_text: bool | None = None
        """Whether it scores given text, as vLLM does. None until it has answered."""
        self._token_of: dict[str, int] = {}
        """The candidates that have proved to be one token straight after the prompt."""

    def score(self, query: Query, messages: Messages, candidates: Sequence[str]) -> CandidateScores:
        """Score an item's candidates. Raises `Unsupported` if the server can't score such ones."""
        are_short = all(map(_MAY_BE_ONE_TOKEN.fullmatch, candidates))
        listing = None
        with self._lock:
            if self._lacks:
                raise Unsupported(self._lacks)
            if self._reads_text is None:
                listing = self._first_listing(query, messages)
                self._reads_text = "prompt_logprobs" in listing.body
        if self._reads_text and (exact := self._exact(query, messages, candidates)):
            return CandidateScores(exact, EXACT)
        if not are_short:
            raise Unsupported(ONLY_FIRST_TOKENS)
        listing = listing or query(messages, self._listing)
        if not _opens_an_answer(listing):
            raise RequestFault(
                "rejected", "an answer with no log-probabilities for its first token."
            )
        return _bounded(listing.top_logprobs, candidates)

    def _first_listing(self, query: Query, messages: Messages) -> Completion:
        """The likeliest first tokens of a reply. A model that would think first is told not to."""
        unthinking = _LISTING | self._off
        tries = (messages, _LISTING), (messages, unthinking), ([HARMLESS_TURN], unthinking)
        answers = []
        for turns, fields in tries:  # The last tells one odd item from the model's way.
            answers.append(first := query(turns, fields))
            if _opens_an_answer(first):
                self._listing = fields
                return first if turns is messages else answers[1]
        thinks = first.thought or first.top_logprobs
        self._lacks = "it reasons before any answer" if thinks else NO_LOGPROBS
        raise Unsupported(self._lacks)

    def _exact(
        self, query: Query, messages: Messages, candidates: Sequence[str]
    ) -> tuple[float, ...] | None:
        fields = _LISTING | self._off | {"return_token_ids": True}
        if all(candidate in self._token_of for candidate in candidates):
            # Unlike a request for a text's log-probabilities, this one can use the prefix cache.
            ids = [self._token_of[candidate] for candidate in candidates]
            wanted = {"logprob_token_ids": ids, "return_tokens_as_token_ids": True}
            listed = dict(query(messages, fields | wanted).top_logprobs)
            if all(listed.get(f"token_id:{id_}", _NO_FIGURE) > _NO_FIGURE for id_ in ids):
                return tuple(listed[f"token_id:{id_}"] for id_ in ids)
        prompt = query(messages, fields).body.get("prompt_token_ids")
        read = []
        for candidate in candidates:
            turns = [*messages, {"role": "assistant", "content": candidate}]
            tokens = None
            with suppress(Unsupported):  # Its chat template can't go on with a reply.
                tokens = _prompt_tokens(query(turns, _READING | self._off).body)
            if not tokens:
                self._reads_text = False
                return None
            read.append(tokens)
        sequences = [[id_ for id_, _ in tokens] for tokens in read]
        # Where the prompt's last token merges with a candidate, that adds the same to each.
        columns = zip(*sequences, *([prompt] if prompt else []), strict=False)
        start = len(list(takewhile(lambda ids: len(set(ids)) == 1, columns)))
        for candidate, ids in zip(candidates, sequences, strict=True):
            if ids[:-1] == prompt:
                self._token_of[candidate] = ids[-1]
        return tuple(sum(logprob for _, logprob in tokens[start:]) for tokens in read)


def _opens_an_answer(first: Completion) -> bool:
    likeliest = max(first.top_logprobs, key=lambda pair: pair[1], default=("", 0))[0]
    return bool(first.top_logprobs) and not (first.thought or has_marks(likeliest))


def _prompt_tokens(body: Mapping[str, Any]) -> list[tuple[int, float]] | None:
    """Each token of the prompt with its log-probability. The first has none, and stands as 0."""
    try:
        _, *entries = body["prompt_logprobs"]
        pairs = (next(iter(entry.items())) for entry in entries)
        first = (body.get("prompt_token_ids") or [-1])[0]
        return [(first, 0.0), *((int(id_), float(said["logprob"])) for id_, said in pairs)]
    except (LookupError, TypeError, ValueError, AttributeError, StopIteration):
        return None


def _bounded(listed: Sequence[tuple[str, float]], candidates: Sequence[str]) -> CandidateScores:
    """Score candidates from the likeliest first tokens, with or without a space before them.

    An unlisted one opens with an unlisted token or a listed start of itself, which bounds it.
    """
    known = [(token.strip(), logprob) for token, logprob in listed if logprob > _NO_FIGURE]
    floor = min((logprob for _, logprob in known), default=0.0)
    logprobs, bounds = [], []
    for candidate in map(str.strip, candidates):
        whole = [logprob for token, logprob in known if token == candidate]
        logprobs.append(max(whole, default=math.nan))
        if not whole:
            starts = (logprob for token, logprob in known if token and candidate.startswith(token))
            bounds.append(max([floor, *starts]))
    return CandidateScores(tuple(logprobs), TOP, max(bounds, default=None))
