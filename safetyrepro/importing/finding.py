"""Walks folders, and asks each format which of the files are its logs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetyrepro.errors import InputError
from safetyrepro.results.card_model import is_card
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.spec import registry
from safetyrepro.spec.log_format import Log, LogFile, read_json

_LOG_SUFFIXES = (".json", ".jsonl", ".eval")


@dataclass(frozen=True)
class FoundLog:
    """A log, and the harness whose format it has."""

    harness: str
    log: Log


@dataclass(frozen=True)
class Problem:
    """A file or a folder that could not be imported, and why."""

    path: Path
    reason: str


def find_logs(paths: Sequence[Path]) -> Iterator[FoundLog | Problem]:
    """Finds each log once, however many paths and links lead to it.

    Folders are walked, but for hidden ones and results folders.
    """
    seen: set[Path] = set()
    named: dict[Path, set[Path]] = {}
    folders: set[Path] = set()
    found: list[Iterator[FoundLog | Problem]] = []
    for path in paths:
        if path.is_dir():
            found.append(_walk(path, folders))
        elif path.is_file():
            named.setdefault(path.parent, set()).add(path)
        else:
            yield Problem(path, "no such file or folder.")
    found += [_in_folder(folder, files) for folder, files in named.items()]
    for entry in (entry for part in found for entry in part):
        place = (entry.path if isinstance(entry, Problem) else entry.log.path).resolve()
        if place not in seen:
            seen.add(place)
            yield entry


def is_log(file: Path) -> bool:
    """Whether a file is a harness's log, under a name that no table has."""
    found = find_logs([file]) if file.suffix.lower() in (".json", ".eval") else ()
    return any(isinstance(entry, FoundLog) for entry in found)


def _walk(folder: Path, visited: set[Path]) -> Iterator[FoundLog | Problem]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        inner = [path for path in _listed(folder) if path.is_dir()]
    except OSError as error:
        yield Problem(folder, f"it can't be read: {error.strerror}.")
        return
    yield from _in_folder(folder, None)
    formats = registry.log_formats().values()
    # Links last, so that a log is named by where it is.
    for path in sorted(inner, key=Path.is_symlink):
        if not (ResultsFolder(path).exists() or any(kind.holds_no_logs(path) for kind in formats)):
            yield from _walk(path, visited)


def _listed(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _in_folder(folder: Path, named: set[Path] | None) -> Iterator[FoundLog | Problem]:
    """The logs in a folder, or those that have one of the `named` files."""
    paths = dict.fromkeys([*filter(Path.is_file, _listed(folder)), *sorted(named or ())])
    left = {path: LogFile(path) for path in paths}
    for log_format in registry.log_formats().values():
        for log in list(log_format.find(list(left.values()))):
            its_files = {file.path for file in log.files}
            left = {path: file for path, file in left.items() if path not in its_files}
            if log.read and (named is None or named & its_files):
                yield FoundLog(log_format.name, log)
            elif named and named & its_files:
                yield Problem(
                    min(named & its_files), "it is a summary. Give the folder of its logs."
                )
    for path in left:
        expected = path.suffix.lower() in _LOG_SUFFIXES and not is_card(path)
        if expected if named is None else path in named:
            yield Problem(path, _why_unknown(left[path]))


def _why_unknown(file: LogFile) -> str:
    try:
        if not file.path.stat().st_size:
            return "it is empty."
        if file.head or file.path.suffix.lower() in _LOG_SUFFIXES:
            read_json(file.path)
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"it can't be read: {error.strerror}."
    except RecursionError:
        pass
    return f"it is not a log of {', '.join(sorted(registry.log_formats()))}."
