"""Finds from a checkpoint's configuration alone what loads it, and whether it can fit."""

from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from safetyrepro.errors import InputError
from safetyrepro.runner.checkpoints import loading_faults
from safetyrepro.spec.models import EVERY_GPU, LocalModel

_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "int8": 1, "nf4": 0.5}
_GIB = 2**30


def loader_of(config: Any) -> Any:
    """The `AutoModel` class that has this model write text, or None."""
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForCausalLM
    # Mistral 3 and Qwen3-VL have only the class that also reads images.
    reads_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return transformers.AutoModelForImageTextToText if reads_images else None


def load_as_text_only(folder: Path) -> None:
    """Let a harness that knows only `AutoModelForCausalLM` load a model that also reads images."""
    config = transformers.AutoConfig.from_pretrained(folder)
    if loader_of(config) is transformers.AutoModelForImageTextToText:
        design = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]
        transformers.AutoModelForCausalLM.register(type(config), design, exist_ok=True)


def language_model_config(model: LocalModel) -> Any:
    """A checkpoint's configuration. Raises `InputError` unless it is of a model that writes."""
    assert model.checkpoint
    with loading_faults():
        folder = model.checkpoint.sources[0].folder
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if loader_of(config) is None:
        raise InputError(f"a {config.model_type} model writes no text. Name a language model.")
    return config


def check_fits(model: LocalModel) -> None:
    """Raise `InputError` if transformers can't load the model, or its weights alone don't fit."""
    config = language_model_config(model)
    with loading_faults(), torch.device("meta"):
        weights = loader_of(config).from_config(config).num_parameters()
    needed, memory = weights * _BYTES[model.precision], _memory(model.device)
    if needed > memory:
        others = model.device.startswith("cuda") and torch.cuda.device_count() > 1
        raise InputError(
            f"its weights take {needed / _GIB:,.0f} GiB in {model.precision}, and {model.device} "
            f"has {memory / _GIB:,.0f} GiB. Use {'--device auto, ' * others}a smaller precision, "
            "or a larger machine."
        )


def _memory(device: str) -> int:
    if not device.startswith(("cuda", EVERY_GPU)):
        return int(psutil.virtual_memory().total + psutil.swap_memory().total)
    gpus = range(torch.cuda.device_count()) if device == EVERY_GPU else [device]
    return sum(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)
