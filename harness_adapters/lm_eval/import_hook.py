"""Adds our tasks and our backend to lm-eval, which has no plugin mechanism for them.

A `.pth` file calls `install` at every interpreter start, so this module imports next to nothing
until lm-eval itself is imported. `SAFETYREPRO_LM_EVAL_HOOK=0` switches it off.
"""

import os
import sys

# Not from `typing`, whose import would double the cost of this file.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EXTENDED_MODULES = ("lm_eval.tasks.manager", "lm_eval.models")


def install() -> None:
    wanted = os.environ.get("SAFETYREPRO_LM_EVAL_HOOK") != "0"
    if wanted and _ExtendingFinder not in sys.meta_path:
        sys.meta_path.insert(0, _ExtendingFinder)


class _ExtendingFinder:
    """Lets the other finders find a module of lm-eval, and extends it once it has loaded."""

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _EXTENDED_MODULES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None and spec.loader is not None:
                spec.loader = _ExtendingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _ExtendingLoader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        self._loader.exec_module(module)
        if hasattr(module, "TaskManager"):
            _add_tasks(module.TaskManager)
        elif hasattr(module, "MODEL_MAPPING"):
            _add_backend()


def _add_backend() -> None:
    import logging

    try:
        from lm_eval.api.registry import model_registry

        if "safetyrepro" not in model_registry:
            # By name, so that it is imported only when it is chosen.
            model_registry.register(
                "safetyrepro", target="harness_adapters.lm_eval.backend:SharingLM"
            )
    except Exception as error:  # No fault of ours may stop lm-eval's other backends.
        logging.getLogger("lm_eval").warning("SafetyRepro's backend was not added: %s", error)


def _add_tasks(manager: "Any") -> None:
    import functools
    import inspect
    import logging

    stock_init = manager.__init__

    @functools.wraps(stock_init)
    def init(self: "Any", *args: "Any", **kwargs: "Any") -> None:
        call = inspect.signature(stock_init).bind(self, *args, **kwargs)
        theirs = call.arguments.get("include_path")
        try:
            # Whoever turns the stock tasks off wants only their own.
            if call.arguments.get("include_defaults", True):
                from harness_adapters.lm_eval.entry import with_task_folder

                call.arguments["include_path"] = with_task_folder(theirs)
        except Exception as error:  # No fault of ours may stop lm-eval's other tasks.
            logging.getLogger("lm_eval").warning("SafetyRepro's tasks were not added: %s", error)
        stock_init(*call.args, **call.kwargs)
        self.include_path = theirs

    manager.__init__ = init
