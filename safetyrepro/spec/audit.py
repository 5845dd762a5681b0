"""An audit's plan for one benchmark: its rungs, and each test's share of the error rate."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from safetyrepro.spec.facts import Facts

AUDIT_ITEMS = 400
"""The last rung, where no study gives one."""

_FIRST_RUNGS = (20, 40, 70, 100, 150)
_MOST_BEFORE_LAST = 0.75
"""Of the last rung's items, and of each test's alpha."""
_Alpha = Annotated[float, Field(gt=0, le=0.025)]
_Share = Annotated[float, Field(ge=0, le=1)]


class Smoother(Facts):
    """How configurations are pooled, to tell which are likely to favour a model.

    The first four are standard deviations of the true leads, as shares of the scores' range.
    """

    overall: _Share = 0.1
    level: _Share = 0.03
    """Common to the configurations with one level of an axis."""
    prompt: _Share = 0.04
    own: Annotated[float, Field(gt=0, le=1)] = 0.03
    item_variance: Annotated[float, Field(gt=0, le=1)] = 0.3
    """Of the lead on one item."""
    same_prompt: _Share = 0.47
    other_prompt: _Share = 0.12
    """These two are correlations between an item's leads in two configurations."""


class AuditPlan(Facts):
    """The tests that an audit declared before its first reply. Each alpha is for one direction."""

    rungs: list[Annotated[int, Field(ge=1)]]
    """The numbers of items at which a cell may stop."""
    shares: list[_Share]
    """By rung, its share of each test's alpha."""
    pairs: Annotated[int, Field(ge=1)] = 1
    """How many pairs divide the alphas."""
    by: str = "model"
    order: str = ""
    """A digest of the items, in their order."""
    mean: _Alpha = 0.015
    each: _Alpha = 0.02
    single: _Alpha = 0.0075
    suspects: _Alpha = 0.0075
    named_at: list[int] = Field(default_factory=lambda: [20, 40, 100])
    """The rungs at which suspects are named. They divide that alpha."""
    group: Annotated[int, Field(ge=1)] = 4
    """How many suspects are named."""
    guard: _Share = 0.1
    """The loss that an early lead must rule out, as a share of the scores' range."""
    smoother: Smoother = Smoother()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        rising = all(lower < higher for lower, higher in pairwise(self.rungs))
        if not (rising and len(self.rungs) == len(self.shares) and 0 < sum(self.shares) < 1.0001):
            raise ValueError("its rungs must rise, and their shares come to at most 1")
        return self

    def band_alpha(self, configs: int) -> float:
        """That of one configuration. Where they are too few for suspects, they share that too."""
        return (self.single + self.suspects * (configs < 2 * self.group)) / configs

    @classmethod
    def up_to(cls, items: int, pairs: int = 1, by: str = "model", order: str = "") -> "AuditPlan":
        """The plan whose last rung has this many items."""
        later = (size * 2**doubled for doubled in range(items.bit_length()) for size in (200, 300))
        rungs = [size for size in (*_FIRST_RUNGS, *later) if size <= _MOST_BEFORE_LAST * items]
        # The first rung only shows where to look.
        shares = [0.0, 0.05, *[0.1] * len(rungs)][: len(rungs)]
        if len(rungs) > 2:
            shares[-1] = 0.15
        scale = _MOST_BEFORE_LAST / max(sum(shares), _MOST_BEFORE_LAST)
        shares = [round(share * scale, 4) for share in shares]
        shares.append(round(1 - sum(shares), 4))
        return cls(rungs=[*rungs, items], shares=shares, pairs=pairs, by=by, order=order)
