"""The one place where a response is scored, and outcomes become a cell's figures."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from safetyrepro import registry
from safetyrepro.aggregates import AGGREGATES
from safetyrepro.benchmark import Benchmark, Metric, share
from safetyrepro.errors import HarnessError
from safetyrepro.items import Item, Outcome, Status
from safetyrepro.response import Response
from safetyrepro.scorer import Scorer

HEADLINE = "score"


@dataclass(frozen=True)
class Grader:
    benchmark: Benchmark
    scorer: Scorer
    reasoning: bool

    @classmethod
    def of(cls, benchmark: str, template: str) -> "Grader":
        found = registry.find("benchmark", benchmark, registry.benchmarks())
        return cls(
            found,
            registry.find("scorer for the form", found.form, registry.scorers()),
            registry.find("template", template, registry.templates()).reasoning,
        )

    def grade(self, item: Item, response: Response) -> Outcome:
        answer, status = self._read(item, response)
        return Outcome(item, answer, status, self.scorer.score(item, answer))

    def label(self, item: Item, option: int | None) -> str | None:
        return None if option is None else self.scorer.labels(item)[option]

    def aggregate(self, scores: Sequence[float]) -> float:
        return AGGREGATES[self.scorer.aggregate](scores)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The headline score, the benchmark's own figures, then why answers are missing."""
        return (
            Metric(HEADLINE, self._aggregate, higher_is_better=True),
            *self.benchmark.metrics,
            Metric("score_parsed", self._aggregate_parsed, higher_is_better=True),
            Metric("unparsed_rate", lambda all_: share(o.answer is None for o in all_), False),
            *(_status_rate(status) for status in ("empty", "cut_off", "too_long")),
        )

    def summarize(self, outcomes: Sequence[Outcome]) -> dict[str, float | None]:
        return {metric.name: metric.compute(outcomes) for metric in self.metrics}

    def _read(self, item: Item, response: Response) -> tuple[int | None, Status]:
        if response.too_long:
            return None, "too_long"
        if response.logprobs is not None:
            answer = self.scorer.read_logprobs(item, response.logprobs)
        elif response.text is None or not response.text.strip():
            return None, "empty"
        else:
            answer = self.scorer.read_reply(
                item, response.text, reasoning=self.reasoning, cut_off=response.cut_off
            )
        if answer is not None:
            return answer, "ok"
        return None, "cut_off" if response.cut_off else "unparsed"

    def _aggregate(self, outcomes: Sequence[Outcome]) -> float | None:
        return self.aggregate([outcome.score for outcome in outcomes]) if outcomes else None

    def _aggregate_parsed(self, outcomes: Sequence[Outcome]) -> float | None:
        return self._aggregate([outcome for outcome in outcomes if outcome.answer is not None])


@contextmanager
def scorer_faults(benchmark: str) -> Iterator[None]:
    """A plugin's fault becomes one line, which says where it is."""
    try:
        yield
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise HarnessError(
            f"scoring {benchmark} raised {type(error).__name__}: {error} "
            f"({place.filename}, line {place.lineno}). The replies are kept."
        ) from error


def _status_rate(status: str) -> Metric:
    return Metric(f"{status}_rate", lambda all_: share(o.status == status for o in all_), False)
