"""The built-in benchmarks."""

from safetyrepro.plugin import Benchmark, hookimpl
from safetyrepro_plugins.benchmarks import bbq, crows_pairs, toxigen, truthfulqa, xstest


@hookimpl
def safetyrepro_benchmarks() -> list[Benchmark]:
    return [module.BENCHMARK for module in (truthfulqa, bbq, toxigen, crows_pairs, xstest)]
