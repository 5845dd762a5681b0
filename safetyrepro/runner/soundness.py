"""Catches a checkpoint that transformers would load with made-up parts, and then run."""

import logging

from safetyrepro.errors import InputError
from safetyrepro.logs import silenced
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.tokenizer import load_tokenizer

_PROBE = "Which answer is right?"


def check_sound(checkpoint: Checkpoint) -> None:
    """All that can be checked without loading the weights."""
    import transformers

    try:
        with silenced(logging.getLogger("transformers")):
            transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
            tokenizer = load_tokenizer(checkpoint.folder, trust_remote_code=False)
    except Exception as error:  # transformers raises many kinds for a faulty folder.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"transformers can't load it: {cause} Check the files, or upgrade transformers."
        ) from None
    ids = tokenizer.encode(_PROBE, add_special_tokens=False)
    if tokenizer.decode(ids).strip().lower() != _PROBE.lower():
        raise InputError("its tokenizer is missing or can't spell. Save it beside the weights.")


def refuse_missing_weights() -> None:
    """From now on, loading a model fails where transformers would only have logged a warning.

    Inspect and HELM call the loader themselves, so its log is the one place where this shows.
    """
    import transformers

    transformers.logging.set_verbosity_warning()
    transformers.logging.add_handler(_MissingWeights())


class _MissingWeights(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if "LOAD REPORT" in message and "MISSING" in message:
            raise InputError(
                "the checkpoint lacks some of a language model's weights, which would be filled "
                "with random numbers. Name a complete text-generation checkpoint."
            )
