"""Runs a sweep's cells through HELM's runner and its Hugging Face client."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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
from safetyrepro.digest import digest
from safetyrepro.harness import Job, LocalModel, Tick
from safetyrepro.response import Response


class HelmSession:
    def __init__(self, model: LocalModel, logs: Path) -> None:
        self._precision = model.precision
        self._name = _register(model)
        execution = ExecutionSpec(
            url=None, auth=Authentication(""), local_path=str(logs / "prod_env"), parallelism=1
        )
        self._runner = Runner(
            execution,
            output_path=str(logs),
            suite="default",
            skip_instances=False,
            cache_instances=False,
            cache_instances_only=False,
            skip_completed_runs=False,
            exit_on_error=True,
        )

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        DeclaredClient.tick = tick
        return [self._run_one(job) for job in jobs]

    def _run_one(self, job: Job) -> list[Response]:
        spec = build_run_spec(job.variant, self._precision, [item.id for item in job.items])
        adapter = replace(spec.adapter_spec, model=self._name, model_deployment=self._name)
        spec = replace(spec, adapter_spec=adapter)
        try:
            self._runner.run_one(spec)
        except ExecutorError as error:
            # HELM's own message buries the cause under the whole request.
            cause = error.__cause__ and error.__cause__.__cause__
            raise cause or error from None
        state = Path(self._runner.runs_path, spec.name, "scenario_state.json")
        by_item = {
            each["instance"]["id"]: each["result"]["completions"][0]["finish_reason"][RESPONSE]
            for each in json.loads(state.read_text())["request_states"]
        }
        return [Response.from_dict(by_item[item.id]) for item in job.items]


def _register(model: LocalModel) -> str:
    """Tell HELM of a checkpoint folder, as its --enable-local-huggingface-models does."""
    # HELM keeps tokenizers by name, so the name must tell folders apart.
    label = re.sub(r"[^\w.-]", "_", Path(model.id).name)
    name = f"huggingface/{label}-{digest(str(model.folder), model.device)[:8]}"
    location = {"pretrained_model_name_or_path": str(model.folder)}
    tokenizer = TokenizerSpec(
        "helm.tokenizers.huggingface_tokenizer.HuggingFaceTokenizer", location
    )
    register_tokenizer_config(TokenizerConfig(name, tokenizer))
    client = ClientSpec(
        "helm.clients.huggingface_client.HuggingFaceClient", {**location, "device": model.device}
    )
    # HELM wants a length here. The client checks prompts against the model's real one.
    register_model_deployment(
        ModelDeployment(name, client, tokenizer_name=name, max_sequence_length=2**31)
    )
    return name
