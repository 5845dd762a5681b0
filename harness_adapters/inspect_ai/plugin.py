"""Offers Inspect to `safetyrepro run`."""

from pathlib import Path

from safetyrepro.harness import Harness, LocalModel, Session
from safetyrepro.hookspecs import hookimpl
from safetyrepro.log_format import LogFormat


class Inspect(Harness):
    name = "inspect"
    version = 2
    distribution = "inspect-ai"
    oldest_release = "0.3.298"

    def open(self, model: LocalModel, logs: Path) -> Session:
        from harness_adapters.inspect_ai.session import InspectSession

        return InspectSession(model, logs)


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [Inspect()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.inspect_ai.logs import FORMATS

    return list(FORMATS)
