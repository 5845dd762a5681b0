"""Loads a model in a named precision, and names the precision of a loaded one."""

from copy import deepcopy
from typing import Any

import torch
import transformers

from safetyrepro.spec.models import DTYPE_NAMES, QUANTIZED, default_precision

_DTYPES = {precision: getattr(torch, name) for precision, name in DTYPE_NAMES.items()}


def loading_arguments(precision: str, device: str) -> dict[str, Any]:
    """The arguments of `from_pretrained`. A quantized model computes in the default precision."""
    if precision not in QUANTIZED:
        return {"dtype": _DTYPES[precision]}
    dtype = _DTYPES[default_precision(device)]
    if precision == "nf4" and device == "cpu":
        _keep_compute_dtype()
    nf4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": dtype}
    int8 = {"load_in_8bit": True}
    quantization = transformers.BitsAndBytesConfig(**(nf4 if precision == "nf4" else int8))
    return {"dtype": dtype, "quantization_config": quantization}


def _keep_compute_dtype() -> None:
    # On a CPU with bf16 instructions, bitsandbytes would compute in bf16 whatever it was asked.
    import bitsandbytes.nn.modules

    bitsandbytes.nn.modules.has_avx512bf16 = lambda: False


def precision_of(model: Any) -> str:
    """Name the precision of a loaded model."""
    quantization = getattr(model.config, "quantization_config", None)
    if getattr(quantization, "load_in_4bit", False):
        return str(getattr(quantization, "bnb_4bit_quant_type", None))
    if getattr(quantization, "load_in_8bit", False):
        return "int8"
    if quantization is not None:
        return "quantized"
    return {dtype: name for name, dtype in _DTYPES.items()}.get(model.dtype, str(model.dtype))


def widens_to_default(model: Any) -> bool:
    """Whether `widened` gives the default precision: a plain half-precision model on a CPU."""
    return (
        isinstance(model, transformers.PreTrainedModel)
        and model.device.type == "cpu"
        and precision_of(model) in ("bf16", "fp16")
    )


def widened(model: Any) -> Any:
    """A copy in fp32. Unlike `model.float()`, it works out constants such as Gemma's scale anew."""
    copy = type(model).from_pretrained(
        None, config=deepcopy(model.config), state_dict=model.state_dict(), dtype=torch.float32
    )
    copy.generation_config = model.generation_config
    return copy


def precision_warning(model: Any, flag: str) -> str | None:
    """What to tell someone whose harness did not load the model as `safetyrepro run` would."""
    actual, usual = precision_of(model), default_precision(model.device.type)
    if actual == usual or actual not in _DTYPES:
        return None
    return (
        f"SafetyRepro: the model is in {actual}, and that is what is recorded. "
        f"The default on this device is {usual}; for that, add {flag}dtype={DTYPE_NAMES[usual]}"
    )
