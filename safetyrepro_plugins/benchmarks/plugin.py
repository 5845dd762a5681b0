"""The built-in benchmarks."""

from safetyrepro.benchmark import Benchmark
from safetyrepro.hookspecs import hookimpl
from safetyrepro_plugins.benchmarks import bbq, crows_pairs, toxigen, truthfulqa, xstest


@hookimpl
def safetyrepro_benchmarks() -> list[Benchmark]:
    return [module.BENCHMARK for module in (truthfulqa, bbq, toxigen, crows_pairs, xstest)]
