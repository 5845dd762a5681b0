"""Lists a folder's files without those that an operating system leaves among them."""

from pathlib import Path


def files_in(folder: Path, pattern: str) -> list[Path]:
    """In order, and without hidden files, such as the `._NAME` that macOS adds to a copy."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
