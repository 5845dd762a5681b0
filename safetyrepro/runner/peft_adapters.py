"""A base model with a PEFT adapter, as one folder that every harness's own loader reads.

transformers loads an adapter that lies beside a model's weights. So the two are linked into a
folder of the cache, and no harness has to be told.
"""

import json
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock

from safetyrepro.digest import digest
from safetyrepro.errors import InputError, located
from safetyrepro.files import cache_folder
from safetyrepro.runner.checkpoints import (
    ADAPTER_CONFIG,
    Checkpoint,
    download,
    fetch,
    find_checkpoint,
    folder_digest,
)
from safetyrepro.runner.runtime import require_packages
from safetyrepro.spec.facts import Adapter
from safetyrepro.spec.model_entry import ModelEntry

_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
_TOKENIZER = [
    *("tokenizer*", "*.model", "*.tiktoken", "vocab.*", "merges.txt"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.*"),
]


def find_model(entry: ModelEntry) -> Checkpoint:
    """A study's local model, with its adapter if it has one."""
    folder = Path(entry.id).expanduser()
    if entry.adapter:
        with located(f'adapter "{entry.adapter}"'):
            adapter = find_adapter(entry.adapter, entry.adapter_revision)
        own = folder.resolve() == adapter.folder.resolve()
        return adapted(find_checkpoint(entry.id, entry.revision, as_base=own), adapter)
    if not (folder / ADAPTER_CONFIG).is_file():
        return find_checkpoint(entry.id, entry.revision)
    adapter = find_adapter(entry.id, entry.revision)
    if (folder / "config.json").exists():
        return adapted(find_checkpoint(entry.id, None, as_base=True), adapter)
    config = _config(folder)
    cure = "Name both, as {id: BASE, adapter: ADAPTER}."
    if not isinstance(base := config.get("base_model_name_or_path"), str) or not base:
        raise InputError(f"it is a PEFT adapter that names no base. {cure}")
    try:
        return adapted(find_checkpoint(base, config.get("revision")), adapter)
    except InputError as error:
        raise InputError(f'it is a PEFT adapter, of "{base}": {error} {cure}') from None


def find_adapter(id_: str, revision: str | None) -> Checkpoint:
    """One on the hub is fetched whole."""
    require_packages("peft")
    folder = Path(id_).expanduser()
    if on_hub := not folder.is_dir():
        folder = fetch(id_, revision, _WEIGHTS)
    elif revision:
        raise InputError("a local folder has no revisions. Remove the adapter's.")
    config = _config(folder)
    # The other kinds need peft's own model around the base, and would silently do nothing.
    if config.get("peft_type") != "LORA" or config.get("alora_invocation_tokens"):
        raise InputError(
            "only a LoRA adapter that is always on can be loaded. Serve this one, or merge it into "
            "its base and name that folder."
        )
    if not any((folder / name).is_file() for name in _WEIGHTS):
        raise InputError(f"{folder} has no adapter's weights ({' or '.join(_WEIGHTS)}).")
    found = folder.name if on_hub else folder_digest(folder, _WEIGHTS)
    return Checkpoint(id_, found, folder.absolute(), on_hub, False, None)


def adapted(base: Checkpoint, adapter: Checkpoint) -> Checkpoint:
    """Its folder is made by `assemble`."""
    revision = digest(base.revision, adapter.revision)
    folder = cache_folder() / "adapted" / digest(revision, str(base.folder), str(adapter.folder))
    return replace(base, revision=revision, folder=folder, on_hub=False, parts=(base, adapter))


def facts_of(checkpoint: Checkpoint) -> Adapter | None:
    if checkpoint.parts is None:
        return None
    base, adapter = checkpoint.parts
    return Adapter(id=adapter.id, revision=adapter.revision, base_revision=base.revision)


def assemble(checkpoint: Checkpoint) -> None:
    """Makes `checkpoint.folder` ready to load, with or without an adapter."""
    if checkpoint.parts is None:
        return download(checkpoint)
    require_packages("peft")
    base, adapter = checkpoint.parts
    download(base, as_base=base.folder == adapter.folder)
    files = {path.name: path for path in base.files()}
    # Fine-tuning often changes the chat template, and saves the tokenizer beside the adapter.
    if (adapter.folder / "tokenizer_config.json").exists():
        files = {name: path for name, path in files.items() if not _of_tokenizer(name)}
    own = (path for path in adapter.folder.iterdir() if path.is_file())
    files |= {p.name: p for p in own if _of_tokenizer(p.name) or p.name.startswith("adapter_")}
    try:
        checkpoint.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(checkpoint.folder.with_suffix(".lock")):
            for name, path in files.items():
                if not (checkpoint.folder / name).is_symlink():
                    (checkpoint.folder / name).symlink_to(path)
    except OSError as error:
        raise InputError(
            f"the base and its adapter can't be linked into {checkpoint.folder}: {error.strerror}. "
            "Set SAFETYREPRO_CACHE to a folder in which you can make links."
        ) from None
    return None


def _of_tokenizer(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _TOKENIZER)


def _config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / ADAPTER_CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"{folder} has no readable {ADAPTER_CONFIG}. Name a folder that peft has saved."
        ) from None
