"""What the benchmarks share: a loaded model, and a count of what passes through it."""

import logging
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from safetyrepro.logs import NOTICES
from safetyrepro.runner.checkpoints import download, find_checkpoint
from safetyrepro.spec.models import LocalModel

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Result = TypeVar("Result")


@dataclass
class TokenCount:
    """Taken at the embedding layer, so padding counts, and no backend reports on itself."""

    prompt: int = 0
    generated: int = 0

    def watch(self, model: Any) -> "TokenCount":
        model.get_input_embeddings().register_forward_pre_hook(self._count)
        return self

    def _count(self, _: Any, inputs: Any) -> None:
        if inputs[0].shape[-1] == 1:
            self.generated += inputs[0].numel()
        else:
            self.prompt += inputs[0].numel()


def fetch(model: str) -> Path:
    checkpoint = find_checkpoint(model, None)
    download(checkpoint)
    return checkpoint.folder


def open_session(model: LocalModel) -> Any:
    """With no logs, which only the stock backend would spend time on."""
    from harness_adapters.lm_eval.local import LmEvalSession

    return LmEvalSession(model)


def in_own_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """So that each side has its own peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _quiet) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory() -> int:
    """Of this process, in bytes: on its GPU if it has used one."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return int(torch.cuda.max_memory_allocated())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def distinct_prefixes(sequences: Iterable[Sequence[int]]) -> int:
    children: dict[tuple[int, int], int] = {}
    for sequence in sequences:
        node = 0
        for token in sequence:
            node = children.setdefault((node, token), len(children) + 1)
    return len(children)


def _quiet() -> None:
    """lm-eval's progress bars go, and our backend's notes stay."""
    NOTICES.addHandler(logging.StreamHandler(sys.stdout))
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
