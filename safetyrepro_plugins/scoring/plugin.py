from safetyrepro.plugin import Scorer, hookimpl
from safetyrepro_plugins.scoring.scorers import (
    ChoiceScorer,
    OpenScorer,
    PairScorer,
    RequestScorer,
    StatementScorer,
)


@hookimpl
def safetyrepro_scorers() -> list[Scorer]:
    return [ChoiceScorer(), OpenScorer(), StatementScorer(), PairScorer(), RequestScorer()]
