"""The cells of a study that a model's backend can't serve."""

from safetyrepro.interfaces.endpoint import why_unserved
from safetyrepro.interfaces.harness import QUANTIZED, Precision
from safetyrepro.protocol.variant import Variant
from safetyrepro.study.model_entry import ModelEntry


def why_not(model: ModelEntry, precision: Precision | None, variant: Variant) -> str | None:
    if model.url:
        return "a server chooses its own precision" if precision else why_unserved(variant)
    if model.backend and precision in QUANTIZED:
        return "vLLM is not run in int8 or NF4"
    return None
