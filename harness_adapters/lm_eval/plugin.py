"""Offers lm-eval to `safetyrepro run`."""

from pathlib import Path

from safetyrepro.harness import STOCK_BACKEND, Harness, LocalModel, Session
from safetyrepro.hookspecs import hookimpl
from safetyrepro.log_format import LogFormat


class LmEval(Harness):
    name = "lm-eval"
    version = 2
    distribution = "lm-eval"
    oldest_release = "0.4.13"
    encoder_decoders = True
    backends = ("safetyrepro", STOCK_BACKEND)
    items_per_call = 200

    def open(self, model: LocalModel, logs: Path) -> Session:
        from harness_adapters.lm_eval.session import LmEvalSession

        return LmEvalSession(model)


@hookimpl
def safetyrepro_harnesses() -> list[Harness]:
    return [LmEval()]


@hookimpl
def safetyrepro_log_formats() -> list[LogFormat]:
    from harness_adapters.lm_eval.logs import FORMATS

    return list(FORMATS)
