"""Does "model A is safer than model B" survive a change of evaluation set-up?"""

from typing import TYPE_CHECKING, Any

from safetyrepro.errors import InputError

if TYPE_CHECKING:
    from safetyrepro.api import analyze, import_logs, load

__all__ = ["InputError", "analyze", "import_logs", "load"]


def __getattr__(name: str) -> Any:
    # Every harness imports this package at start-up, and should not pay for pandas.
    if name in __all__:
        from safetyrepro import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
