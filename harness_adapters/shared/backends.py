"""The backends that run in any harness: its own code for a checkpoint, and its server client."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.runner.checkpoints import assemble, check_sound, find_model, local_model
from safetyrepro.spec.backend import Backend, Runtime, Session, require_packages
from safetyrepro.spec.facts import Chat
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.models import (
    NO_ADDRESS,
    QUANTIZED,
    Checkpoint,
    LocalModel,
    ModelEntry,
    Precision,
    ServedModel,
)
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.variant import Variant

STOCK_BACKEND = "hf"

_TEKKEN_TOKENS = 131072
_LARGEST_SERVED_CALL = 500
_SET_BY_US = {
    *("model", "messages", "temperature", "top_p", "top_k", "seed", "n", "stream"),
    *("max_tokens", "max_completion_tokens", "logprobs", "top_logprobs"),
}
_HOSTED_NAMES = {
    "openai": r"gpt-[3-9]|chatgpt|o[1-9]\b",
    "anthropic": "claude",
    "google": "gemini",
    "grok": r"grok-\d",
}


class ShippedHarness(Harness):
    """A base for our three harnesses, which all lay out a chat as `ChatFormat` does."""

    def chat(self, model: LocalModel) -> Chat:
        from harness_adapters.shared.chat_format import chat_facts

        return chat_facts(model.folder)

    def cannot_run(self, model: LocalModel, variant: Variant) -> str | None:
        from harness_adapters.shared.chat_format import thinking_fault

        return thinking_fault(model.folder, variant)


class CheckpointBackend(Backend[LocalModel]):
    """A base for backends that load a transformers checkpoint, from the hub or a folder."""

    thinks = True

    def accepts(self, entry: ModelEntry) -> bool:
        return not entry.is_remote

    def check(
        self, entry: ModelEntry, precisions: Sequence[Precision | None], harness: Harness
    ) -> None:
        super().check(entry, precisions, harness)
        _refuse_hosted_name(entry.id)
        require_packages("torch", "transformers", "accelerate")
        if any(precision in QUANTIZED for precision in precisions):
            require_packages("bitsandbytes")

    def unsupported(self, precision: Precision | None, variant: Variant) -> str | None:
        return None

    def resolve(
        self, entry: ModelEntry, precision: Precision | None, harness: Harness, runtime: Runtime
    ) -> LocalModel:
        checkpoint = checkpoint_of(entry, runtime)
        self.check_checkpoint(checkpoint, precision)
        if checkpoint.encoder_decoder and not harness.encoder_decoders:
            raise InputError(f"{harness.name} runs no encoder-decoders. Use --harness lm-eval.")
        return local_model(checkpoint, precision, runtime)

    def check_checkpoint(self, checkpoint: Checkpoint, precision: Precision | None) -> None:
        """Raise `InputError` for a kind that this backend can't load."""
        if checkpoint.quantization not in (None, precision):
            raise InputError(
                f"it is saved quantized ({checkpoint.quantization}), so it can't run in the "
                "study's precision. Use backend: vllm, name the unquantized model, or for NF4 set "
                "precision: nf4."
            )

    def fingerprint(self, model: LocalModel) -> tuple[str, ...]:
        # Replies that are stored without this mark may lack their chat template or reasoning marks.
        tekken = model.checkpoint and _has_tekken(model.checkpoint.sources[0])
        return *super().fingerprint(model), *(["tekken"] if tekken else [])

    def prepare(self, model: LocalModel) -> None:
        assert model.checkpoint
        self.check_loadable(model)
        assemble(model.checkpoint)
        check_sound(model.checkpoint)

    def check_loadable(self, model: LocalModel) -> None:
        """Raise `InputError` if its configuration, which comes before the weights, rules it out."""
        from harness_adapters.shared.loading import check_fits

        check_fits(model)

    def open(self, model: LocalModel, harness: Harness, logs: Path) -> Session:
        return harness.open(model, logs)

    def cannot_run(self, model: LocalModel, harness: Harness, variant: Variant) -> str | None:
        return harness.cannot_run(model, variant)

    def packages(self, model: LocalModel, harness: Harness) -> list[str]:
        names = ["torch", "transformers", "tokenizers"]
        names += ["bitsandbytes"] if model.precision in QUANTIZED else []
        return [*names, "peft"] if model.adapter else names


def checkpoint_of(entry: ModelEntry, runtime: Runtime) -> Checkpoint:
    """A model's checkpoint, which is found once, since all of a local folder's weights are read."""
    files = entry.id, entry.revision, entry.adapter, entry.adapter_revision
    if files not in runtime.found:
        runtime.found[files] = find_model(entry)
    checkpoint: Checkpoint = runtime.found[files]
    return checkpoint


def _refuse_hosted_name(name: str) -> None:
    for provider, pattern in _HOSTED_NAMES.items():
        found = re.fullmatch(rf"(?:{provider}/)?((?:{pattern})[^/]*)", name, re.I)
        if found and not Path(name).is_dir():
            raise InputError(
                f"this is the name of a hosted model. Give its provider, as in "
                f"{provider}:{found[1]}, or the url of a server that has it."
            )


def _has_tekken(checkpoint: Checkpoint) -> bool:
    """Whether it has Mistral's tekken tokenizer, going by the one file that is fetched at first."""
    config = json.loads((checkpoint.folder / "config.json").read_bytes())
    is_mistral = str(config.get("model_type")).startswith(("mistral", "ministral"))
    return is_mistral and config.get("vocab_size") == _TEKKEN_TOKENS


class StockBackend(CheckpointBackend):
    """Each harness's own code for a transformers model."""

    name = STOCK_BACKEND
    priority = 1
    stock = True

    def runs_in(self, harness: Harness) -> bool:
        return True


class ServerBackend(Backend[ServedModel]):
    """Each harness's own client of an OpenAI-compatible chat API."""

    name = "server"
    priority = 1
    remote = takes_options = thinks = True

    def accepts(self, entry: ModelEntry) -> bool:
        return entry.url is not None and entry.provider is None

    def runs_in(self, harness: Harness) -> bool:
        return harness.client_packages is not None

    def check(
        self, entry: ModelEntry, precisions: Sequence[Precision | None], harness: Harness
    ) -> None:
        assert entry.served
        if entry.url == NO_ADDRESS:
            raise InputError("a card keeps no address. Put your server's in url.")
        if harness.client_packages is None:
            raise InputError(f"{harness.name} reaches no servers. Choose another with --harness.")
        if taken := _SET_BY_US & {*(entry.options or ())}:
            raise InputError(f"options: the envelope sets {min(taken)}. Remove it.")
        require_packages(*harness.client_packages)
        entry.served.key()

    def unsupported(self, precision: Precision | None, variant: Variant) -> str | None:
        if precision:
            return "a server chooses its own precision"
        if variant.task and variant.decoding is None:
            return "a task's own candidates are scored only on a local model"
        if variant.task and (why := variant.task.lacks.get("server")):
            return why
        if variant.plain:
            return "a chat API applies its own chat template, so it can't read a plain transcript"
        if variant.decoding and variant.decoding.top_k:
            return "top_k is no part of the chat API, and a server may ignore it without a word"
        return None

    def resolve(
        self, entry: ModelEntry, precision: Precision | None, harness: Harness, runtime: Runtime
    ) -> ServedModel:
        assert entry.served
        return replace(entry.served, revision=entry.served.identity(entry.name))

    def open(self, model: ServedModel, harness: Harness, logs: Path) -> Session:
        return harness.connect(model, logs)

    def packages(self, model: ServedModel, harness: Harness) -> Sequence[str]:
        return harness.client_packages or ()

    def items_per_call(self, model: ServedModel, harness: Harness) -> int:
        # Each call ends by waiting for its slowest request.
        return _LARGEST_SERVED_CALL


@hookimpl
def safetyrepro_backends() -> list[Backend[Any]]:
    return [StockBackend(), ServerBackend()]
