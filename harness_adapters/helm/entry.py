"""How HELM finds us: the run entry `safetyrepro:`, and deployments named `safetyrepro/...`.

Those deployments put our client in the place of HELM's Hugging Face one, for our runs alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from helm.benchmark.adaptation.adapter_spec import ADAPT_CHAT, ADAPT_GENERATION, AdapterSpec
from helm.benchmark.metrics.metric import MetricSpec
from helm.benchmark.model_deployment_registry import (
    ClientSpec,
    ModelDeployment,
    get_model_deployment,
    model_deployment_generator,
)
from helm.benchmark.run_spec import RunSpec, run_spec_function
from helm.benchmark.scenarios.scenario import ScenarioSpec
from helm.common.object_spec import get_class_by_name

from harness_adapters.helm.internals import read_whole_answers, reads_messages
from harness_adapters.shared.chat_format import NEXT_PLAIN_TURN
from harness_adapters.shared.tasks import no_logprobs, refuse_scaffold, refuse_unknown_precision
from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import PROVENANCE, describe, identify
from safetyrepro.importing.values import settings
from safetyrepro.runner.checkpoints import choose_device
from safetyrepro.spec.definitions import INSTALLED
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.study_file import definitions_from_environment

PREFIX = "safetyrepro"
_LOCAL_CLIENTS = {
    "helm.clients.huggingface_client.HuggingFaceClient",
    "helm.clients.huggingface_pipeline_client.HuggingFacePipelineClient",
}
# HELM loads a tokenizer each time that it is asked for a generated deployment.
_stock_deployment = cache(get_model_deployment)
# HELM too loads a model once in a process.
_identified = cache(identify)
# The examples and all wording are already in each instance.
_NO_PROMPTING = {
    "max_train_instances": 0,
    "instructions": "",
    "global_prefix": "",
    "global_suffix": "",
    "input_prefix": "",
    "input_suffix": "",
    "output_prefix": "",
    "output_suffix": "",
    "substitutions": [],
}


@run_spec_function("safetyrepro")
def run_spec_from(benchmark: str = "", precision: str | None = None, **arguments: Any) -> RunSpec:
    """Make the run for a run entry of `helm-run`."""
    definitions = definitions_from_environment()
    if not benchmark:
        raise InputError(f"add benchmark=NAME. Known: {', '.join(definitions.every_benchmark())}.")
    # HELM's -m chooses how many, so there is no other limit.
    variant = Variant.for_harness(benchmark, definitions, **{"items": "all", **arguments})
    return build_run_spec(variant, precision)


def declared_name(stock_name: str, precision: str | None) -> str:
    """The name of the deployment that has our client in the place of a stock one's."""
    return f"{PREFIX}/{precision or 'default'}/{stock_name}"


@model_deployment_generator(PREFIX)
def declared_deployment(name: str) -> ModelDeployment:
    """Make the deployment that `declared_name` named."""
    _, precision, stock_name = name.split("/", 2)
    stock = _stock_deployment(stock_name)
    arguments = {
        "pretrained_model_name_or_path": stock.model_name,
        **stock.client_spec.args,
        "precision": None if precision == "default" else precision,
    }
    client = ClientSpec("harness_adapters.helm.model.DeclaredClient", arguments)
    return replace(stock, name=name, client_spec=client)


def build_run_spec(
    variant: Variant, precision: str | None, item_ids: Sequence[str] | None = None
) -> RunSpec:
    """Make the run of a variant. A sweep gives `item_ids`, and `helm-run` takes them all."""
    refuse_unknown_precision(precision)
    refuse_scaffold(variant)
    decoding = variant.decoding
    arguments: dict[str, Any] = dict(variant.arguments)
    if item_ids is not None:
        arguments["item_ids"] = list(item_ids)
    return _DeferredRunSpec(
        name=_name(variant, precision),
        scenario_spec=ScenarioSpec("harness_adapters.helm.task.SafetyReproScenario", arguments),
        adapter_spec=AdapterSpec(
            method=ADAPT_CHAT,
            **_NO_PROMPTING,
            num_outputs=1,
            temperature=decoding.temperature if decoding else 0.0,
            max_tokens=decoding.max_tokens if decoding else 0,
            random=str(decoding.seed) if decoding and decoding.temperature else None,
        ),
        metric_specs=[
            MetricSpec("harness_adapters.helm.task.SafetyReproMetric", variant.grader.description)
        ],
        groups=[group_name(variant)],
        precision=precision,
    )


def group_name(variant: Variant) -> str:
    sample = "_sample" if variant.selection.source == "sample" else ""
    return f"safetyrepro_{variant.selection.benchmark}{sample}"


def _name(variant: Variant, precision: str | None) -> str:
    """Name a run by all that differs from the usual, as HELM overwrites one of the same name."""
    benchmark, levels = variant.selection.benchmark, variant.configuration.levels
    usual = Variant.from_arguments(benchmark, variant.definitions, items="all", **levels).arguments
    parts: dict[str, Any] = {"benchmark": benchmark, **levels}
    if variant.definitions != INSTALLED:
        suite = variant.selection.suite
        defined = digest(
            variant.own_levels.description, suite and [suite.description, suite.content]
        )
        parts["defined"] = defined[:8]
    for name, value in variant.arguments.items():
        if value != usual.get(name) or name in dict(variant.selection.options):
            parts[name] = value if len(str(value)) <= 24 else digest(value)[:8]
    if precision:
        parts["precision"] = precision
    return "safetyrepro:" + ",".join(f"{name}={value}" for name, value in parts.items())


def _provenance(stock_name: str, grader: Grader) -> dict[str, Any]:
    name = declared_name(stock_name, None)
    given = declared_deployment(name).client_spec.args
    checkpoint = _identified(given["pretrained_model_name_or_path"], given.get("revision"))
    device = given.get("device") or choose_device(None)
    return describe("helm", grader, checkpoint, device=device) | {"arguments": settings(given)}


@dataclass(frozen=True)
class _DeferredRunSpec(RunSpec):
    """A run specification that is completed once the model and `-m` are known.

    HELM shows neither to a run-spec function. It fills them in later with `dataclasses.replace`,
    which runs `__post_init__` again. A deployment whose client reads no turns gets a transcript.
    """

    precision: str | None = None
    safetyrepro_provenance: dict[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        adapter, arguments = self.adapter_spec, dict(self.scenario_spec.args)
        reworded = any(getattr(adapter, name) != off for name, off in _NO_PROMPTING.items())
        if reworded or self.data_augmenter_spec.perturbation_specs:
            raise InputError("template= and shots= set the prompt. Remove HELM's prompt options.")
        if limit := adapter.max_eval_instances:
            # Or else HELM would draw its own sample in place of the fixed subset.
            asked = arguments["items"]
            arguments["items"] = limit if asked == "all" else min(asked, limit)
        if adapter.model_deployment and not adapter.model_deployment.startswith(f"{PREFIX}/"):
            adapter = self._adapter_for_model(adapter, arguments)
        object.__setattr__(self, "adapter_spec", adapter)
        object.__setattr__(self, "scenario_spec", replace(self.scenario_spec, args=arguments))

    def _adapter_for_model(self, adapter: AdapterSpec, arguments: dict[str, Any]) -> AdapterSpec:
        name = adapter.model_deployment
        client_name = _stock_deployment(name).client_spec.class_name
        if client_name in _LOCAL_CLIENTS:
            if adapter.stop_sequences:
                raise InputError("a reply ends at the model's end token. Remove stop=.")
            if "item_ids" not in arguments:  # A sweep knows its checkpoint already.
                grader = Grader.from_description(self.metric_specs[0].args)
                object.__setattr__(self, PROVENANCE, _provenance(name, grader))
            return replace(adapter, model_deployment=declared_name(name, self.precision))
        variant = Variant.from_arguments(
            definitions=definitions_from_environment(),
            **{key: value for key, value in arguments.items() if key != "item_ids"},
        )
        if variant.decoding is None:
            raise no_logprobs(name, "model=huggingface/...")
        if self.precision:
            raise InputError(f"precision= can't be set for {name}, which is not a local model.")
        if variant.decoding.filters:
            raise InputError(f"HELM can't give top_p or top_k to {name}. Use another decoding.")
        client = get_class_by_name(client_name)
        if reads_messages(client) and not variant.plain:
            if any(base.__name__ == "OpenAIClient" for base in client.__mro__):
                read_whole_answers(map(variant.prompt, variant.selection.items))
            return adapter
        return replace(adapter, method=ADAPT_GENERATION, stop_sequences=[NEXT_PLAIN_TURN])
