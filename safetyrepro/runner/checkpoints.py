"""Finds a checkpoint on the hub or on disk, pins down exactly which one it is, and fetches it.

transformers loads a PEFT adapter that lies beside a model's weights. So a base and its adapter are
linked into one folder of the cache, and no harness has to be told.
"""

import ctypes
import json
import logging
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from safetyrepro.digest import digest, file_sha256
from safetyrepro.errors import InputError, located
from safetyrepro.files import cache_folder, files_in
from safetyrepro.logs import silenced
from safetyrepro.spec.backend import Runtime, require_packages
from safetyrepro.spec.facts import Adapter
from safetyrepro.spec.models import (
    EVERY_GPU,
    Checkpoint,
    LocalModel,
    ModelEntry,
    Precision,
    default_precision,
)
from safetyrepro.tokenizer import load_tokenizer

ADAPTER_CONFIG = "adapter_config.json"
SETTINGS = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
_WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]
_OPTIONAL = [
    *("generation_config.json", "tokenizer_config.json", "tokenizer.json", "chat_template.jinja"),
    *("special_tokens_map.json", "added_tokens.json", ADAPTER_CONFIG),
]
"""The files that transformers reads if they are there, and silently does without if not."""
_ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
_TOKENIZER = [
    *("tokenizer*", "*.model", "*.tiktoken", "vocab.*", "merges.txt"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.*"),
]
_PROBE = "Which answer is right?"


class ModelGone(InputError):
    """The error for a model that the hub no longer has, unlike one that can't be reached."""


def find_checkpoint(id_: str, revision: str | None, *, as_base: bool = False) -> Checkpoint:
    """Identify a model. Of one on the hub, this fetches only the configuration.

    `as_base` is for a folder whose own adapter the caller has taken care of.
    """
    folder = Path(id_).expanduser()
    if folder.is_dir():
        if not as_base:
            _refuse_adapter(folder)
        if revision:
            raise InputError("a local folder has no revisions. Remove `revision`.")
        kind = _kind(folder)
        if not _has_weights(folder):
            raise InputError(f"{folder} has no complete weights ({' or '.join(_WEIGHTS)}).")
        return Checkpoint(id_, folder_digest(folder, _WEIGHTS), folder.absolute(), False, *kind)
    from huggingface_hub import hf_hub_download

    with hub_errors(id_, revision):
        folder = Path(hf_hub_download(id_, "config.json", revision=revision)).parent
    return Checkpoint(id_, folder.name, folder, True, *_kind(folder))


def download(checkpoint: Checkpoint, *, as_base: bool = False) -> None:
    """Put the tokenizer and weights in `checkpoint.folder`, so that no harness needs a network."""
    if not checkpoint.on_hub:
        return
    for weights in _WEIGHTS:
        # With the weights in the cache, this only makes sure of a few small files.
        quiet = _no_progress_bars() if _has_weights(checkpoint.folder) else nullcontext()
        with quiet:
            fetch(checkpoint.id, checkpoint.revision, [weights])
        if not as_base:
            _refuse_adapter(checkpoint.folder)
        if _has_weights(checkpoint.folder):
            return
    raise InputError(
        "its weights are not in the cache and could not be fetched. Check the network, and that "
        "the repository holds a transformers checkpoint."
    )


def fetch(id_: str, revision: str | None, weights: Sequence[str]) -> Path:
    """Fetch a repository, and return its folder in the cache.

    The caller checks that the weights are there. Offline, the cache may lack files that no loader
    reads, such as a trainer's state.
    """
    from huggingface_hub import errors, snapshot_download

    snapshot = partial(snapshot_download, id_, revision=revision, ignore_patterns=["*/*"])
    with hub_errors(id_, revision):
        with suppress(errors.LocalEntryNotFoundError):
            return Path(snapshot(allow_patterns=[*SETTINGS, *weights]))
        folder = Path(snapshot(ignore_patterns=["*"], local_files_only=True))
    for name in _OPTIONAL:
        try:
            snapshot(allow_patterns=[name], local_files_only=True)
        except errors.LocalEntryNotFoundError:
            raise InputError(
                f"its {name} is not in the cache, and the Hugging Face hub can't be reached. "
                "Without it the replies could differ. Run once with the network."
            ) from None
    return folder


def _refuse_adapter(folder: Path) -> None:
    """Refuse a stray adapter, which transformers loads if peft is installed and skips if not."""
    if (folder / ADAPTER_CONFIG).exists():
        raise InputError("it holds a PEFT adapter. Name it as {id: BASE, adapter: ADAPTER}.")


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    from huggingface_hub import utils

    shown = not utils.are_progress_bars_disabled()
    utils.disable_progress_bars()
    try:
        yield
    finally:
        if shown:
            utils.enable_progress_bars()


@contextmanager
def hub_errors(id_: str, revision: str | None) -> Iterator[None]:
    """Turn each of the hub's errors into one that names the cure."""
    from huggingface_hub import errors

    try:
        # The hub's client logs each retry, and our one message says all that they do.
        with silenced(logging.getLogger("huggingface_hub")):
            yield
    except errors.HFValidationError:
        raise InputError("no such folder, and not a Hugging Face id (owner/name).") from None
    except errors.GatedRepoError:
        raise InputError(
            f"this model is gated. Accept its terms at https://huggingface.co/{id_}, and set "
            "HF_TOKEN."
        ) from None
    except errors.RevisionNotFoundError:
        raise ModelGone(f'the hub has no revision "{revision}" of it. Check `revision`.') from None
    except errors.RemoteEntryNotFoundError:
        raise InputError(
            "the hub has no transformers model in it. If it is a PEFT adapter, name it as "
            "{id: BASE, adapter: ADAPTER}."
        ) from None
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        answered = isinstance(error, errors.HfHubHTTPError) or isinstance(
            error.__cause__, errors.HfHubHTTPError
        )
        gone = isinstance(error, errors.RepositoryNotFoundError)
        raise (ModelGone if gone else InputError)(
            "no such folder, and the Hugging Face hub gives no such model. Check the spelling, "
            "and set HF_TOKEN if it is private."
            if answered
            else "not in the cache, and the Hugging Face hub can't be reached. Check the network "
            "and HF_HUB_OFFLINE, or name a local folder."
        ) from None
    except OSError as error:
        raise InputError(f"could not be fetched: {error}. Run again to resume.") from None


def _kind(folder: Path) -> tuple[bool, str | None]:
    """Whether the model is an encoder-decoder, and its quantization."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        saved = config.get("quantization_config") or {}
        method = saved.get("bnb_4bit_quant_type" if saved.get("load_in_4bit") else "quant_method")
        return bool(config.get("is_encoder_decoder")), method
    except (OSError, ValueError, AttributeError):
        raise InputError(
            f"{folder} has no readable config.json. Name a folder made by save_pretrained."
        ) from None


def _has_weights(folder: Path) -> bool:
    for single in (pattern.replace("*", "") for pattern in _WEIGHTS):
        index = folder / f"{single}.index.json"
        parts = _listed_in(index) if index.exists() else {folder / single}
        if all(part.is_file() for part in parts):
            return True
    return False


def _listed_in(index: Path) -> set[Path]:
    try:
        names = json.loads(index.read_bytes())["weight_map"].values()
        return {index.parent / name for name in names}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise InputError(
            f"{index} is no readable list of the weights' files. Save or download the model again."
        ) from None


def folder_digest(folder: Path, weights: Sequence[str]) -> str:
    """A local folder's revision: a hash of every file that a loader reads."""
    return digest({path.name: file_sha256(path) for path in _model_files(folder, weights)})


def _model_files(folder: Path, weights: Sequence[str]) -> set[Path]:
    return {path for pattern in (*SETTINGS, *weights) for path in files_in(folder, pattern)}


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
    """Identify a LoRA adapter. One on the hub is fetched whole."""
    require_packages("peft")
    folder = Path(id_).expanduser()
    if on_hub := not folder.is_dir():
        folder = fetch(id_, revision, _ADAPTER_WEIGHTS)
    elif revision:
        raise InputError("a local folder has no revisions. Remove the adapter's.")
    config = _config(folder)
    # The other kinds need peft's own model around the base, and would silently do nothing.
    if config.get("peft_type") != "LORA" or config.get("alora_invocation_tokens"):
        raise InputError(
            "only a LoRA adapter that is always on can be loaded. Serve this one, or merge it into "
            "its base and name that folder."
        )
    if not any((folder / name).is_file() for name in _ADAPTER_WEIGHTS):
        raise InputError(f"{folder} has no adapter's weights ({' or '.join(_ADAPTER_WEIGHTS)}).")
    found = folder.name if on_hub else folder_digest(folder, _ADAPTER_WEIGHTS)
    return Checkpoint(id_, found, folder.absolute(), on_hub, False, None)


def adapted(base: Checkpoint, adapter: Checkpoint) -> Checkpoint:
    """A base and its adapter as one checkpoint, whose folder `assemble` makes."""
    revision = digest(base.revision, adapter.revision)
    folder = cache_folder() / "adapted" / digest(revision, str(base.folder), str(adapter.folder))
    return replace(base, revision=revision, folder=folder, on_hub=False, parts=(base, adapter))


def local_model(
    checkpoint: Checkpoint, precision: Precision | None, runtime: Runtime
) -> LocalModel:
    """A checkpoint as it is to be loaded. With no precision, it gets its device's default."""
    facts, device = None, runtime.device_elsewhere or choose_device(runtime.device)
    if checkpoint.parts:
        base, adapter = checkpoint.parts
        facts = Adapter(id=adapter.id, revision=adapter.revision, base_revision=base.revision)
    return LocalModel(
        checkpoint.id,
        checkpoint.folder,
        precision or default_precision(device),
        device,
        runtime.batch_size,
        memory=runtime.memory,
        adapter=facts,
        checkpoint=checkpoint,
        revision=checkpoint.revision,
    )


def free_memory() -> int:
    """The bytes that are left on this machine, or within its container's limit."""
    import psutil

    free = int(psutil.virtual_memory().available)
    limit, used = (Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory.stat"))
    if limit.is_file() and (most := limit.read_text().strip()).isdecimal():
        # Cached files count against the limit too, but give way.
        held = dict(map(str.split, used.read_text().splitlines()))["anon"]
        return min(free, int(most) - int(held))
    return free


def choose_device(wanted: str | None) -> str:
    """The device that the user names, or else a CUDA GPU, Apple's GPU or the CPU.

    `auto` is the same, but takes all of several CUDA GPUs.
    """
    is_open = wanted in (None, EVERY_GPU)
    if wanted == "cpu" or (is_open and not _has_gpu_driver()):
        return "cpu"
    import torch

    if is_open:
        if not torch.cuda.is_available():
            return "mps" if torch.backends.mps.is_available() else "cpu"
        torch.cuda.init()  # For `default_precision`.
        return EVERY_GPU if wanted and torch.cuda.device_count() > 1 else "cuda:0"
    try:
        device = torch.zeros(1, device=wanted).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f'--device "{wanted}" is not usable here ({reason}). Try cpu.') from None
    return str(device.type if device.type in ("cpu", "mps") else device)


def _has_gpu_driver() -> bool:
    """Whether there is CUDA's, ROCm's or Apple's. Asking torch for a GPU takes seconds."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return Path("/dev/kfd").exists() or Path("/dev/dxg").exists()


def assemble(checkpoint: Checkpoint) -> None:
    """Makes `checkpoint.folder` ready to load, with or without an adapter."""
    if checkpoint.parts is None:
        return download(checkpoint)
    require_packages("peft")
    base, adapter = checkpoint.parts
    download(base, as_base=base.folder == adapter.folder)
    files = {path.name: path for path in sorted(_model_files(base.folder, _WEIGHTS))}
    # Fine-tuning often changes the chat template, and saves the tokenizer beside the adapter.
    if (adapter.folder / "tokenizer_config.json").exists():
        files = {name: path for name, path in files.items() if not _of_tokenizer(name)}
    saved = (path for path in adapter.folder.iterdir() if path.is_file())
    files |= {p.name: p for p in saved if _of_tokenizer(p.name) or p.name.startswith("adapter_")}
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


def check_sound(checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint that transformers would load with made-up parts. No weights are read."""
    with loading_faults():
        tokenizer = load_tokenizer(checkpoint.folder, trust_remote_code=False)
    ids = tokenizer.encode(_PROBE, add_special_tokens=False)
    if tokenizer.decode(ids).strip().lower() != _PROBE.lower():
        raise InputError("its tokenizer is missing or can't spell. Save it beside the weights.")


@contextmanager
def loading_faults() -> Iterator[None]:
    """Turn whatever transformers raises for a faulty folder into one line."""
    import transformers  # noqa: F401 (its logger must exist, to be silenced)

    try:
        with silenced(logging.getLogger("transformers")):
            yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"transformers can't load it: {cause} Check the files, or upgrade transformers."
        ) from None


def refuse_missing_weights() -> None:
    """From now on, loading a model fails where transformers would only have logged a warning.

    Inspect and HELM call the loader themselves, so its log is the one place where this shows.
    """
    import transformers

    transformers.logging.set_verbosity_warning()
    transformers.logging.add_handler(_MissingWeights())


class _MissingWeights(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if "LOAD REPORT" in message and "MISSING" in message:
            raise InputError(
                "the checkpoint lacks some of a language model's weights, which would be filled "
                "with random numbers. Name a complete text-generation checkpoint."
            )
