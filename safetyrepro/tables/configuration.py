"""A configuration as the analysis sees it: one level on each of a table's axes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

Level = str | int | float | bool | None
"""None where the table leaves an axis blank."""


def level_order(level: Level) -> tuple[int, float, str]:
    """A sort key for levels of mixed types: numbers, then text, then blank."""
    if level is None:
        return (2, 0, "")
    return (1, 0, level) if isinstance(level, str) else (0, level, "")


def describe_level(level: Level) -> str:
    """A level as a reader sees it."""
    return "(blank)" if level is None else str(level)


@dataclass(frozen=True)
class Configuration:
    """A level on each axis."""

    settings: tuple[tuple[str, Level], ...]

    def to_dict(self) -> dict[str, Level]:
        return dict(self.settings)

    def without(self, axis: str) -> "Configuration":
        return Configuration(tuple(setting for setting in self.settings if setting[0] != axis))

    def sort_key(self) -> list[tuple[int, float, str]]:
        return [level_order(level) for _, level in self.settings]

    def describe(self, axes: Collection[str] | None = None) -> str:
        """The levels on `axes`, or on all axes, as in "shots=3, template=role"."""
        return ", ".join(
            f"{axis}={describe_level(level)}"
            for axis, level in self.settings
            if axes is None or axis in axes
        )


def varying_axes(configs: Iterable[Configuration]) -> tuple[str, ...]:
    """The axes on which `configs` do not all agree."""
    levels: dict[str, set[Level]] = {}
    for config in configs:
        for axis, level in config.settings:
            levels.setdefault(axis, set()).add(level)
    return tuple(axis for axis, seen in levels.items() if len(seen) > 1)
