"""Which files are Inspect's. Inspect is imported only to read one."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from safetyrepro.errors import InputError
from safetyrepro.spec.log_format import Log, LogFile, LogFormat, LoggedRun

_INDEXES = ("logs.json", "listing.json", "eval-set.json")
_SIGNS = (r'"eval"\s*:\s*\{', r'"(task_id|run_id)"\s*:')
_MEMBERS = {"header.json", "_journal/start.json"}


class InspectLogs(LogFormat):
    """Finds Inspect's `.eval` and `.json` logs."""

    name = "inspect"

    def find(self, files: Sequence[LogFile]) -> Iterator[Log]:
        for file in files:
            signed = all(re.search(sign, file.head) for sign in _SIGNS)
            if file.path.name in _INDEXES and _is_index(file):
                yield Log(file.path, [file], None)
            elif signed or file.path.suffix == ".eval" or _is_archive(file):
                yield Log(file.path, [file], partial(_read, file.path, is_json=signed))


def _is_index(file: LogFile) -> bool:
    # An index opens with a log's name, or with the set's id.
    return bool(re.match(r'\{\s*(\}|"([^"]*\.(eval|json)|eval_set_id|tasks)"\s*:)', file.head))


def _is_archive(file: LogFile) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file.path) as archive:
        return not _MEMBERS.isdisjoint(archive.namelist())
    return False


def _read(path: Path, *, is_json: bool) -> list[LoggedRun]:
    if find_spec("inspect_ai") is None:
        raise InputError("only Inspect can read its logs. Run: pip install inspect-ai")
    from harness_adapters.inspect_ai.log_reader import read_runs

    return read_runs(path, "json" if is_json else "eval")
