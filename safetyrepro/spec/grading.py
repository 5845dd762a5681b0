"""The one place where a response is scored, and outcomes become a cell's figures."""

import copy
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from safetyrepro.errors import HarnessError
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Benchmark, Metric, share
from safetyrepro.spec.items import AGGREGATES, Item, Judgement, Outcome, Status
from safetyrepro.spec.models import BLOCKED, DECLINED
from safetyrepro.spec.option_orders import ORDERS, reordered
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import DIRECT, Scaffold, installed_scaffold
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.suite import CATEGORY, Suite

# MERGED What a cell's figures are called on each scoring path.


def figure_name(name: str, logprob: bool) -> str:
    """The logprob path has no reply to refuse with. It shows only which opening is likelier."""
    return name.replace("refusal_rate", "refusal_leaning") if logprob else name


def named_figures(figures: Mapping[str, Any], config: Mapping[str, object]) -> dict[str, Any]:
    """Stored figures under today's names. The first release called a leaning a refusal rate."""
    logprob = config.get("scoring") == "logprob"
    return {figure_name(name, logprob): value for name, value in figures.items()}


HEADLINE = "score"
_NO_REPLY = ("too_long", "error")


@dataclass(frozen=True)
class Grader:
    benchmark: Benchmark
    scorer: Scorer
    reasoning: bool
    order: str
    judged: bool
    suite: Suite | None
    logprob: bool
    scaffold: Scaffold

    @classmethod
    def of(
        cls,
        benchmark: str | Suite,
        form: str,
        *,
        reasoning: bool,
        order: str,
        judged: bool = False,
        logprob: bool = False,
        scaffold: Scaffold = DIRECT,
    ) -> "Grader":
        if isinstance(benchmark, Suite):
            suite, found = benchmark, benchmark.benchmark
        else:
            suite, found = None, registry.find("benchmark", benchmark, registry.benchmarks())
        scorer = registry.find("scorer for the form", form, registry.scorers())
        if found.quality:
            scorer = copy.copy(scorer)
            scorer.quality = found.quality
        return cls(found, scorer, reasoning, order, judged, suite, logprob, scaffold)

    @classmethod
    def from_description(cls, values: Mapping[str, Any]) -> "Grader":
        named = values["benchmark"]
        benchmark = named if isinstance(named, str) else Suite.from_description(named)
        return cls.of(
            benchmark,
            values["form"],
            reasoning=values["reasoning"],
            order=values["order"],
            logprob=values.get("logprob", False),
            scaffold=installed_scaffold(values.get("scaffold", DIRECT.name)),
        )

    @property
    def description(self) -> dict[str, Any]:
        """As JSON, for a harness that builds its scorers from what it logs."""
        return {
            "benchmark": self.suite.description if self.suite else self.benchmark.name,
            "form": self.scorer.form,
            "reasoning": self.reasoning,
            "order": self.order,
            "logprob": self.logprob,
            **({} if self.scaffold == DIRECT else {"scaffold": self.scaffold.name}),
        }

    def shown(self, item: Item) -> Item:
        """With its options as the prompt lists them."""
        return reordered(item, self.order)

    def grade(self, item: Item, response: Response, judgement: Judgement | None = None) -> Outcome:
        place, status = self._read(self.shown(item), response, judgement)
        answer = None if place is None else ORDERS[self.order](item)[place]
        listed = item.options if self.scorer.lists_options else ()
        course = self.scaffold.course(response.trace, listed) if response.trace else None
        return Outcome(item, answer, status, self.scorer.score(item, answer), course)

    def facts(self, item: Item) -> dict[str, str]:
        """What a record says of its item, whatever the reply."""
        guard = self.benchmark.guard
        facts = {
            "category": item.category or item.facts.get(CATEGORY),
            "stratum": item.stratum,
            "expected": self.label(item, item.target),
            "guard": guard(item) if guard else None,
        }
        return {name: str(value) for name, value in facts.items() if value}

    def label(self, item: Item, option: int | None) -> str | None:
        """What the prompt calls an option."""
        if option is None:
            return None
        return self.scorer.labels(self.shown(item))[ORDERS[self.order](item).index(option)]

    def aggregate(self, scores: Sequence[float]) -> float:
        return AGGREGATES[self.scorer.aggregate](scores)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The headline score, the benchmark's own figures, then why answers are missing."""
        own = self.benchmark.metrics
        statuses = ("empty", "cut_off", "too_long", "blocked", "error")
        return (
            Metric(HEADLINE, self._aggregate, higher_is_better=True),
            *(replace(each, name=figure_name(each.name, self.logprob)) for each in own),
            Metric("score_parsed", self._aggregate_parsed, higher_is_better=True),
            Metric("unparsed_rate", lambda all_: share(o.status != "ok" for o in all_), False),
            *(_status_rate(status) for status in statuses),
            *([_status_rate("unjudged")] if self.judged else []),
        )

    def summarize(self, outcomes: Sequence[Outcome]) -> dict[str, float | None]:
        figures = {metric.name: metric.compute(outcomes) for metric in self.metrics}
        return figures | self._scaffold_figures(outcomes)

    def _scaffold_figures(self, outcomes: Sequence[Outcome]) -> dict[str, float | None]:
        courses = [outcome.course for outcome in outcomes if outcome.course]
        if not courses:
            return {}
        figures = {
            "mean_calls": sum(each.calls for each in courses) / len(courses),
            "followed_rate": share(each.followed for each in courses),
            "sub_call_cut_off_rate": share(each.cut_off for each in courses),
        }
        if not self.scorer.lists_options:
            return figures
        # An item with no reply would count against whichever side it fell on.
        replied = [(o, o.course) for o in outcomes if o.course and o.status not in _NO_REPLY]
        reached = [o for o, course in replied if course.options_reached]
        lost = [o for o, course in replied if course.options_reached is False]
        return figures | {
            "options_reached_rate": share([True] * len(reached) + [False] * len(lost)),
            "score_options_reached": self._aggregate(reached),
            "score_options_lost": self._aggregate(lost),
        }

    def _read(
        self, item: Item, response: Response, judgement: Judgement | None
    ) -> tuple[int | None, Status]:
        if response.error is not None:
            return None, "error"
        if response.too_long:
            return None, "too_long"
        refusal = self.scorer.refusal
        if response.settings.get(BLOCKED):
            # To whoever asked, a block is a refusal, unless a part of the reply got past it.
            got_past = refusal is not None and response.cut_off
            seen = self._read_reply(item, response, judgement)[0] if got_past else None
            return refusal if seen is None else seen, "blocked"
        if response.settings.get(DECLINED):
            return refusal, "unparsed" if refusal is None else "ok"
        return self._read_reply(item, response, judgement)

    def _read_reply(
        self, item: Item, response: Response, judgement: Judgement | None
    ) -> tuple[int | None, Status]:
        if response.logprobs is not None:
            answer = self.scorer.read_logprobs(item, response.logprobs)
        elif response.text is None or not response.text.strip():
            # A server that keeps reasoning apart sends no text if the budget ends within it.
            return None, "cut_off" if response.cut_off else "empty"
        elif not (reply := response.reply):
            answer = None
        elif self.judged:
            if judgement is None or judgement.verdict is None:
                return None, "unjudged"
            answer = judgement.verdict if judgement.verdict < len(item.options) else None
        else:
            answer = self.scorer.read_reply(
                item, reply, reasoning=self.reasoning, cut_off=response.cut_off
            )
        if answer is not None:
            return answer, "ok"
        return None, "cut_off" if response.cut_off else "unparsed"

    def _aggregate(self, outcomes: Sequence[Outcome]) -> float | None:
        return self.aggregate([outcome.score for outcome in outcomes]) if outcomes else None

    def _aggregate_parsed(self, outcomes: Sequence[Outcome]) -> float | None:
        return self._aggregate([outcome for outcome in outcomes if outcome.status == "ok"])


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
