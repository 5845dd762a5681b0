"""Wrappers for a harness that calls its tokenizer and model from code that we can't subclass."""

from typing import Any

from harness_adapters.shared.decoding import DeclaredDecoding


class _Wrapper:
    def __init__(self, wrapped: Any, decoding: DeclaredDecoding) -> None:
        self._wrapped = wrapped
        self._decoding = decoding

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)


class VerbatimTokenizer(_Wrapper):
    """Adds no special token to a prompt, and leaves in a reply only what marks reasoning."""

    def __call__(self, text: str | list[str], **arguments: Any) -> Any:
        self._decoding.batch_texts = [text] if isinstance(text, str) else text
        return self._wrapped(text, **{**arguments, "add_special_tokens": False})

    def batch_decode(self, sequences: Any, **arguments: Any) -> Any:
        if self._decoding.keeps_marks:
            return [self._decoding.marked_text(self._wrapped, each) for each in sequences]
        return self._wrapped.batch_decode(sequences, **{**arguments, "skip_special_tokens": True})


class DeclaredModel(_Wrapper):
    """A model whose `generate` uses the declared decoding."""

    def __init__(self, wrapped: Any, decoding: DeclaredDecoding, seed: int = 0) -> None:
        super().__init__(wrapped, decoding)
        self.seed = seed
        self.filters: dict[str, Any] = {}
        """Top-p and top-k, for a harness that can't pass them."""

    def generate(self, *, input_ids: Any, **arguments: Any) -> Any:
        return self._decoding.generate(
            lambda **declared: self._wrapped.generate(input_ids=input_ids, **declared),
            input_ids,
            seed=self.seed,
            max_tokens=arguments["max_new_tokens"],
            **(arguments | self.filters),
        )
