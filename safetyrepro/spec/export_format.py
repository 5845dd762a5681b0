"""A format that `safetyrepro export` can write, as a plugin gives it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    what: str
    """Such as "12 cells in 4 files"."""
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, object]:
        return {"schema": 1, "what": self.what, "notes": list(self.notes)}


@dataclass(frozen=True)
class ExportFormat:
    """A further choice for `--format`."""

    name: str
    write: Callable[..., Exported]
    """Is called as `write(results, table, out, options, **settings)`.

    `table` has a row for each of `results.records`, without text if the user asked for that.
    `options` are those of the analysis. Import pandas inside it, since every harness loads plugins.
    """
    suffix: str | None = None
    """The ending of the file that it writes, such as ".xml". None if it writes a folder."""
    settings: tuple[str, ...] = ()
    """The keyword arguments that `write` takes. Only those that the user gave are passed."""
