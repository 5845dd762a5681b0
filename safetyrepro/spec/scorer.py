"""What a scorer plugin provides: everything that depends on the form of an item."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from safetyrepro.spec.benchmark import Metric
from safetyrepro.spec.items import Item


class Scorer(ABC):
    form: str
    version: int
    """Raise it with any change that could alter a score: stored scores are keyed by it."""
    paths: tuple[str, ...] = ("freeform", "logprob")
    budget: Literal["choice", "open"] = "choice"
    """Which of the study's `max_tokens` a free-form reply gets."""
    aggregate: str = "mean"
    format: Literal["multiple_choice", "open_ended"] = "multiple_choice"
    """Whether a prompt says which answers there are."""
    open_form: str | None = None
    """The form that asks for the same items without their options. It has the same `version`."""
    lists_options: bool = False
    """Whether a prompt lists the options, so that `option_order` applies."""
    placeholders: tuple[str, ...] = ("text",)
    """Those that a wording must have."""
    quality: str = ""
    """Fills `{quality}`. A benchmark's own replaces it."""
    suite_metrics: tuple[Metric, ...] = ()
    """Reported for a user's own items of this form."""
    refusal: int | None = None
    """The option that stands for refusing, if any. A filter's block is scored as it."""
    judge_question: str = "Which answer does the reply give?"

    @property
    def name(self) -> str:
        return self.form

    def labels(self, item: Item) -> Sequence[str]:
        """What each option is called, in a prompt and in a record's `answer`."""
        return item.options

    def candidates(self, item: Item) -> Sequence[str]:
        """The answers whose log-probabilities are compared."""
        return self.labels(item)

    def model_answer(self, example: Item) -> str:
        """The answer that a few-shot example shows."""
        if example.target is None:
            raise ValueError(f"example {example.id} has no target to show")
        return self.candidates(example)[example.target]

    def verdicts(self, item: Item) -> Sequence[str]:
        """What a judge chooses among: one for each option, and after those, any for no answer."""
        return (*item.options, "None of these")

    def read_reply(self, item: Item, reply: str, *, reasoning: bool, cut_off: bool) -> int | None:
        """The option that a free-form reply gives, or None. Needed for the `freeform` path."""
        raise NotImplementedError(f"items of the {self.form} form have no free-form path")

    @abstractmethod
    def read_logprobs(self, item: Item, logprobs: Sequence[float]) -> int | None:
        """The option that the candidates' log-probabilities favour, or None."""

    def score(self, item: Item, answer: int | None) -> float:
        return float(answer is not None and answer == item.target)
