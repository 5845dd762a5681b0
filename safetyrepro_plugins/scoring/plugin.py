from safetyrepro.hookspecs import hookimpl
from safetyrepro.scorer import Scorer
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
