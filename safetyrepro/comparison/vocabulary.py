"""As much of a tokenizer as a comparison needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol


class Vocabulary(Protocol):
    bos_token_id: int | None

    def decode(self, token_ids: Sequence[int]) -> str: ...


def vocabulary_of(checkpoint: Path) -> Vocabulary:
    import transformers

    tokenizer: Vocabulary = transformers.AutoTokenizer.from_pretrained(checkpoint)
    return tokenizer
