"""A user's own items, kept under `suites/`, so that rescoring and verifying need no other file."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from safetyrepro.datafiles import DataFile
from safetyrepro.digest import digest
from safetyrepro.files import DamagedFile
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.spec.benchmark import ItemPool, pool_key
from safetyrepro.spec.items import Item


def keep_pool(folder: Path, pool: ItemPool) -> str:
    """Stores a suite's items in a results folder, and gives the name under which they are kept."""
    name = digest(pool_key(pool))
    if not _path(folder, name).exists():
        write_checked_json(_path(folder, name), asdict(pool))
    return name


def kept_pool(folder: Path, name: str) -> ItemPool:
    """The items that `keep_pool` stored under this name."""
    path = _path(folder, name)
    if not path.exists():
        raise DamagedFile(
            f"{path} is missing. It holds a suite's items: put it back, or delete that suite's "
            "cells and run the study again."
        )
    return _read(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _read(path: Path, changed: int) -> ItemPool:
    """Reads a pool's file. The time at which it was `changed` is only a key of the cache."""
    return read_checked_json(
        path, _pool, "Delete it and its benchmark's cells, and run the study again."
    )


def _pool(values: Mapping[str, Any]) -> ItemPool:
    return ItemPool(
        tuple(map(Item.from_dict, values["items"])),
        tuple(map(Item.from_dict, values["examples"])),
        tuple(DataFile(**file) for file in values["files"]),
    )


def _path(folder: Path, name: str) -> Path:
    return folder / "suites" / f"{Path(name).name}.json"
