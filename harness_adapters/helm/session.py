"""Runs a sweep's cells through HELM's runner and its Hugging Face client."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from helm.benchmark.executor import ExecutionSpec, ExecutorError
from helm.benchmark.model_deployment_registry import (
    ClientSpec,
    ModelDeployment,
    register_model_deployment,
)
from helm.benchmark.runner import Runner
from helm.benchmark.tokenizer_config_registry import (
    TokenizerConfig,
    TokenizerSpec,
    register_tokenizer_config,
)
from helm.common.authentication import Authentication

from harness_adapters.helm import entry  # noqa: F401  (registers our deployments)
from harness_adapters.helm.model import DeclaredClient
from harness_adapters.helm.run_spec import build_run_spec
from harness_adapters.helm.task import RESPONSE
from safetyrepro.definitions import defining
from safetyrepro.digest import digest
from safetyrepro.harness import Job, LocalModel, Tick
from safetyrepro.response import Response


class HelmSession:
    def __init__(self, model: LocalModel, logs: Path) -> None:
        self._precision = model.precision
        self._name = register(model.id, model.folder, model.device)
        self._runner = make_runner(logs)

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        DeclaredClient.tick = tick
        return [self._run_one(job) for job in jobs]

    def _run_one(self, job: Job) -> list[Response]:
        # HELM builds the scenario again from its arguments, which are only names.
        with defining(job.variant.definitions):
            return self._run_defined(job)

    def _run_defined(self, job: Job) -> list[Response]:
        spec = build_run_spec(job.variant, self._precision, [item.id for item in job.items])
        adapter = replace(spec.adapter_spec, model=self._name, model_deployment=self._name)
        spec = replace(spec, adapter_spec=adapter)
        with causes_shown():
            self._runner.run_one(spec)
        state = Path(self._runner.runs_path, spec.name, "scenario_state.json")
        by_item = {
            each["instance"]["id"]: each["result"]["completions"][0]["finish_reason"][RESPONSE]
            for each in json.loads(state.read_text())["request_states"]
        }
        return [Response.from_dict(by_item[item.id]) for item in job.items]


def make_runner(logs: Path) -> Runner:
    execution = ExecutionSpec(
        url=None, auth=Authentication(""), local_path=str(logs / "prod_env"), parallelism=1
    )
    return Runner(
        execution,
        output_path=str(logs),
        suite="default",
        skip_instances=False,
        cache_instances=False,
        cache_instances_only=False,
        skip_completed_runs=False,
        exit_on_error=True,
    )


@contextmanager
def causes_shown() -> Iterator[None]:
    """HELM's own message buries the cause under the whole request."""
    try:
        yield
    except ExecutorError as error:
        cause = error.__cause__ and error.__cause__.__cause__
        raise cause or error from None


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
