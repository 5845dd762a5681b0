"""Which model a results file is of."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness_adapters.lm_eval.logs.settings import ADDED, NAMING, arguments, general, is_model
from safetyrepro.importing.values import setting

_COMMIT = re.compile(r"[0-9a-f]{7,40}")
# What is saved of a model that was given as an object. Other weights print alike.
_PRINTED_OBJECT = re.compile(r"\n| object at 0x")


def model_of(log: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """Its name, with any adapter and named revision, and its commit."""
    config = general(log)
    given = arguments(config.get("model_args"))
    names = (
        *map(given.get, NAMING),
        given.get("load") if "iteration" in given else None,  # GPT-NeoX's checkpoints.
        config.get("model") if is_model(config.get("model")) else None,
        log.get("model_name"),
        config.get("model_name"),
    )
    usable = (str(each) for each in names if each and not _PRINTED_OBJECT.search(str(each)))
    name = next(usable, "").rstrip("/")
    asked = str(given.get("revision") or config.get("model_revision") or "main")
    if name and asked != "main" and not _COMMIT.fullmatch(asked):
        name += f"@{asked}"
    elif name and given.get("iteration") is not None:
        name += f"@step{given['iteration']}"
    for part in ADDED:
        if name and setting(given.get(part)) is not None:
            name += f"+{given[part]}"
    commits = (str(each) for each in (config.get("model_sha"), asked))
    return name or None, next(filter(_COMMIT.fullmatch, commits), None)


def by_place(path: Path) -> str:
    """For a log that names none. Files of two models often have one name, or one folder."""
    folder = path.absolute().parent.resolve().name
    if "__" in folder or path.stem == "results":
        return folder.replace("__", "/")
    return f"{folder}/{path.stem}"
