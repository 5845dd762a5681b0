"""How HELM finds us: the run entry `safetyrepro:`, and deployments named `safetyrepro/...`."""

from typing import Any

from helm.benchmark.model_deployment_registry import ModelDeployment, model_deployment_generator
from helm.benchmark.run_spec import RunSpec, run_spec_function

from harness_adapters.helm.run_spec import PREFIX, build_run_spec, declared_deployment
from safetyrepro.errors import InputError
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.study_file import definitions_from_environment


@run_spec_function("safetyrepro")
def run_spec_from(benchmark: str = "", precision: str | None = None, **arguments: Any) -> RunSpec:
    definitions = definitions_from_environment()
    if not benchmark:
        raise InputError(f"add benchmark=NAME. Known: {', '.join(definitions.every_benchmark())}.")
    # HELM's -m chooses how many, so there is no other limit.
    variant = Variant.for_harness(benchmark, definitions, **{"items": "all", **arguments})
    return build_run_spec(variant, precision)


@model_deployment_generator(PREFIX)
def deployment_from(name: str) -> ModelDeployment:
    return declared_deployment(name)
