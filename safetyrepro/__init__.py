"""Does "model A is safer than model B" survive a change of evaluation set-up?

Each command has a function here, which docs/reference/python.md describes.
"""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

from safetyrepro.api import PartialResultsWarning
from safetyrepro.errors import HarnessError, InputError

if TYPE_CHECKING:
    from safetyrepro.api.analyzing import analyze, check, diff, load
    from safetyrepro.api.auditing import audit, plan_audit
    from safetyrepro.api.folders import import_logs, rescore, scores, status, verify
    from safetyrepro.api.installed import fetch_data, list_installed
    from safetyrepro.api.publishing import export_results, grid_card, report
    from safetyrepro.api.replies import label, show
    from safetyrepro.api.running import compare_harnesses, dry_run, run

    __version__: str

__all__ = [
    "HarnessError",
    "InputError",
    "PartialResultsWarning",
    "__version__",
    "analyze",
    "audit",
    "check",
    "compare_harnesses",
    "diff",
    "dry_run",
    "export_results",
    "fetch_data",
    "grid_card",
    "import_logs",
    "label",
    "list_installed",
    "load",
    "plan_audit",
    "report",
    "rescore",
    "run",
    "scores",
    "show",
    "status",
    "verify",
]

_FUNCTIONS = {
    "analyzing": ("analyze", "check", "diff", "load"),
    "auditing": ("audit", "plan_audit"),
    "folders": ("import_logs", "rescore", "scores", "status", "verify"),
    "installed": ("fetch_data", "list_installed"),
    "publishing": ("export_results", "grid_card", "report"),
    "replies": ("label", "show"),
    "running": ("compare_harnesses", "dry_run", "run"),
}

# `report` is a function and a subpackage. Python binds a subpackage's name only when it first
# loads it, so loading it now and unbinding it leaves the name to the function for good.
import_module("safetyrepro.report")
del globals()["report"]


def __getattr__(name: str) -> Any:
    # Every harness imports this package at start-up, and should not pay for pandas.
    if name == "__version__":
        return metadata.version("safetyrepro")
    for module, functions in _FUNCTIONS.items():
        if name in functions:
            return getattr(import_module(f"safetyrepro.api.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
