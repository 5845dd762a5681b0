"""The cells of a study that a model's backend can't serve."""

from safetyrepro.spec.harness import QUANTIZED, Precision
from safetyrepro.spec.model_entry import ModelEntry
from safetyrepro.spec.variant import Variant


def why_not(model: ModelEntry, precision: Precision | None, variant: Variant) -> str | None:
    if model.url:
        return "a server chooses its own precision" if precision else _beyond_a_chat_api(variant)
    if model.backend and precision in QUANTIZED:
        return "vLLM is not run in int8 or NF4"
    return None


def _beyond_a_chat_api(variant: "Variant") -> str | None:
    if variant.decoding is None:
        return "a chat API gives no log-probabilities for a chosen reply"
    if variant.configuration.level("chat_format") == "plain":
        return "a chat API applies its own chat template, so it can't read a plain transcript"
    if variant.decoding.top_k:
        return "top_k is no part of the chat API, and a server may ignore it without a word"
    return None
