"""The faults of a study's model that show before anything is loaded or sent."""

from collections.abc import Sequence

from safetyrepro.errors import InputError, located
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.peft_adapters import find_model
from safetyrepro.runner.runtime import require_packages
from safetyrepro.spec.endpoint import NO_ADDRESS
from safetyrepro.spec.harness import QUANTIZED, Harness, Precision
from safetyrepro.spec.model_entry import ModelEntry

_SERVE_IT = "start `vllm serve` and give its url"


def check_runnable(
    model: ModelEntry,
    precisions: Sequence[Precision | None],
    harnesses: Sequence[Harness],
    *,
    any_backend: bool,
) -> None:
    if model.url or model.backend:
        with located(f'model "{model.name}"'):
            if not any_backend:
                raise InputError(
                    "compare needs the tokens that reach a model, and neither a server nor vLLM "
                    "shows them. Leave it out with --model, or use `run` once for each --harness."
                )
            for harness in harnesses:
                (_check_served if model.url else _check_vllm)(model, harness)
    if not model.url:
        require_packages("torch", "transformers", "accelerate")
        if not model.backend and any(each in QUANTIZED for each in precisions):
            require_packages("bitsandbytes")


def _check_served(model: ModelEntry, harness: Harness) -> None:
    assert model.served
    if model.url == NO_ADDRESS:
        raise InputError("a card keeps no address. Put your server's in url.")
    if harness.client_packages is None:
        raise InputError(f"{harness.name} reaches no servers. Choose another with --harness.")
    require_packages(*harness.client_packages)
    model.served.key()


def _check_vllm(model: ModelEntry, harness: Harness) -> None:
    if not harness.vllm:
        raise InputError(
            f"{harness.name} reaches vLLM only as a server. Use --harness lm-eval, or remove "
            f"backend, {_SERVE_IT}."
        )
    if model.precision in QUANTIZED:
        raise InputError(f"vLLM is not run in {model.precision}. Remove backend, {_SERVE_IT}.")
    require_packages("vllm")


def checked_checkpoint(
    model: ModelEntry, precisions: Sequence[Precision | None], harnesses: Sequence[Harness]
) -> Checkpoint:
    with located(f'model "{model.id}"'):
        checkpoint = find_model(model)
        if model.backend and (checkpoint.parts or checkpoint.encoder_decoder):
            raise InputError(
                f"backend: vllm takes no adapter and no encoder-decoder. Remove it, or {_SERVE_IT}."
            )
        if any(checkpoint.quantization not in (None, each) for each in precisions):
            raise InputError(
                f"it is saved quantized ({checkpoint.quantization}), so it can't run in the "
                "study's precision. Name the unquantized model, or for NF4 set precision: nf4."
            )
        for harness in harnesses:
            if checkpoint.encoder_decoder and not harness.encoder_decoders:
                raise InputError(f"{harness.name} runs no encoder-decoders. Use --harness lm-eval.")
    return checkpoint
