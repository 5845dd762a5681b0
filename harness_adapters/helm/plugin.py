"""Offers HELM to `safetyrepro run`."""

from pathlib import Path

from safetyrepro.harness import Harness, LocalModel, Notify, Session
from safetyrepro.hookspecs import hookimpl
from safetyrepro.log_format import LogFormat


class Helm(Harness):
    name = "helm"
    version = 2
    distribution = "crfm-helm"
    oldest_release = "0.5.16"

    def check(self) -> None:
        """Where HELM is absent, `interpreter` sets it up."""
        if self.installed_release() is not None:
            super().check()

    def interpreter(self, notify: Notify) -> Path:
        if self.installed_release() is not None:
            return super().interpreter(notify)
        from harness_adapters.helm.environment import side_interpreter

        return side_interpreter(f"{self.distribution}=={self.oldest_release}", notify)

    def open(self, model: LocalModel, logs: Path) -> Session:
        from harness_adapters.helm.session import HelmSession

        return HelmSession(model, logs)


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [Helm()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.helm.logs import FORMATS

    return list(FORMATS)
