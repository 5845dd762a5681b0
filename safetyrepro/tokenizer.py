"""Loads a checkpoint's tokenizer, the same way whatever else is installed."""

from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError


def load_tokenizer(source: str | Path, **options: Any) -> Any:
    """The tokenizer with its chat template. `options` are those of `from_pretrained`."""
    import transformers

    # Where mistral-common is installed, a folder with tekken.json would get that library's
    # tokenizer, which shows no template and reads "<s>" as three characters.
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, mistral_format=False, **options)
    vocabulary = getattr(tokenizer, "vocab_file", None)
    if tokenizer.eos_token is None and vocabulary and Path(vocabulary).name == "tekken.json":
        return _from_tekken_alone(vocabulary)
    return tokenizer


def _from_tekken_alone(file: str) -> Any:
    """Convert tekken.json, which transformers' loader leaves with no BOS, EOS or chat template."""
    from transformers.integrations.mistral import convert_tekken_tokenizer

    tokenizer = convert_tekken_tokenizer(file)
    if not tokenizer.chat_template:
        raise InputError(
            "its only tokenizer is tekken.json, whose chat template comes from mistral-common. "
            "Install that package, or put a chat_template.jinja beside the file."
        )
    return tokenizer


def is_mistrals_own(tokenizer: object) -> bool:
    """Whether a harness has loaded mistral-common's tokenizer, through transformers or vLLM."""
    names = {kind.__name__ for kind in type(tokenizer).__mro__}
    return not names.isdisjoint({"MistralCommonBackend", "MistralTokenizer"})
