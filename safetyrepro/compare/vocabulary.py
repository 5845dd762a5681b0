"""As much of a tokenizer as a comparison needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from safetyrepro.tokenizer import load_tokenizer


class Vocabulary(Protocol):
    bos_token_id: int | None

    def decode(self, token_ids: Sequence[int]) -> str: ...


def vocabulary_of(checkpoint: Path) -> Vocabulary:
    tokenizer: Vocabulary = load_tokenizer(checkpoint)
    return tokenizer
