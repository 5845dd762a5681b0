"""Runs a sweep's cells through `inspect_ai.eval` and its `hf` provider."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inspect_ai.model import Model, get_model

from harness_adapters.inspect_ai.running import run_jobs
from harness_adapters.shared.precision import loading_arguments
from safetyrepro.spec.harness import Job, LocalModel, Tick
from safetyrepro.spec.response import Response


class InspectSession:
    def __init__(self, model: LocalModel, logs: Path) -> None:
        self._logs = logs
        self._batch_size = model.stock_batch_size
        self._model = load_model(model)

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        return run_jobs(jobs, self._model, self._batch_size, self._logs, tick)


def load_model(model: LocalModel, *, own_precision: bool = False, **arguments: Any) -> Model:
    if not own_precision:
        arguments |= loading_arguments(model.precision, model.device)
    arguments |= {"model_path": str(model.folder), "device": model.device}
    return get_model(f"hf/{model.title}", memoize=False, **arguments)
