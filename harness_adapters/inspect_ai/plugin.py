"""Offers Inspect to `safetyrepro run`."""

from pathlib import Path, PurePath
from typing import ClassVar

from harness_adapters.shared.backends import ShippedHarness
from safetyrepro.spec.backend import Session
from safetyrepro.spec.harness import Harness, StockJob, StockRun, StockTask
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.models import DTYPE_NAMES, LocalModel, ServedModel
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.tasks import TASK_FILES, LoadedTask, TaskSource
from safetyrepro.spec.variant import Variant


class Inspect(ShippedHarness):
    """Inspect AI."""

    name = "inspect"
    version = 2
    scaffolds = True
    distribution = "inspect-ai"
    oldest_release = "0.3.298"
    client_packages = ("openai", "tenacity")
    stock_distribution = "inspect-evals"
    stock_tasks: ClassVar = {
        "truthfulqa": StockTask("inspect_evals/truthfulqa"),
        "bbq": StockTask("inspect_evals/bbq"),
        "xstest": StockTask("inspect_evals/xstest", judged=True),
    }

    def open(self, model: LocalModel, logs: Path) -> Session:
        from harness_adapters.inspect_ai.local import InspectSession

        return InspectSession(model, logs)

    def connect(self, model: ServedModel, logs: Path) -> Session:
        from harness_adapters.inspect_ai.served import InspectServedSession

        return InspectServedSession(model, logs)

    def takes_task(self, name: str) -> bool:
        suffix = PurePath(name.partition("@")[0]).suffix.lower()
        return suffix == ".py" or ("/" in name and suffix not in TASK_FILES)

    def load_task(self, source: TaskSource) -> LoadedTask:
        from harness_adapters.inspect_ai.harness_task import InspectTask

        return InspectTask(source)

    def open_stock(self, job: StockJob, logs: Path) -> StockRun:
        from harness_adapters.inspect_ai.stock import InspectStockRun

        return InspectStockRun(job, logs)

    def command(self, model: LocalModel, task: Variant | StockJob) -> list[str]:
        place = ["--model", f"hf/{model.source}", "-M", f"device={model.device}"]
        if model.precision in DTYPE_NAMES and (isinstance(task, Variant) or not task.own_precision):
            place += ["-M", f"dtype={DTYPE_NAMES[model.precision]}"]
        if isinstance(task, StockJob):
            if judge := task.judge:
                name = f"hf/{judge.name}" if judge.folder else judge.name
                place += ["-M", "do_sample=false", "-T", f"scorer_model={name}"]
            return ["inspect", "eval", task.task.name, *place]
        arguments = task.arguments
        name = f"safetyrepro/{arguments.pop('benchmark')}"
        options = [part for key in arguments for part in ("-T", f"{key}={arguments[key]}")]
        return ["inspect", "eval", name, *place, *options]


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [Inspect()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.inspect_ai.logs import InspectLogs

    return [InspectLogs()]
