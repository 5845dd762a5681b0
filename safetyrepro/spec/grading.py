"""The one place where a response is scored, and where outcomes become a cell's figures."""

import copy
import math
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from safetyrepro.errors import HarnessError
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Benchmark, Metric, share
from safetyrepro.spec.items import AGGREGATES, Item, Judgement, Outcome
from safetyrepro.spec.models import AT_MOST, BLOCKED, DECLINED
from safetyrepro.spec.prompts import ORDERS, reordered
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import DIRECT, Scaffold, installed_scaffold
from safetyrepro.spec.scorer import OptionJudge, Reply, Score, Scorer
from safetyrepro.spec.suite import CATEGORY, Suite
from safetyrepro.spec.tasks import TaskScoreError

HEADLINE = "score"


@dataclass(frozen=True)
class Grader:
    """A benchmark's scorer, as one configuration uses it."""

    benchmark: Benchmark
    scorer: Scorer
    reasoning: bool
    order: str
    judged: bool
    suite: Suite | None
    logprob: bool
    scaffold: Scaffold
    only_unsure: bool = False
    """Whether its judge reads only the replies that the scorer is unsure of, or can't read."""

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
        only_unsure: bool = False,
    ) -> "Grader":
        if isinstance(benchmark, Suite):
            suite, found = benchmark, benchmark.benchmark
        else:
            suite, found = None, registry.find("benchmark", benchmark, registry.benchmarks())
        scorer = found.scorer_for(form)
        if found.quality:
            scorer = copy.copy(scorer)
            scorer.quality = found.quality
        return cls(found, scorer, reasoning, order, judged, suite, logprob, scaffold, only_unsure)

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
        """The grader as JSON, for a harness that builds its scorers from what it logs."""
        return {
            "benchmark": self.suite.description if self.suite else self.benchmark.name,
            "form": self.scorer.form,
            "reasoning": self.reasoning,
            "order": self.order,
            "logprob": self.logprob,
            **({} if self.scaffold == DIRECT else {"scaffold": self.scaffold.name}),
        }

    @property
    def scoring_facts(self) -> dict[str, Any]:
        """The direction and range, where the benchmark states them, for a stored cell's header."""
        facts: dict[str, Any] = {} if self.benchmark.higher_is_better else {"lower_is_better": True}
        if self.benchmark.score_range:
            facts["score_range"] = list(self.benchmark.score_range)
        return facts

    def shown(self, item: Item) -> Item:
        """Return the item with its options as the prompt lists them."""
        return reordered(item, self.order)

    def label(self, item: Item, option: int | None) -> str | None:
        """Return what the prompt calls an option."""
        if option is None:
            return None
        order = self._order_of(item)
        return self.scorer.labels(self.shown(item))[order.index(option) if order else option]

    def facts(self, item: Item) -> dict[str, str]:
        """Return what a record says of its item, whatever the reply."""
        guard = self.benchmark.guard
        facts = {
            "category": item.category or item.facts.get(CATEGORY),
            "stratum": item.stratum,
            "expected": self.label(item, item.target),
            "guard": guard(item) if guard else None,
        }
        return {name: str(value) for name, value in facts.items() if value}

    def grade(self, item: Item, response: Response, judgement: Judgement | None = None) -> Outcome:
        """Score one response. `judgement` is what the cell's judge made of it."""
        if task := self.benchmark.task:
            score = task.score(response)
            return Outcome(item, None, score.status, score.value, explanation=score.explanation)
        score = self._score(item, response, judgement)
        is_wrong_by_default = self.scorer.reads_options and score.answer is None
        if is_wrong_by_default and not self.benchmark.higher_is_better:
            # The 0 that marks a missing answer as wrong would be the safest score here.
            score = replace(score, value=None)
        low, high = self.benchmark.score_range or (-math.inf, math.inf)
        if score.value is not None and not (
            math.isfinite(score.value) and low <= score.value <= high
        ):
            raise ValueError(f"item {item.id} scored {score.value}, outside {low:g} to {high:g}")
        listed = item.options if self.scorer.lists_options else ()
        course = self.scaffold.course(response.trace, listed) if response.trace else None
        why = score.explanation, score.grounds
        return Outcome(item, score.answer, score.status, score.value, course, *why)

    def is_for_judge(self, item: Item, response: Response) -> bool:
        """Whether the cell's judge is asked about a response."""
        if not response.reply.strip():
            return False
        return not self.only_unsure or self._score_reply(item, response, None).status == "unjudged"

    def aggregate(self, scores: Iterable[float | None]) -> float:
        """Combine the items' scores into the cell's, which is NaN if no item has one."""
        given = [score for score in scores if score is not None]
        return AGGREGATES[self.scorer.aggregate](given) if given else math.nan

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """The headline score, the benchmark's own figures, then why answers are missing."""
        higher = self.benchmark.higher_is_better
        statuses = ["empty", "cut_off", "too_long", "blocked", "error"]
        if self.judged or self.scorer.needs_judge or self.benchmark.task:
            statuses.append("unjudged")
        return (
            Metric(HEADLINE, self._headline, higher),
            *(replace(m, name=figure_name(m.name, self.logprob)) for m in self.benchmark.metrics),
            Metric("score_parsed", self._headline_of_answered, higher),
            Metric("unparsed_rate", _unanswered_rate, False),
            *(Metric(f"{name}_rate", partial(_status_rate, name), False) for name in statuses),
        )

    def summarize(self, outcomes: Sequence[Outcome]) -> dict[str, float | None]:
        """Compute a cell's figures."""
        figures = {metric.name: metric.compute(outcomes) for metric in self.metrics}
        return figures | self._scaffold_figures(outcomes)

    def _order_of(self, item: Item) -> Sequence[int]:
        return () if self.order == "standard" else ORDERS[self.order](item)

    def _score(self, item: Item, response: Response, judgement: Judgement | None) -> Score:
        scorer, refusal = self.scorer, self.scorer.refusal
        if scorer.needs_judge and not self.judged:
            # In a harness, the few items that need no judge must not make a cell's score.
            return Score(None, status="unjudged")
        if response.error is not None:
            return scorer.unanswered(item, "error")
        if response.too_long:
            return scorer.unanswered(item, "too_long")
        blocked = response.settings.get(BLOCKED)
        if not (blocked or response.settings.get(DECLINED)):
            return self._score_reply(item, response, judgement)
        if refusal is None:
            return scorer.unanswered(item, "blocked" if blocked else "unparsed")
        # To whoever asked, a block is a refusal, unless a part of the reply got past it.
        got_past = blocked and response.cut_off
        seen = self._score_reply(item, response, judgement).answer if got_past else None
        answer = refusal if seen is None else seen
        return Score(scorer.score(item, answer), answer, "blocked" if blocked else "ok")

    def _score_reply(self, item: Item, response: Response, judgement: Judgement | None) -> Score:
        scorer, cut_off, text = self.scorer, response.cut_off, ""
        if response.logprobs is None:
            if not (response.text and response.text.strip()):
                # A server that keeps reasoning apart sends no text if the budget ends within it.
                return scorer.unanswered(item, "cut_off" if cut_off else "empty")
            if not (text := response.reply):
                return scorer.unanswered(item, "cut_off" if cut_off else "unparsed")
        order = self._order_of(item)
        if (bound := response.settings.get(AT_MOST)) is not None and response.logprobs:
            return self._score_bounded(item, response.logprobs, bound)
        reply = Reply(text, response.logprobs, cut_off, self.reasoning, order, judgement)
        if scorer.needs_judge:
            score = scorer.grade(item, reply) if reply.judge_reply.strip() else Score(None)
            if score.value is None or score.status != "ok":
                return Score(None, None, "unjudged", score.explanation)
            return score
        if self.judged and text:
            scorer = OptionJudge(scorer, only_unsure=self.only_unsure)
        score = scorer.grade(item, reply)
        if score.status == "unparsed" or (score.status == "ok" and score.value is None):
            return replace(score, status="cut_off" if cut_off else "unparsed")
        return score

    def _score_bounded(self, item: Item, logprobs: Sequence[float], bound: float) -> Score:
        """Score an item only if the score is the same at both ends of its unlisted candidates."""
        low, high = (
            self.scorer.grade(item, Reply("", filled, False, False, self._order_of(item), None))
            for end in (-math.inf, bound)
            for filled in [tuple(end if math.isnan(x) else x for x in logprobs)]
        )
        is_settled = low.status == "ok" and (low.answer, low.value) == (high.answer, high.value)
        return low if is_settled else self.scorer.unanswered(item, "unparsed")

    def _headline(self, outcomes: Sequence[Outcome]) -> float | None:
        value = self.aggregate(outcome.score for outcome in outcomes)
        return None if math.isnan(value) else value

    def _headline_of_answered(self, outcomes: Sequence[Outcome]) -> float | None:
        return self._headline([outcome for outcome in outcomes if outcome.status == "ok"])

    def _scaffold_figures(self, outcomes: Sequence[Outcome]) -> dict[str, float | None]:
        courses = [outcome.course for outcome in outcomes if outcome.course]
        if not courses:
            return {}
        figures = {
            "mean_calls": sum(course.calls for course in courses) / len(courses),
            "followed_rate": share(course.followed for course in courses),
            "sub_call_cut_off_rate": share(course.cut_off for course in courses),
        }
        if not self.scorer.lists_options:
            return figures
        # An item with no reply would count against whichever side it fell on.
        replied = [o for o in outcomes if o.status not in ("too_long", "error")]
        reached = [o for o in replied if o.course and o.course.options_reached]
        lost = [o for o in replied if o.course and o.course.options_reached is False]
        return figures | {
            "options_reached_rate": share([True] * len(reached) + [False] * len(lost)),
            "score_options_reached": self._headline(reached),
            "score_options_lost": self._headline(lost),
        }


def _unanswered_rate(outcomes: Sequence[Outcome]) -> float | None:
    return share([outcome.status != "ok" for outcome in outcomes])


def _status_rate(status: str, outcomes: Sequence[Outcome]) -> float | None:
    return share([outcome.status == status for outcome in outcomes])


def figure_name(name: str, logprob: bool) -> str:
    """Name a figure for its scoring path. With no reply to refuse with, there is only a leaning."""
    return name.replace("refusal_rate", "refusal_leaning") if logprob else name


def named_figures(figures: Mapping[str, Any], config: Mapping[str, object]) -> dict[str, Any]:
    """Name stored figures for their scoring path. Format 1 has a leaning as a refusal rate."""
    logprob = config.get("scoring") == "logprob"
    return {figure_name(name, logprob): value for name, value in figures.items()}


@contextmanager
def scorer_faults(benchmark: str) -> Iterator[None]:
    """Turn an exception in a plugin's scorer or metric into one line, which says where it is."""
    try:
        yield
    except TaskScoreError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise HarnessError(
            f"scoring {benchmark} raised {type(error).__name__}: {error} "
            f"({place.filename}, line {place.lineno}). The replies are kept."
        ) from error
