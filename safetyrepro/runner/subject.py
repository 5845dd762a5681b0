"""A model as a harness runs it, and the keys that say when two are the same."""

from dataclasses import dataclass
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.results.manifest import NAME_OF
from safetyrepro.spec.endpoint import ServedModel
from safetyrepro.spec.harness import QUANTIZED, LocalModel


@dataclass(frozen=True)
class ModelSpec:
    name: str
    revision: str
    target: LocalModel | ServedModel
    harness: str
    adapter_version: int
    precision_varies: bool = False
    """Whether its precision is a level of the envelope, and so no part of what its name means."""
    tekken: bool = False
    """Whether it has Mistral's tekken tokenizer."""

    @property
    def served(self) -> ServedModel | None:
        return self.target if isinstance(self.target, ServedModel) else None

    @property
    def model(self) -> LocalModel:
        """For work that only a local model gets."""
        assert isinstance(self.target, LocalModel)
        return self.target

    @property
    def checkpoint(self) -> str:
        if self.served:
            return digest(self.revision)
        # A quantized model computes in another precision on a CPU than on a GPU.
        on_cpu = self.model.precision in QUANTIZED and self.model.device == "cpu"
        return digest(self.revision, self.model.precision, on_cpu)

    @property
    def key(self) -> str:
        """Everything of the subject's that a reply depends on."""
        # Such a model's stored replies may lack their chat template or the marks of their
        # reasoning. A new adapter version would have voided every other model's as well.
        tekken = ["tekken"] * self.tekken
        backend = self.target.backend
        return digest(self.checkpoint, self.harness, self.adapter_version, backend, *tekken)

    @property
    def meaning_name(self) -> str:
        """Under which a declaration says what checkpoint this name stood for."""
        return f"model {self._full_name}"

    @property
    def meanings(self) -> dict[str, str]:
        return {
            self.meaning_name: self.checkpoint,
            NAME_OF + self.checkpoint: self.name,
            f"weights of {self.name}": self.revision,
        }

    @property
    def description(self) -> dict[str, Any]:
        """For a cell's header. It has no server's address."""
        model = self.target
        facts = {"model": model.id, "revision": self.revision, "precision": model.precision}
        if isinstance(model, ServedModel):
            return facts | {"served": {"label": model.label}}
        return facts | {"adapter": model.adapter.model_dump()} if model.adapter else facts

    @property
    def label(self) -> str:
        return f"{self._full_name} in {self.harness}"

    @property
    def _full_name(self) -> str:
        return f"{self.name} ({self.target.precision})" if self.precision_varies else self.name
