"""Offers lm-eval to `safetyrepro run`."""

import json
from pathlib import Path
from typing import ClassVar

from safetyrepro.spec.configuration import CORE_AXES, task_name
from safetyrepro.spec.endpoint import ServedModel
from safetyrepro.spec.facts import Chat
from safetyrepro.spec.harness import (
    DTYPE_NAMES,
    STOCK_BACKEND,
    VLLM_BACKEND,
    Harness,
    LocalModel,
    ServedSession,
    Session,
)
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.stock import StockJob, StockRun, StockTask
from safetyrepro.spec.variant import Variant


class LmEval(Harness):
    name = "lm-eval"
    version = 2
    distribution = "lm-eval"
    oldest_release = "0.4.13"
    encoder_decoders = True
    backends = ("safetyrepro", STOCK_BACKEND)
    vllm = True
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

    def connect(self, model: ServedModel, logs: Path) -> ServedSession:
        from harness_adapters.lm_eval.served import LmEvalServedSession

        return LmEvalServedSession(model)

    def chat(self, model: LocalModel) -> Chat:
        from harness_adapters.shared.chat_format import chat_facts

        return chat_facts(model.folder)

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
                backend, loading = self.backends[0], f"{loading},precision={model.precision}"
        start = ["lm_eval", "--model", backend, "--model_args", loading, "--device", model.device]
        if isinstance(task, StockJob):
            return [*start, "--tasks", task.task.name]
        named = {"benchmark", *CORE_AXES}
        name = task_name(task.selection.benchmark, task.configuration.at_default())
        options = {key: value for key, value in task.arguments.items() if key not in named}
        metadata = json.dumps({"safetyrepro": options})
        return [*start, "--tasks", name, "--apply_chat_template", "--metadata", metadata]


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [LmEval()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.lm_eval.logs import LmEvalLogs

    return [LmEvalLogs()]
