"""Tables in, numbers out: how far a ranking of models depends on the configuration."""

from safetyrepro.analysis.analyze import analyze_table
from safetyrepro.analysis.options import BenchmarkFacts, Options
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Pair

__all__ = ["Analysis", "BenchmarkAnalysis", "BenchmarkFacts", "Options", "Pair", "analyze_table"]
