"""Every pair of a grid's models, compared."""

from collections.abc import Sequence

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import Facts
from safetyrepro.analysis.pairs.causes import Explainer
from safetyrepro.analysis.pairs.flips import count_flips
from safetyrepro.analysis.pairs.sentences import summarize
from safetyrepro.analysis.pairs.verdicts import Tested, describe_test
from safetyrepro.analysis.results import BriefPair, Pair, figure, figures
from safetyrepro.tables.scores.configuration import Level


def brief_pairs(grid: Grid, tested: Tested) -> tuple[BriefPair, ...]:
    return tuple(count_flips(grid, *pair, tested.verdict(pair)) for pair in grid.pairs)


def full_pairs(
    grid: Grid,
    briefs: Sequence[BriefPair],
    tested: Tested,
    item_names: Sequence[Level],
    facts: Facts,
) -> tuple[Pair, ...]:
    explainer, pairs = Explainer(grid, item_names), []
    for (a, b), brief in zip(grid.pairs, briefs, strict=True):
        test = describe_test(grid, (a, b), tested, facts)
        witnesses = (test and test.witnesses) or brief.witnesses
        leads = grid.merits[a] - grid.merits[b]
        pairs.append(
            Pair(
                **vars(brief),
                summary=summarize(grid, brief, test, tested.margin),
                mean_lead=figure(leads.mean()),
                leads=figures(leads),
                test=test,
                why=explainer.explain(a, b, tested.rulings[a, b].wins if test else None, witnesses),
            )
        )
    return tuple(pairs)
