"""How to extend SafetyRepro. The built-ins use these hooks and no others.

Name a module under the `safetyrepro` entry-point group, and mark its functions:

    from safetyrepro.plugin import hookimpl

    @hookimpl
    def safetyrepro_benchmarks():
        return [MY_BENCHMARK]

Every harness imports these modules at start-up, so keep their imports light.
"""

from collections.abc import Iterable

import pluggy

from safetyrepro.spec.benchmark import Benchmark
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Template

hookspec = pluggy.HookspecMarker("safetyrepro")
hookimpl = pluggy.HookimplMarker("safetyrepro")


@hookspec
def safetyrepro_benchmarks() -> Iterable[Benchmark]:
    """Benchmarks. Each becomes a task in every harness, under every template that words it."""
    raise NotImplementedError


@hookspec
def safetyrepro_templates() -> Iterable[Template]:
    """Levels of the `template` axis."""
    raise NotImplementedError


@hookspec
def safetyrepro_scorers() -> Iterable[Scorer]:
    """One scorer for each form of item."""
    raise NotImplementedError


@hookspec
def safetyrepro_harnesses() -> Iterable[Harness]:
    """Harnesses that `safetyrepro run` can sweep a study through."""
    raise NotImplementedError


@hookspec
def safetyrepro_log_formats() -> Iterable[LogFormat]:
    """Kinds of log that `safetyrepro import` reads."""
    raise NotImplementedError
