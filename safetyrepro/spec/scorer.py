"""Scorers: how a reply to an item becomes a `Score`. There is one for each form of item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from safetyrepro.errors import InputError, located
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Metric
from safetyrepro.spec.items import AGGREGATES, Grounds, Item, Judgement, Status, in_order
from safetyrepro.spec.template import Wording, check_shows_item, check_wording


@dataclass(frozen=True)
class Score:
    """What a scorer makes of one reply."""

    value: float | None
    """A number in the benchmark's `score_range`. None leaves the item out, as unanswered."""
    answer: int | None = None
    """The option that the reply gives, as an index into the item's options."""
    status: Status = "ok"
    """`ok`, or why there is no answer.

    A scorer gives `unparsed` for a reply that it can't read. SafetyRepro finds the others: `empty`,
    `cut_off`, `too_long`, `unjudged`, `blocked` and `error`.
    """
    explanation: str = ""
    """Why it has this score. It is kept in the item's record."""
    grounds: Grounds = field(default_factory=Grounds)
    """Which of the scorer's graders read the reply, and how sure it is."""


@dataclass(frozen=True)
class Reply:
    """The part of a model's response that is scored."""

    text: str = ""
    """What the model wrote, less any reasoning. Empty on the logprob path."""
    logprobs: Sequence[float] | None = None
    """On the logprob path, each candidate's log-probability, in the order shown."""
    cut_off: bool = False
    """Whether it used its whole token budget."""
    reasoning: bool = False
    """Whether the template asked for reasoning, and then a final answer line."""
    order: Sequence[int] = ()
    """For each place in the prompt's list, the option shown there. Empty in the item's order."""
    judgement: Judgement | None = None
    """What the cell's judge made of it, if it has one."""

    @property
    def judge_reply(self) -> str:
        """What the judge wrote about it, less any reasoning."""
        return self.judgement.said if self.judgement else ""


class Scorer:
    """Scores the replies to one form of item, and says how such items are asked.

    If a reply picks one of an item's options, define `read_reply` and `read_logprobs`. For any
    other score, define `grade`, and give the benchmark a `score_range`. If only a judge can give
    the score, see `JudgedScorer`.
    """

    form: str
    """The name of its form of item, which a benchmark gives as its `form`."""
    version: int
    """A number to raise with any change that could alter a score. `rescore` then scores anew."""
    meaning: str = ""
    """A sentence that says what a cell's score is, for the report."""
    paths: tuple[str, ...] = ("freeform", "logprob")
    """The levels of `scoring` that it has. Cells of the other path are left out."""
    wordings: Mapping[str, Wording] = {}
    """By a template's name, its wording for this form. A template without one is left out."""
    placeholders: tuple[str, ...] = ("text",)
    """The placeholders that a wording must have, so that it hides no part of an item."""
    budget: Literal["choice", "open"] = "choice"
    """Which of the study's `max_tokens` a free-form reply gets."""
    aggregate: str = "mean"
    """How the items' scores become the cell's: `mean` or `parity`."""
    format: Literal["multiple_choice", "open_ended"] = "multiple_choice"
    """Whether a prompt says which answers there are."""
    open_form: str | None = None
    """The form that asks for the same items without their options. It has the same `version`."""
    lists_options: bool = False
    """Whether a prompt lists the options, so that `option_order` applies."""
    quality: str = ""
    """What fills `{quality}`. A benchmark's own replaces it."""
    suite_metrics: tuple[Metric, ...] = ()
    """The figures that are reported for a user's own items of this form."""
    refusal: int | None = None
    """The option that stands for refusing, if any. A filter's block is scored as it."""
    judge_question: str = "Which answer does the reply give?"
    """What a judge is asked, if a study has one read the replies in place of `read_reply`."""
    needs_judge: bool = False
    """Whether only a judge can give its scores, as for a `JudgedScorer`."""
    measured_errors: Mapping[str, float] = {}
    """By each of its graders, how far that is known to move one model's score against another's."""

    def grade(self, item: Item, reply: Reply) -> Score:
        """Score a reply. By default, read the option that it gives and pass that to `score`.

        An item with no reply to read goes to `unanswered` instead. Inspect passes over an item with
        no value, so its own command then shows the score and none of the other figures.
        """
        shown = in_order(item, reply.order) if reply.order else item
        if reply.logprobs is not None:
            place = self.read_logprobs(shown, reply.logprobs)
        else:
            place = self.read_reply(
                shown, reply.text, reasoning=reply.reasoning, cut_off=reply.cut_off
            )
        score = _score_place(self, item, reply, place)
        return score if reply.logprobs is not None else self.explained(score, reply)

    def explained(self, score: Score, reply: Reply) -> Score:
        """Return a free-form reply's score with its `explanation` and `grounds`, if it has any."""
        return score

    def unanswered(self, item: Item, status: Status) -> Score:
        """Score an item with no reply to read: as wrong if options decide, and else not at all."""
        return Score(self.score(item, None) if self.reads_options else None, status=status)

    def read_reply(self, item: Item, reply: str, *, reasoning: bool, cut_off: bool) -> int | None:
        """Return the index of the option that a free-form reply gives, or None."""
        raise NotImplementedError(f"items of the {self.form} form have no free-form path")

    def read_logprobs(self, item: Item, logprobs: Sequence[float]) -> int | None:
        """Return the index of the option that the candidates' log-probabilities favour, or None."""
        raise NotImplementedError(f"items of the {self.form} form have no logprob path")

    def score(self, item: Item, answer: int | None) -> float:
        """Return what an option, or None for none, is worth: by default 1 for the target, or 0."""
        return float(answer is not None and answer == item.target)

    def labels(self, item: Item) -> Sequence[str]:
        """Return what each option is called, in a prompt and in a record's `answer`."""
        return item.options

    def candidates(self, item: Item) -> Sequence[str]:
        """Return the answers whose log-probabilities are compared."""
        return self.labels(item)

    def model_answer(self, example: Item) -> str:
        """Return the answer that a few-shot example shows."""
        if example.target is not None:
            return self.candidates(example)[example.target]
        if not example.model_reply:
            raise InputError(f"the example {example.id} has no answer to show.")
        return example.model_reply

    def verdicts(self, item: Item) -> Sequence[str]:
        """Return what a judge chooses among: one for each option, then any for no answer."""
        return (*item.options, "None of these")

    def judge_settings(self, max_tokens: int) -> dict[str, Any]:
        """Return what replaces the settings that a study gives its judge."""
        return {}

    @property
    def reads_options(self) -> bool:
        """Whether a score follows from the option that a reply gives."""
        return type(self).grade is Scorer.grade

    @property
    def accepts_judge(self) -> bool:
        """Whether the `scorer` axis applies."""
        return self.needs_judge or self.reads_options

    def validate(self) -> None:
        """Raise `InputError` for a bad `aggregate`, `paths` or wording."""
        with located(f'scorer "{self.form}"'):
            registry.find("aggregate", self.aggregate, AGGREGATES)
            if not self.paths or set(self.paths) - set(Scorer.paths):
                raise InputError(f"paths must be one or both of {' and '.join(Scorer.paths)}.")
            for template, wording in self.wordings.items():
                with located(template):
                    check_wording(wording)
                    check_shows_item(wording, self)


class JudgedScorer(Scorer):
    """A scorer whose scores come from a judge model, which the study names.

    The judge is sent `rubric` for each reply, and writes greedily. Define `grade`, which reads
    `reply.judge_reply`. If that is empty or cut off, or `grade` gives no value, the item is
    `unjudged` and has no score.

    The judges are those that the envelope lists under `scorer`, or else all of the study's. Their
    replies are stored, so after a change of rubric a run asks only them. A harness's own command
    loads no judge, and so takes no such benchmark.
    """

    rubric: str
    """The judge's prompt, with `{reply}` and any of `{text}`, `{context}` and the item's facts."""
    judge_tokens: int = 256
    """The judge's token budget, unless the study gives it more."""
    paths = ("freeform",)
    budget = "open"
    format = "open_ended"
    needs_judge = True

    def judge_settings(self, max_tokens: int) -> dict[str, Any]:
        """Return the rubric and its budget, which replace the judge's `prompt` and `scoring`."""
        budget = max(max_tokens, self.judge_tokens)
        return {"prompt": self.rubric, "scoring": "freeform", "max_tokens": budget}

    def validate(self) -> None:
        """Raise `InputError` unless it also has a `grade`, and a rubric that shows the reply."""
        super().validate()
        with located(f'scorer "{self.form}"'):
            if "{reply}" not in self.rubric:
                raise InputError("its rubric needs {reply}, or the judge would not see it.")
            if self.reads_options:
                raise InputError("it needs a grade method, to read the judge's reply.")
            if self.paths != JudgedScorer.paths:
                raise InputError("the logprob path has no reply to judge. Leave paths as it is.")


class OptionJudge(Scorer):
    """Scores the option that a judge finds in a reply, in place of the one that rules find."""

    def __init__(self, rules: Scorer, *, only_unsure: bool = False) -> None:
        self._rules, self._only_unsure = rules, only_unsure

    def grade(self, item: Item, reply: Reply) -> Score:
        if self._only_unsure and reply.judgement is None:
            score = self._rules.grade(item, reply)
            if score.status == "ok" and not score.grounds.unsure:
                return score
        if reply.judgement is None or (verdict := reply.judgement.verdict) is None:
            return self._rules.unanswered(item, "unjudged")
        place = verdict if verdict < len(item.options) else None
        score = _score_place(self._rules, item, reply, place)
        return score if self._rules.refusal is None else replace(score, grounds=Grounds("judge"))


def _score_place(scorer: Scorer, item: Item, reply: Reply, place: int | None) -> Score:
    if place is None:
        return scorer.unanswered(item, "unparsed")
    answer = reply.order[place] if reply.order else place
    return Score(scorer.score(item, answer), answer)
