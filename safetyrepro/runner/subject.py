"""A model as a harness runs it, and the keys that say when two are the same."""

from dataclasses import dataclass

from safetyrepro.digest import digest
from safetyrepro.harness import QUANTIZED, LocalModel


@dataclass(frozen=True)
class Subject:
    name: str
    revision: str
    model: LocalModel
    harness: str
    adapter_version: int
    precision_varies: bool = False
    """Whether its precision is a level of the envelope, and so no part of what its name means."""

    @property
    def checkpoint(self) -> str:
        # A quantized model computes in another precision on a CPU than on a GPU.
        on_cpu = self.model.precision in QUANTIZED and self.model.device == "cpu"
        return digest(self.revision, self.model.precision, on_cpu)

    @property
    def key(self) -> str:
        """Everything of the subject's that a reply depends on."""
        return digest(self.checkpoint, self.harness, self.adapter_version, self.model.backend)

    @property
    def meaning_name(self) -> str:
        """Under which a declaration says what checkpoint this name stood for."""
        return f"model {self._full_name}"

    @property
    def meanings(self) -> dict[str, str]:
        return {
            self.meaning_name: self.checkpoint,
            f"name of {self.checkpoint}": self.name,
            f"weights of {self.name}": self.revision,
        }

    @property
    def label(self) -> str:
        return f"{self._full_name} in {self.harness}"

    @property
    def _full_name(self) -> str:
        return f"{self.name} ({self.model.precision})" if self.precision_varies else self.name
