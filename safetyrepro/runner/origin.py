"""Where replies are made, as the worker that makes them sees it."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetyrepro.spec.endpoint import SERVER_BACKEND
from safetyrepro.spec.facts import Hardware
from safetyrepro.spec.harness import QUANTIZED, VLLM_BACKEND, Harness, LocalModel, releases

_GIB = 2**30


def origin_here(harness: Harness, model: LocalModel, *, stock: bool = False) -> dict[str, Any]:
    """It names no host and no user."""
    chat = harness.chat(model)
    return {
        "device": model.device,
        "packages": harness.packages(stock=stock) | _loader_packages(model),
        "hardware": _hardware(model.device).model_dump(),
        "batch_size": model.batch_size,
        "chat": chat and chat.model_dump(),
    }


def origin_of_client(harness: Harness) -> dict[str, Any]:
    """Nothing is known of the server's machine, and this one's decides no reply."""
    names = ["safetyrepro", harness.distribution, *(harness.client_packages or ())]
    return {"device": SERVER_BACKEND, "packages": releases(names)}


def _loader_packages(model: LocalModel) -> dict[str, str]:
    names = ["tokenizers", "bitsandbytes"] if model.precision in QUANTIZED else ["tokenizers"]
    names += ["peft"] * bool(model.adapter) + ["vllm"] * (model.backend == VLLM_BACKEND)
    return {name: version(name) for name in names}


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
    if not device.startswith("cuda"):
        return None if device == "cpu" else device.partition(":")[0]
    import torch

    gpu = torch.cuda.get_device_properties(device)
    runtime = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    return f"{gpu.name}, {gpu.total_memory / _GIB:.0f} GiB, {runtime}"
