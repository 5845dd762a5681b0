"""A format that `safetyrepro export` can write, as a plugin gives it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    what: str
    """What was written, such as "12 cells in 4 files"."""
    notes: tuple[str, ...] = ()
    """Sentences that the user should read, such as on what was left out."""

    def to_dict(self) -> dict[str, object]:
        """The result as `export --json` prints it."""
        return {"schema": 1, "what": self.what, "notes": list(self.notes)}


@dataclass(frozen=True)
class ExportFormat:
    """A further choice for `export --format`."""

    name: str
    """What `--format` calls it."""
    write: Callable[..., Exported]
    """Writes the export, when called as `write(results, table, out, options, **settings)`.

    `table` has a row for each of `results.records`, without text if the user asked for that. Write
    only from it and `results.card`, since all else in `results` still has its text, keys and paths.
    `options` are those of the analysis. Import pandas inside it, since every harness loads plugins.
    """
    suffix: str | None = None
    """The ending of the file that it writes, such as ".xml". None if it writes a folder."""
    settings: tuple[str, ...] = ()
    """The keyword arguments that `write` takes. Only those in `format_settings` are passed."""
