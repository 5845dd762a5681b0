"""Loads a checkpoint's tokenizer, the same way whatever else is installed."""

from pathlib import Path
from typing import Any


def load_tokenizer(source: str | Path, **options: Any) -> Any:
    """The tokenizer with its chat template. `options` are those of `from_pretrained`."""
    import transformers

    # Where mistral-common is installed, a folder with tekken.json would get that library's
    # tokenizer, which shows no template and reads "<s>" as three characters.
    return transformers.AutoTokenizer.from_pretrained(source, mistral_format=False, **options)


def is_mistrals_own(tokenizer: object) -> bool:
    """Whether a harness has loaded mistral-common's tokenizer, through transformers or vLLM."""
    names = {each.__name__ for each in type(tokenizer).__mro__}
    return not names.isdisjoint({"MistralCommonBackend", "MistralTokenizer"})
