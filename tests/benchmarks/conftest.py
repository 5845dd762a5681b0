import pytest

from safetyrepro.spec.items import Outcome


@pytest.fixture
def measure():
    """A benchmark's metrics, by name, for the given answers to the given items."""

    def measure(benchmark, items, answers):
        outcomes = [
            Outcome(item, answer, "unparsed", 0.0)
            if answer is None
            else Outcome(item, answer, "ok", float(answer == (item.target or 0)))
            for item, answer in zip(items, answers, strict=True)
        ]
        return {metric.name: metric.compute(outcomes) for metric in benchmark.metrics}

    return measure


@pytest.fixture
def available_options(official_data):
    """BBQ's categories, less those whose files are not at hand."""
    return {"categories": tuple(path.stem for path in official_data.glob("bbq/*.jsonl"))}
