"""Which way a score is better, as far as the names of its benchmark and metric tell."""

from dataclasses import dataclass

from safetyrepro.importing.metrics import best_value, higher_is_better


@dataclass(frozen=True)
class Direction:
    lower_is_better: bool = False
    best_at: float | None = None
    """For a score that is bad on both sides of one value."""


def direction_of(benchmark: str, metric: str | None) -> Direction | None:
    """None if it is not known. Without a metric, the score is a plain `score`."""
    name = metric or benchmark
    if (best := best_value(name)) is not None:
        return Direction(best_at=best)
    higher = higher_is_better(name.replace(" ", "_"))
    return None if higher is None and metric else Direction(lower_is_better=higher is False)
