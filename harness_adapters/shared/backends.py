"""The backends that run in any harness: its own code for a checkpoint, and its server client."""

import json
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
_SMALLEST_SERVED_CALL = 16


class ShippedHarness(Harness):
    """A base for our three harnesses, which all lay out a chat as `ChatFormat` does."""

    def chat(self, model: LocalModel) -> Chat:
        from harness_adapters.shared.chat_format import chat_facts

        return chat_facts(model.folder)


class CheckpointBackend(Backend[LocalModel]):
    """A base for backends that load a transformers checkpoint, from the hub or a folder."""

    def accepts(self, entry: ModelEntry) -> bool:
        return entry.url is None

    def check(
        self, entry: ModelEntry, precisions: Sequence[Precision | None], harness: Harness
    ) -> None:
        super().check(entry, precisions, harness)
        require_packages("torch", "transformers", "accelerate")
        if any(precision in QUANTIZED for precision in precisions):
            require_packages("bitsandbytes")

    def unsupported(self, precision: Precision | None, variant: Variant) -> str | None:
        return None

    def resolve(
        self, entry: ModelEntry, precision: Precision | None, harness: Harness, runtime: Runtime
    ) -> LocalModel:
        files = entry.id, entry.revision, entry.adapter, entry.adapter_revision
        if files not in runtime.found:  # All of a local folder's weights are read.
            runtime.found[files] = find_model(entry)
        checkpoint = runtime.found[files]
        self.check_checkpoint(checkpoint)
        if checkpoint.quantization not in (None, precision):
            raise InputError(
                f"it is saved quantized ({checkpoint.quantization}), so it can't run in the "
                "study's precision. Name the unquantized model, or for NF4 set precision: nf4."
            )
        if checkpoint.encoder_decoder and not harness.encoder_decoders:
            raise InputError(f"{harness.name} runs no encoder-decoders. Use --harness lm-eval.")
        return local_model(checkpoint, precision, runtime)

    def check_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Raise `InputError` for a kind that this backend can't load."""
        return

    def fingerprint(self, model: LocalModel) -> tuple[str, ...]:
        # Such a model's stored replies may lack their chat template or the marks of their
        # reasoning. A new adapter version would have voided every other model's as well.
        tekken = model.checkpoint and _has_tekken(model.checkpoint.sources[0])
        return *super().fingerprint(model), *(["tekken"] if tekken else [])

    def prepare(self, model: LocalModel) -> None:
        assert model.checkpoint
        assemble(model.checkpoint)
        check_sound(model.checkpoint)

    def open(self, model: LocalModel, harness: Harness, logs: Path) -> Session:
        return harness.open(model, logs)

    def packages(self, model: LocalModel, harness: Harness) -> list[str]:
        names = ["torch", "transformers", "tokenizers"]
        names += ["bitsandbytes"] if model.precision in QUANTIZED else []
        return [*names, "peft"] if model.adapter else names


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
    remote = True

    def accepts(self, entry: ModelEntry) -> bool:
        return entry.url is not None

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
        require_packages(*harness.client_packages)
        entry.served.key()

    def unsupported(self, precision: Precision | None, variant: Variant) -> str | None:
        if precision:
            return "a server chooses its own precision"
        if variant.decoding is None:
            return "a chat API gives no log-probabilities for a chosen reply"
        if variant.task and (why := variant.task.lacks.get("server")):
            return why
        if variant.plain:
            return "a chat API applies its own chat template, so it can't read a plain transcript"
        if variant.decoding.top_k:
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
        # A small call soon shows that the server has changed its model.
        return max(_SMALLEST_SERVED_CALL, 4 * model.concurrency)


@hookimpl
def safetyrepro_backends() -> list[Backend[Any]]:
    return [StockBackend(), ServerBackend()]
