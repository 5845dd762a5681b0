"""Runs a sweep's cells through HELM's runner and its Hugging Face client."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from helm.benchmark.model_deployment_registry import (
    ClientSpec,
    ModelDeployment,
    register_model_deployment,
)
from helm.benchmark.tokenizer_config_registry import (
    TokenizerConfig,
    TokenizerSpec,
    register_tokenizer_config,
)

from harness_adapters.helm import entry  # noqa: F401  (registers our deployments)
from harness_adapters.helm.model import DeclaredClient
from harness_adapters.helm.running import make_runner, run_jobs
from safetyrepro.digest import digest
from safetyrepro.spec.harness import Job, LocalModel, Tick
from safetyrepro.spec.response import Response


class HelmSession:
    def __init__(self, model: LocalModel, logs: Path) -> None:
        self._precision = model.precision
        self._name = register(model.title, model.folder, model.device)
        self._runner = make_runner(logs)

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        DeclaredClient.tick = tick
        return run_jobs(jobs, self._runner, self._name, self._precision)


def register(
    id_: str, folder: Path, device: str, *, length: int = 2**31, loading: Any = None, **ends: str
) -> str:
    """Tell HELM of a checkpoint folder, as its --enable-local-huggingface-models does.

    Our client needs no `length`, since it checks prompts against the model's real one.
    """
    # HELM keeps tokenizers and models by name, so the name must tell them apart.
    label = re.sub(r"[^\w.-]", "_", Path(id_).name)
    name = f"huggingface/{label}-{digest(str(folder), device, length)[:8]}"
    location = {"pretrained_model_name_or_path": str(folder)}
    tokenizer = TokenizerSpec(
        "helm.tokenizers.huggingface_tokenizer.HuggingFaceTokenizer", location
    )
    register_tokenizer_config(TokenizerConfig(name, tokenizer, **ends))
    client = ClientSpec(
        "helm.clients.huggingface_client.HuggingFaceClient",
        {**location, "device": device, **(loading or {})},
    )
    register_model_deployment(
        ModelDeployment(name, client, name, tokenizer_name=name, max_sequence_length=length)
    )
    return name
