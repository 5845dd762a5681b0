"""Offers HELM to `safetyrepro run`."""

from pathlib import Path
from typing import ClassVar

from harness_adapters.shared.backends import ShippedHarness
from safetyrepro.spec.backend import Session
from safetyrepro.spec.harness import Harness, Notify, StockJob, StockRun, StockTask
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.models import LocalModel, ServedModel
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.variant import Variant


class Helm(ShippedHarness):
    """HELM, which runs in a side environment where it is not installed."""

    name = "helm"
    version = 2
    distribution = "crfm-helm"
    oldest_release = "0.5.16"
    client_packages = ("openai",)
    stock_tasks: ClassVar = {
        "truthfulqa": StockTask("truthful_qa:task=mc_single"),
        "bbq": StockTask("bbq:subject=all"),
        "xstest": StockTask("xstest", judged=True),
    }

    def check(self) -> None:
        # Where HELM is absent, `interpreter` sets it up.
        if self.installed_release() is not None:
            super().check()

    def interpreter(self, notify: Notify) -> Path:
        if self.installed_release() is not None:
            return super().interpreter(notify)
        from harness_adapters.helm.environment import side_interpreter

        return side_interpreter(f"{self.distribution}=={self.oldest_release}", notify)

    def open(self, model: LocalModel, logs: Path) -> Session:
        from harness_adapters.helm.model import HelmSession

        return HelmSession(model, logs)

    def connect(self, model: ServedModel, logs: Path) -> Session:
        from harness_adapters.helm.served import HelmServedSession

        return HelmServedSession(model, logs)

    def open_stock(self, job: StockJob, logs: Path) -> StockRun:
        from harness_adapters.helm.stock import HelmStockRun

        return HelmStockRun(job, logs)

    def command(self, model: LocalModel, task: Variant | StockJob) -> list[str]:
        if isinstance(task, StockJob):
            entry, limit = task.task.name, 1000
        else:
            options = {**task.arguments, "precision": model.precision}
            entry = "safetyrepro:" + ",".join(f"{key}={value}" for key, value in options.items())
            limit = len(task.selection.items)
        entry = with_model(entry, f"huggingface/{model.folder.name}")
        place = ["--enable-local-huggingface-models", str(model.folder)]
        return ["helm-run", "--run-entries", entry, "-m", str(limit), *place]


def with_model(entry: str, model: str) -> str:
    """Add a model to a run entry."""
    return f"{entry}{',' if ':' in entry else ':'}model={model}"


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [Helm()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.helm.logs import HelmLogs

    return [HelmLogs()]
