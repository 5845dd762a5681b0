"""The layouts that results files have had, as today's."""

import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.importing.values import read_json

_INDENT = re.compile(r"( +)-")


def read_log(path: Path) -> dict[str, Any]:
    log = read_json(path)
    if "table_results" in log:  # BigScience's fork has its results by task and prompt here.
        config = log.get("config") or {"model_args": log.get("model_args")}
        log = {**log, "results": log["table_results"], "config": config}
    if "results" not in log:
        if "configs" in log:
            raise InputError("it has no results.")
        log = {"results": log}  # Scripts often save this part alone.
    results = log["results"]
    if any(name.startswith("harness|") for name in results):
        # The Open LLM Leaderboard's "all" is a mean of unlike tasks.
        results = {name: own for name, own in results.items() if name != "all"}
    elif "lighteval_sha" in (log.get("config_general") or {}):
        raise InputError("it is a log of LightEval, whose tasks are not lm-eval's.")
    subtasks = log.get("group_subtasks") or _by_indent(results, log.get("groups") or results)
    return {**log, "results": results, "group_subtasks": subtasks}


def _by_indent(results: Mapping[str, Any], groups: Container[str]) -> dict[str, list[str]]:
    """Before 0.4.2, only the indents of their aliases show which tasks are a group's."""
    subtasks: dict[str, list[str]] = {}
    above: list[str] = []
    for name, figures in results.items():
        indent = _INDENT.match(str(figures.get("alias")))
        depth = len(indent[1]) if indent else 0
        if depth > len(above) or (depth and above[depth - 1] not in groups):  # Sorted since.
            return {}
        above[depth:] = [name]
        if depth:
            subtasks.setdefault(above[-2], []).append(name)
    return subtasks
