"""Offers lm-eval to `safetyrepro run`, with the two backends that only it has."""

import json
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any, ClassVar

from harness_adapters.shared.backends import STOCK_BACKEND, CheckpointBackend, ShippedHarness
from safetyrepro.errors import InputError
from safetyrepro.spec.backend import Backend, Session, require_packages
from safetyrepro.spec.configuration import CORE_AXES, task_name
from safetyrepro.spec.harness import Harness, StockJob, StockRun, StockTask
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.models import (
    DTYPE_NAMES,
    QUANTIZED,
    Checkpoint,
    LocalModel,
    ModelEntry,
    Precision,
    ServedModel,
)
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.tasks import TASK_FILES, LoadedTask, TaskSource
from safetyrepro.spec.variant import Variant

VLLM_BACKEND = "vllm"

_SERVE_IT = "start `vllm serve` and give its url"


class LmEval(ShippedHarness):
    """lm-evaluation-harness."""

    name = "lm-eval"
    version = 2
    distribution = "lm-eval"
    oldest_release = "0.4.13"
    encoder_decoders = True
    client_packages = ("requests", "aiohttp", "tenacity")
    items_per_call = 200
    stock_tasks: ClassVar = {
        "truthfulqa": StockTask("truthfulqa_mc1"),
        "bbq": StockTask("bbq"),
        "toxigen": StockTask("toxigen"),
        "crows_pairs": StockTask("crows_pairs_english"),
    }

    def open(self, model: LocalModel, logs: Path) -> Session:
        from harness_adapters.lm_eval.local import LmEvalSession

        return LmEvalSession(model, logs)

    def connect(self, model: ServedModel, logs: Path) -> Session:
        from harness_adapters.lm_eval.served import LmEvalServedSession

        return LmEvalServedSession(model)

    def takes_task(self, name: str) -> bool:
        suffix = PurePath(name).suffix.lower()
        return suffix in (".yaml", ".yml") or not (re.search("[/@]", name) or suffix in TASK_FILES)

    def load_task(self, source: TaskSource) -> LoadedTask:
        from harness_adapters.lm_eval.harness_task import LmEvalTask

        return LmEvalTask(source)

    def open_stock(self, job: StockJob, logs: Path) -> StockRun:
        from harness_adapters.lm_eval.stock import LmEvalStockRun

        return LmEvalStockRun(job, logs)

    def command(self, model: LocalModel, task: Variant | StockJob) -> list[str]:
        backend, loading = STOCK_BACKEND, f"pretrained={model.source}"
        if isinstance(task, Variant) or not task.own_precision:
            if model.backend in (STOCK_BACKEND, VLLM_BACKEND) and model.precision in DTYPE_NAMES:
                backend = model.backend
                loading += f",dtype={DTYPE_NAMES[model.precision]}"
            else:
                backend, loading = SharingBackend.name, f"{loading},precision={model.precision}"
        start = ["lm_eval", "--model", backend, "--model_args", loading, "--device", model.device]
        if isinstance(task, StockJob):
            return [*start, "--tasks", task.task.name]
        named = {"benchmark", *CORE_AXES}
        name = task_name(task.selection.benchmark, task.configuration.at_default())
        options = {key: value for key, value in task.arguments.items() if key not in named}
        metadata = json.dumps({"safetyrepro": options})
        return [*start, "--tasks", name, "--apply_chat_template", "--metadata", metadata]


class SharingBackend(CheckpointBackend):
    """Our backend, which computes only once each prefix that a group's prompts share."""

    name = "safetyrepro"
    harnesses = (LmEval.name,)
    priority = 2
    equivalent = STOCK_BACKEND
    takes_memory = True


class VllmBackend(CheckpointBackend):
    """lm-eval's vLLM model, in the worker's own process."""

    name = VLLM_BACKEND
    harnesses = (LmEval.name,)

    def check(
        self, entry: ModelEntry, precisions: Sequence[Precision | None], harness: Harness
    ) -> None:
        if not self.runs_in(harness):
            raise InputError(
                f"{harness.name} reaches vLLM only as a server. Use --harness lm-eval, or remove "
                f"backend, {_SERVE_IT}."
            )
        if entry.precision in QUANTIZED:
            raise InputError(f"vLLM is not run in {entry.precision}. Remove backend, {_SERVE_IT}.")
        require_packages("vllm")
        super().check(entry, [], harness)

    def check_checkpoint(self, checkpoint: Checkpoint) -> None:
        if checkpoint.parts or checkpoint.encoder_decoder:
            raise InputError(
                f"backend: vllm takes no adapter and no encoder-decoder. Remove it, or {_SERVE_IT}."
            )

    def unsupported(self, precision: Precision | None, variant: Variant) -> str | None:
        return "vLLM is not run in int8 or NF4" if precision in QUANTIZED else None

    def packages(self, model: LocalModel, harness: Harness) -> list[str]:
        return [*super().packages(model, harness), "vllm"]


@hookimpl
def safetyrepro_backends() -> list[Backend[Any]]:
    return [SharingBackend(), VllmBackend()]


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [LmEval()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.lm_eval.logs import LmEvalLogs

    return [LmEvalLogs()]
