"""A study's model in one harness: which backend runs it, and the keys of its replies."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.runner.checkpoints import local_model
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Backend, Runtime, releases
from safetyrepro.spec.facts import Hardware
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.models import (
    EVERY_GPU,
    REMOTE_DEVICE,
    Checkpoint,
    LocalModel,
    Model,
    ModelEntry,
    Precision,
)

_GIB = 2**30


@dataclass(frozen=True)
class ModelSpec:
    """A resolved model, under its name in the study, in one harness."""

    name: str
    resolved: Model
    harness: str
    adapter_version: int
    backend_fingerprint: tuple[str, ...] = ()
    precision_varies: bool = False
    """Whether its precision is a level of the envelope, and so no part of what its name means."""
    beside: str | None = None
    """The harness of the models that it is compared with, where its backend needs another."""

    @property
    def backend(self) -> Backend[Any]:
        return registry.find("backend", self.resolved.backend, registry.backends())

    @property
    def local(self) -> LocalModel:
        """The model, for work that is only ever given a checkpoint."""
        assert isinstance(self.resolved, LocalModel)
        return self.resolved

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.resolved.checkpoint if isinstance(self.resolved, LocalModel) else None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of its weights and precision, whatever runs them."""
        return self.resolved.fingerprint

    @cached_property
    def key(self) -> str:
        """A digest of everything about it that a reply depends on."""
        backend = self.resolved.backend, *self.backend_fingerprint
        return digest(self.fingerprint, self.harness, self.adapter_version, *backend)

    @property
    def full_name(self) -> str:
        return f"{self.name} ({self.resolved.precision})" if self.precision_varies else self.name

    @property
    def label(self) -> str:
        return f"{self.full_name} in {self.harness}"


def find_harness(name: str) -> Harness:
    return registry.find("harness", name, registry.harnesses())


def choose_backend(
    entry: ModelEntry,
    harness: Harness,
    runtime: Runtime | None = None,
    precisions: Sequence[Precision | None] = (),
) -> Backend[Any]:
    """The backend that a model names, or else `--backend`'s, or else the default for its kind.

    With no `runtime`, it is the default on a CPU.
    """
    runtime = runtime or Runtime("cpu")
    backends, preferred = registry.backends(), runtime.backend
    able = {name: backend for name, backend in backends.items() if backend.runs_in(harness)}
    local = [name for name, backend in able.items() if not backend.remote]
    if preferred and preferred not in local:
        raise unknown_name(f"{harness.name} backend", preferred, local)
    with located(f'model "{entry.name}"'):
        if entry.backend:
            named = registry.find("backend", entry.backend, backends)
            if not named.accepts(entry):
                kinds = {
                    "a provider": entry.provider,
                    "a url": entry.url,
                    "an adapter": entry.adapter,
                }
                kind = next((kind for kind, given in kinds.items() if given), "no url")
                raise InputError(
                    f"backend: {named.name} does not run this model, which has {kind}. Remove "
                    "backend, or name another."
                )
            return named
        if preferred and able[preferred].accepts(entry):
            return able[preferred]
        defaults = [b for b in backends.values() if b.priority > 0 and b.accepts(entry)]
        defaults = [
            b for b in defaults if not b.runs_in(harness) or b.suits(entry, precisions, runtime)
        ]
        if not defaults:
            raise InputError("no installed backend runs such a model. Name one with backend.")
        # One that doesn't run in this harness will say so, and what to do, when it is checked.
        return max(defaults, key=lambda b: (b.runs_in(harness), b.priority, b.name))


def stock_backend() -> str:
    """The name of the backend that is the harnesses' own code for a checkpoint."""
    return next(name for name, backend in registry.backends().items() if backend.stock)


def resolve_model(
    entry: ModelEntry,
    precision: Precision | None,
    harness: Harness,
    backend: Backend[Any],
    runtime: Runtime,
) -> ModelSpec:
    """Have a backend find a study's model."""
    with located(f'model "{entry.id}"'):
        found = backend.resolve(entry, precision, harness, runtime)
        if not (isinstance(found, Model) and isinstance(found.revision, str) and found.revision):
            raise InputError(
                f"the {backend.name} backend gave no Model with a revision, so its replies could "
                "be taken for other weights'. Mend its plugin."
            )
    return _spec(
        entry.name,
        replace(found, label=entry.revision, options=dict(entry.options or {})),
        harness,
        backend,
    )


def stored_model(
    name: str, header: Mapping[str, Any], checkpoint: Checkpoint | None, runtime: Runtime
) -> ModelSpec:
    """The model of a stored cell as it is today. Without a checkpoint, its backend finds it."""
    harness = find_harness(header["harness"])
    backend = registry.find("backend", header["backend"], registry.backends())
    label, precision = header.get("resolved", {}).get("label"), header["precision"]
    named = {"revision": label, "backend": backend.name, "options": header.get("options")}
    entry = ModelEntry(id=header["model"], name=name, **named)
    harness.check()
    backend.check(entry, [precision], harness)
    if checkpoint is None:
        return resolve_model(entry, precision, harness, backend, runtime)
    found = replace(
        local_model(checkpoint, precision, runtime), id=entry.id, options=header.get("options", {})
    )
    return _spec(name, found, harness, backend)


def _spec(name: str, found: Model, harness: Harness, backend: Backend[Any]) -> ModelSpec:
    found = replace(found, backend=backend.name)
    return ModelSpec(name, found, harness.name, harness.version, tuple(backend.fingerprint(found)))


def origin_here(harness: Harness, model: Model, *, stock: bool = False) -> dict[str, Any]:
    """The machine and packages that make a model's replies. It names no host and no user."""
    backend = registry.backends()[model.backend]
    packages = releases(["safetyrepro", harness.distribution, *backend.packages(model, harness)])
    if backend.remote:  # Nothing is known of the server's machine, and this one decides no reply.
        return {"device": REMOTE_DEVICE, "packages": packages}
    chat = harness.chat(model) if isinstance(model, LocalModel) else None
    device = model.device or "cpu"
    return {
        "device": device,
        "packages": (harness.packages(stock=True) if stock else {}) | packages,
        "hardware": _hardware(device).model_dump(),
        "batch_size": model.batch_size,
        "chat": chat and chat.model_dump(),
    }


def _hardware(device: str) -> Hardware:
    import psutil

    return Hardware(
        processor=_processor(),
        cores=os.cpu_count(),
        memory_gib=round(psutil.virtual_memory().total / _GIB, 1),
        accelerator=_accelerator(device),
        system=f"{platform.system()} {platform.machine()}",
        python=platform.python_version(),
    )


def _processor() -> str:
    # On Linux, Python's own answer is only the architecture.
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.M):
            return named[1]
    return platform.processor() or platform.machine()


def _accelerator(device: str) -> str | None:
    if not device.startswith(("cuda", EVERY_GPU)):
        return None if device == "cpu" else device.partition(":")[0]
    import torch

    # vLLM's worker sees only its own GPUs, so a number may mean nothing there.
    gpus, number = torch.cuda.device_count(), int(device.partition(":")[2] or 0)
    gpu = torch.cuda.get_device_properties(number if number < gpus else 0)
    runtime = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    several = f"{gpus} × " * (device == EVERY_GPU)
    return f"{several}{gpu.name}, {gpu.total_memory / _GIB:.0f} GiB, {runtime}"
