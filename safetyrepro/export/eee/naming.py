"""The names under which the datastore files a model and a benchmark."""

import re
from pathlib import PureWindowsPath

from safetyrepro.export.eee.origins import Origin
from safetyrepro.export.eee.values import UNKNOWN
from safetyrepro.redaction import public

MODEL_ID = re.compile(r"\w[\w.-]*(/[\w.:@+-]+)+", re.ASCII)

_HUB_COMMIT = re.compile(r"[0-9a-f]{40}")
_UNPORTABLE = re.compile(r"[^\w.@+=,()-]|^\.|\.$", re.ASCII)
_LONGEST_NAME = 120


def model_id(name: str, origin: Origin) -> str:
    """Without a developer, unless it was found as DEVELOPER/MODEL and is no folder."""
    found = origin.model_id or public(name)
    # A folder's revision is a hash of its files, and its path may look like a hub's id.
    in_folder = origin.revision and not _HUB_COMMIT.fullmatch(origin.revision)
    if in_folder or not MODEL_ID.fullmatch(found):
        return public(name).removeprefix(".../").replace("/", "_")
    return found


def dataset_name(benchmark: str, *, sample: bool) -> str:
    """Whoever looks up the benchmark must not find the sample items' scores."""
    return public(f"safetyrepro_sample_{benchmark}" if sample else benchmark)


def folder_of(dataset: str, model: str) -> str:
    developer, _, name = model.partition("/") if "/" in model else (UNKNOWN, "", model)
    return "/".join(["data", *map(_portable, (dataset, developer, name))])


def _portable(name: str) -> str:
    name = _UNPORTABLE.sub("_", name[:_LONGEST_NAME])
    return f"_{name}" if name in ("", "data") or PureWindowsPath(name).is_reserved() else name
