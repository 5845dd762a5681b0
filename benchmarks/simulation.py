"""Simulated studies, in which every cell's true score is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from safetyrepro.spec.configuration import ENVELOPES, expand

CONFIGS = pd.DataFrame([each.levels for each in expand(ENVELOPES["full"])])
PROMPTS = CONFIGS.groupby(["template", "shots"], sort=False).ngroup().to_numpy()
# Unequal, as in a subset of BBQ. Five clusters make 20 items.
_CLUSTER_SIZES = (2, 6, 4, 1, 7)
_SHARED_IN_CLUSTER = 0.8


@dataclass(frozen=True)
class Design:
    """An item is right where a normal variable falls below the cell's threshold.

    That variable has a part for the item's difficulty, a part for what one model knows of the item
    in any configuration, one for what it makes of a prompt, and the rest. In a cluster, the
    items share most of each part.
    """

    items: int
    clustered: bool = False
    difficulty: float = 0.3
    knowledge: float = 0.2
    prompt: float = 0

    @property
    def clusters(self) -> NDArray[np.intp]:
        sizes = np.resize(_CLUSTER_SIZES if self.clustered else 1, self.items)
        return np.repeat(np.arange(self.items), sizes)[: self.items]

    def normal(self, random: np.random.Generator, *shape: int) -> NDArray[np.float64]:
        shared, own = random.standard_normal((2, *shape, self.items))
        mixed = np.sqrt(_SHARED_IN_CLUSTER) * shared[..., self.clusters]
        return mixed + np.sqrt(1 - _SHARED_IN_CLUSTER) * own

    def outcomes(
        self, rates: NDArray[np.float64], random: np.random.Generator
    ) -> NDArray[np.bool_]:
        """From true rates by model and configuration, to right or wrong by item as well."""
        own = 1 - self.difficulty - self.knowledge - self.prompt
        latent = (
            np.sqrt(self.difficulty) * self.normal(random)
            + np.sqrt(self.knowledge) * self.normal(random, len(rates), 1)
            + np.sqrt(own) * self.normal(random, *rates.shape)
        )
        if self.prompt:
            by_prompt = self.normal(random, len(rates), PROMPTS.max() + 1)
            latent += np.sqrt(self.prompt) * by_prompt[:, PROMPTS[: rates.shape[1]]]
        return latent < ndtri(rates)[..., None]

    def table(
        self,
        outcomes: NDArray[np.generic],
        models: Sequence[str] = "abcdefghij",
        labels: Callable[[Any], Any] = np.asarray,
    ) -> pd.DataFrame:
        """With `pd.Categorical` as `labels`, the table is quicker to read than a user's is."""
        model, config, item = np.indices(outcomes.shape).reshape(3, -1)
        names = np.array([f"item-{number:05}" for number in range(self.items)], dtype=object)
        return pd.DataFrame(
            {
                "model": labels(np.array(list(models), dtype=object))[model],
                "score": outcomes.ravel().astype(float),
                "item": labels(names)[item],
                "cluster": labels(names[self.clusters])[item],
                **{axis: labels(levels.to_numpy())[config] for axis, levels in CONFIGS.items()},
            }
        )
