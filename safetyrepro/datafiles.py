"""Benchmarks' official files: read from a folder or downloaded once, and always checked by hash."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.files import cache_folder
from safetyrepro.logs import silenced

if TYPE_CHECKING:
    import requests

TIMEOUT_SECONDS = 30.0
"""How long a server may stay silent."""

_downloads_allowed = ContextVar("downloads_allowed", default=True)
_fetched: ContextVar[list["DataFile"]] = ContextVar("fetched")


@dataclass(frozen=True)
class DataFile:
    """A published file of a benchmark's, pinned by its hash. `fetch` gives its path."""

    path: str
    """Where it lies under `SAFETYREPRO_DATA` and in the cache, with forward slashes."""
    url: str
    """Where to download it. Name a fixed revision, so that the content can't change."""
    sha256: str
    """The hash of its content, in hexadecimal. It is checked on every read."""
    wants_hf_token: bool = False
    """Whether `HF_TOKEN`, if it is set, is sent to this URL's host."""
    rows_left_out: int = 0
    """For a suite's file, how many bad rows were skipped because its study says so."""


class MissingData(InputError):
    """The error for a file that is not here and can't be had. An altered one is an `InputError`."""


def fetch(file: DataFile) -> Path:
    """Return the path of a copy that has the pinned hash.

    With `SAFETYREPRO_DATA` set, only that folder is read. Otherwise the file comes from the
    cache, and is downloaded if it is absent or damaged there.
    """
    _fetched.get([]).append(file)
    folder = os.environ.get("SAFETYREPRO_DATA")
    if folder:
        return _from_folder(file, Path(folder).expanduser())
    return _from_cache(file, cache_folder() / "data" / file.path)


@contextmanager
def no_downloads() -> Iterator[None]:
    """Make a file that would have to be downloaded raise `MissingData` at once."""
    before = _downloads_allowed.set(False)
    try:
        yield
    finally:
        _downloads_allowed.reset(before)


@contextmanager
def noting_files() -> Iterator[list[DataFile]]:
    """Yield a list that gets each file that is fetched within the block."""
    files: list[DataFile] = []
    before = _fetched.set(files)
    try:
        yield files
    finally:
        _fetched.reset(before)


def _from_folder(file: DataFile, folder: Path) -> Path:
    path = folder / file.path
    try:
        if not folder.is_dir():
            raise MissingData(
                f"SAFETYREPRO_DATA is {folder}, which is not a folder. Point it at the folder "
                f"that holds {file.path}, or unset it to download the files."
            )
        if not path.is_file():
            raise MissingData(
                f"{path} is missing, and nothing is downloaded while SAFETYREPRO_DATA is set. "
                f"Save {file.url} there, or unset the variable."
            )
        found = file_sha256(path)
    except OSError as error:
        raise InputError(
            f"{path} can't be read ({error.strerror}). Check its permissions, or unset "
            "SAFETYREPRO_DATA to download it."
        ) from error
    if found != file.sha256:
        raise InputError(
            f"{path} is not the pinned file: its SHA-256 is {found}, not {file.sha256}. "
            f"Replace it with {file.url} (line endings included)."
        )
    return path


def _from_cache(file: DataFile, path: Path) -> Path:
    try:
        if _is_intact(file, path):
            return path
        if not _downloads_allowed.get():
            state = "is damaged in the cache" if path.exists() else "has not been downloaded yet"
            raise MissingData(
                f"{file.path} {state}, and this command downloads nothing. A real run fetches it, "
                "or set SAFETYREPRO_DATA to a folder that holds it."
            )
        from filelock import FileLock

        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            # Another process may have fetched it while this one waited.
            if not _is_intact(file, path):
                _download(file, path)
    except OSError as error:
        raise MissingData(
            f"can't keep {file.path} in {path.parent} ({error.strerror}). Set SAFETYREPRO_CACHE "
            "to a writable folder with free space."
        ) from error
    return path


def _download(file: DataFile, path: Path) -> None:
    """Download to a temporary file beside `path`, and rename it only if its hash is right."""
    import pooch
    import requests

    token = _hf_token() if file.wants_hf_token else ""

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        # requests drops this header when it is redirected to another host.
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    downloader = pooch.HTTPDownloader(
        timeout=TIMEOUT_SECONDS, chunk_size=1 << 16, auth=authorize if token else None
    )
    again = " again, since the cached copy is damaged," if path.exists() else ""
    print(f"Downloading {file.path}{again} from {file.url}", file=sys.stderr)
    try:
        with silenced(pooch.get_logger()):
            pooch.retrieve(
                file.url, f"sha256:{file.sha256}", path.name, path.parent, downloader=downloader
            )
    except requests.RequestException as error:
        raise MissingData(
            f"can't download {file.url}: {_cause_and_cure(error, file, has_token=bool(token))} "
            f"A copy from elsewhere can be saved as {path}."
        ) from error
    except ValueError as error:
        raise InputError(
            f"{file.url} did not give the pinned file (SHA-256 {file.sha256}), so the download "
            "was discarded. A proxy may have replaced it: try another network, or save a true "
            f"copy as {path}."
        ) from error


def _cause_and_cure(error: "requests.RequestException", file: DataFile, *, has_token: bool) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        refused = f"the server refused it (HTTP {status})."
        if status in (401, 403) and has_token:
            return f"{refused} Check that HF_TOKEN is valid and has access to this data set."
        if status in (401, 403) and file.wants_hf_token:
            return f"{refused} Accept the data set's terms on Hugging Face, and set HF_TOKEN."
        if status in (401, 403):
            return f"{refused} Check whether a proxy or firewall blocks that host."
        if status in (404, 410):
            return f"{refused} The file has moved; a newer SafetyRepro may know where."
        return f"{refused} Try again later."
    if isinstance(error, requests.Timeout):
        return f"the server was silent for {TIMEOUT_SECONDS:g} s. Try again."
    # Faults that arise while the body is being read carry no request.
    if error.request is None:
        return f"the transfer was interrupted ({type(error).__name__}). Try again."
    return f"no connection ({type(error).__name__}). Check the network and any proxy settings."


def _hf_token() -> str:
    token = os.environ.get("HF_TOKEN", "").strip()
    # Left to the HTTP library, this fault would be reported with the token in the message.
    if not (token.isascii() and token.isprintable()):
        raise InputError("HF_TOKEN holds characters that no token has. Copy it again, or unset it.")
    return token


def _is_intact(file: DataFile, path: Path) -> bool:
    return path.is_file() and file_sha256(path) == file.sha256
