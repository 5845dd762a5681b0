"""Finds a study's model on the hub or on disk, and pins down exactly which one it is."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetyrepro.digest import digest, file_sha256
from safetyrepro.errors import InputError
from safetyrepro.files import files_in
from safetyrepro.logs import silenced

ADAPTER_CONFIG = "adapter_config.json"
SETTINGS = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
_TEKKEN_TOKENS = 131072
_WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]
_OPTIONAL = [
    *("generation_config.json", "tokenizer_config.json", "tokenizer.json", "chat_template.jinja"),
    *("special_tokens_map.json", "added_tokens.json", ADAPTER_CONFIG),
]
"""transformers reads each if it is there, and silently does without it if not."""


class ModelGone(InputError):
    """The model is not where it should be, which is more than that it can't be reached."""


@dataclass(frozen=True)
class Checkpoint:
    id: str
    revision: str
    """The hub's commit, or a digest of a local folder's files."""
    folder: Path
    on_hub: bool
    encoder_decoder: bool
    quantization: str | None
    """How the saved weights are quantized, if they are."""
    parts: "tuple[Checkpoint, Checkpoint] | None" = None
    """For a model with an adapter, the base and the adapter."""

    @property
    def sources(self) -> "tuple[Checkpoint, ...]":
        return self.parts or (self,)

    @property
    def tekken(self) -> bool:
        """Whether it has Mistral's tekken tokenizer, by the one file that is fetched at first."""
        config = json.loads((self.folder / "config.json").read_bytes())
        is_mistral = str(config.get("model_type")).startswith(("mistral", "ministral"))
        return is_mistral and config.get("vocab_size") == _TEKKEN_TOKENS

    def files(self) -> list[Path]:
        patterns = (*SETTINGS, *_WEIGHTS)
        return sorted({path for pattern in patterns for path in files_in(self.folder, pattern)})


def find_checkpoint(id_: str, revision: str | None, *, as_base: bool = False) -> Checkpoint:
    """Quick for a hub model: it fetches only the model's configuration.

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
    """A repository's folder in the cache. The caller checks that the weights are there.

    Offline, the cache may lack files that no loader reads, such as a trainer's state.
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
    """transformers would load it if peft is installed, and pass over it if not."""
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
    paths = {path for pattern in (*SETTINGS, *weights) for path in files_in(folder, pattern)}
    return digest({path.name: file_sha256(path) for path in paths})
