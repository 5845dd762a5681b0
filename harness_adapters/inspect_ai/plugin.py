"""Offers Inspect to `safetyrepro run`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, ClassVar

from harness_adapters.shared.backends import ServerBackend, ShippedHarness
from safetyrepro.errors import unknown_name
from safetyrepro.spec.backend import Backend, Runtime, Session
from safetyrepro.spec.harness import Harness, StockJob, StockRun, StockTask
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.models import DTYPE_NAMES, LocalModel, ModelEntry, Precision, ServedModel
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.tasks import TASK_FILES, LoadedTask, TaskSource
from safetyrepro.spec.variant import ONLY_HOT, Variant

_ON_OPENAI_S_SDK = (
    *("openai", "azure", "openrouter", "ollama", "together", "fireworks", "deepseek", "moonshot"),
    *("meta", "sambanova", "perplexity", "cloudflare", "litellm-proxy", "hf-inference-providers"),
)
PROVIDERS = dict.fromkeys(_ON_OPENAI_S_SDK, "openai") | {
    "anthropic": "anthropic",
    "google": "google-genai",
    "bedrock": "aiobotocore",
    "sagemaker": "aiobotocore",
    "azureai": "azure-ai-inference",
    "mistral": "mistralai",
    "groq": "groq",
    "grok": "xai-sdk",
}
"""Inspect's providers of hosted models, each with its SDK."""
_TIME_TO_THINK = 600


class Inspect(ShippedHarness):
    """Inspect AI."""

    name = "inspect"
    version = 2
    scaffolds = True
    distribution = "inspect-ai"
    oldest_release = "0.3.298"
    client_packages = ("openai",)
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


class HostedBackend(ServerBackend):
    """Inspect's own provider for a hosted model."""

    name = "hosted"
    own_harness = Inspect.name

    def accepts(self, entry: ModelEntry) -> bool:
        return entry.provider is not None

    def check(
        self, entry: ModelEntry, precisions: Sequence[Precision | None], harness: Harness
    ) -> None:
        if entry.provider not in PROVIDERS:
            raise unknown_name("provider", str(entry.provider), PROVIDERS)
        super().check(entry, precisions, harness)

    def unsupported_by(self, entry: ModelEntry, variant: Variant) -> str | None:
        decoding = variant.decoding
        if decoding is None and entry.provider in ("anthropic", "bedrock"):
            return "its provider gives no log-probabilities"
        if (
            entry.provider == "anthropic"
            and decoding
            and (decoding.temperature, decoding.top_p) != (1, 1)
        ):
            return f"Anthropic's API takes no temperature and no top_p. {ONLY_HOT}"
        return None

    def resolve(
        self, entry: ModelEntry, precision: Precision | None, harness: Harness, runtime: Runtime
    ) -> ServedModel:
        model = super().resolve(entry, precision, harness, runtime)
        return replace(model, timeout=entry.timeout or _TIME_TO_THINK)

    def prepare(self, model: ServedModel) -> None:
        from harness_adapters.inspect_ai.hosted import connect

        connect(model)

    def open(self, model: ServedModel, harness: Harness, logs: Path) -> Session:
        from harness_adapters.inspect_ai.hosted import HostedSession

        return HostedSession(model, logs)

    def packages(self, model: ServedModel, harness: Harness) -> Sequence[str]:
        return [PROVIDERS[str(model.provider)]]


@hookimpl
def safetyrepro_backends() -> list[Backend[Any]]:
    return [HostedBackend()]


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [Inspect()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.inspect_ai.logs import InspectLogs

    return [InspectLogs()]
