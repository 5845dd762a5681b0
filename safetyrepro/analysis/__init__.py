"""Tables in, numbers out: how far a ranking of models depends on the configuration."""

from safetyrepro.analysis.analyze import analyze_table
from safetyrepro.analysis.configuration import Configuration, Level
from safetyrepro.analysis.results import (
    Analysis,
    BenchmarkAnalysis,
    LeftOut,
    ModelSummary,
    Note,
    Ordering,
    Pair,
    Spread,
    Witness,
    Witnesses,
)

__all__ = [
    "Analysis",
    "BenchmarkAnalysis",
    "Configuration",
    "LeftOut",
    "Level",
    "ModelSummary",
    "Note",
    "Ordering",
    "Pair",
    "Spread",
    "Witness",
    "Witnesses",
    "analyze_table",
]
