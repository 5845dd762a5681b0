"""Locks that end when they are closed or their process ends.

No result depends on one, so where the file system has no locks, every one is granted.
"""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout


def claim(folder: Path, name: str) -> ExitStack | None:
    """None if another run holds it."""
    try:
        return _take(folder, name, blocking=False)
    except Timeout:
        return None


def turn(folder: Path, name: str) -> ExitStack:
    """Waits for as long as another run holds it."""
    return _take(folder, name, blocking=True)


def _take(folder: Path, name: str, *, blocking: bool) -> ExitStack:
    held, path = ExitStack(), folder / "locks" / f"{name}.lock"
    lock = FileLock(path, blocking=blocking, thread_local=False, fallback_to_soft=False)
    try:
        held.enter_context(lock)
    except Timeout:
        raise
    except (OSError, NotImplementedError):
        pass
    return held
