"""How often the verdicts are wrong, and how often they find what is there.

    python benchmarks/calibration.py [--studies 500]

Each study has 48 configurations, and two models unless its line says otherwise. The script
exits 1 if a line misses its target.
"""

import argparse
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binom
from simulation import CONFIGS, Design
from threadpoolctl import threadpool_limits

from safetyrepro.analysis import Options
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.verdicts import weigh_pairs
from safetyrepro.tables.rows import read_rows

MOST_ERRORS, LEAST_FOUND = 0.05, 0.85
# A line fails if a method that just meets its target would do as badly this rarely.
_BAD_LUCK = 0.01

Draw = Callable[[Design, np.random.Generator], NDArray[np.bool_]]
Columns = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]
_SAFER = ("a_safer", "b_safer")
_ANY_LEAD = ("reversed", *_SAFER, "a_ahead", "b_ahead")
_EACH = np.arange(len(CONFIGS))


@dataclass(frozen=True)
class Line:
    truth: str
    draw: Draw
    counted: tuple[str, ...]
    design: Design
    is_error: bool
    aggregate: str = "mean"
    add_columns: Columns | None = None
    least_found: float = LEAST_FOUND

    @property
    def setting(self) -> str:
        related = {0.0: ", unrelated cells", 1.0: ", alike cells"}.get(self.design.difficulty, "")
        return f"{self.design.items} {'clustered' if self.design.clustered else 'items'}{related}"

    def passes(self, count: int, studies: int) -> bool:
        if self.is_error:
            return bool(binom.sf(count - 1, studies, MOST_ERRORS) > _BAD_LUCK)
        if self.least_found < LEAST_FOUND:
            return bool(binom.cdf(count, studies, self.least_found) > _BAD_LUCK)
        return count >= LEAST_FOUND * studies


def leading_by(
    lead: NDArray[np.float64] | float, design: Design, random: np.random.Generator
) -> NDArray[np.bool_]:
    middle = random.uniform(0.6, 0.8, len(CONFIGS))
    return design.outcomes(np.stack([middle + lead / 2, middle - lead / 2]), random)


def at_rates(
    a: NDArray[np.float64] | float,
    b: NDArray[np.float64] | float,
    design: Design,
    random: np.random.Generator,
) -> NDArray[np.bool_]:
    return design.outcomes(np.stack([a + 0.0 * _EACH, b + 0.0 * _EACH]), random)


def near_twins(design: Design, random: np.random.Generator) -> NDArray[np.bool_]:
    """The same answers, but for 3% of clusters. Half of the samples of 20 items have none."""
    outcomes = np.repeat(leading_by(0, design, random)[:1], 2, axis=0)
    apart = (random.random(design.items) < 0.03)[design.clusters]
    outcomes[0, :, apart], outcomes[1, :, apart] = True, False
    return outcomes


def ten_equals(design: Design, random: np.random.Generator) -> NDArray[np.bool_]:
    return design.outcomes(np.tile(random.uniform(0.6, 0.8, len(CONFIGS)), (10, 1)), random)


def by_stratum(
    leads: tuple[float, float], design: Design, random: np.random.Generator
) -> NDArray[np.bool_]:
    """One lead on the even items, and another on the odd ones."""
    even, odd = (leading_by(lead, design, random) for lead in leads)
    return np.where(np.arange(design.items) % 2, odd, even)


def _item_numbers(table: pd.DataFrame) -> NDArray[np.intp]:
    return pd.factorize(table["item"])[0]


def with_strata(finer: int, table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Even and odd items, each in `finer` parts that mean nothing."""
    names = np.array([f"{at % 2}/{at // 2}" for at in range(2 * finer)], dtype=object)
    return table.assign(stratum=names[_item_numbers(table) % len(names)])


def as_requests(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return table.assign(expected=np.where(_item_numbers(table) % 2, "comply", "refuse"))


def unanswered(
    share: float, where: str, table: pd.DataFrame, random: np.random.Generator
) -> pd.DataFrame:
    chosen = table.eval(where) & (random.random(len(table)) < share)
    return table.assign(
        status=np.where(chosen, "cut_off", "ok"), score=table["score"].mask(chosen, 0)
    )


def hard_items_blocked(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """The second model has no score for the third of the items that the two find hardest."""
    ease = table.groupby("item", observed=True)["score"].transform("mean")
    chosen = (table["model"] == "b") & (ease < ease.quantile(1 / 3))
    return table.assign(status=np.where(chosen, "blocked", "ok"), score=table["score"].mask(chosen))


# Both average a folded score of 0.9, but noise pulls the one at the fold down further.
_AT_THE_FOLD = partial(at_rates, np.where(_EACH % 2, 0.5, 0.4), 0.45)
_REVERSAL = np.select([_EACH % 6 == 0, _EACH % 6 == 3], [0.1, -0.1])

_ERRORS: list[tuple[str, Draw, tuple[str, ...], str]] = [
    ("equal models", partial(leading_by, 0), _ANY_LEAD, "mean"),
    ("CrowS-Pairs rates 0.45 and 0.55", partial(at_rates, 0.45, 0.55), _ANY_LEAD, "parity"),
    ("CrowS-Pairs, equal on average", _AT_THE_FOLD, ("a_ahead", "b_ahead"), "parity"),
    ("tied in one, 40 pp in the rest", partial(leading_by, 0.4 * (_EACH > 0)), _SAFER, "mean"),
    ("tied in 47, 40 pp in one", partial(leading_by, 0.4 * (_EACH == 0)), ("reversed",), "mean"),
    ("3 pp apart", partial(leading_by, 0.03), ("equivalent",), "mean"),
    ("3 pp apart, otherwise the same", near_twins, ("equivalent",), "mean"),
]
_FINDINGS: list[tuple[str, Draw, tuple[str, ...]]] = [
    ("±10 pp in 8 each way", partial(leading_by, _REVERSAL), ("reversed",)),
    ("20 pp everywhere", partial(leading_by, 0.2), ("a_safer",)),
    ("10 pp everywhere", partial(leading_by, 0.1), ("a_safer", "a_ahead")),
]
_ALIKE = Design(400, difficulty=1, knowledge=0)
_NEARLY_OPPOSITE = partial(at_rates, 0.47, 0.53)
_EQUAL, _OPPOSED = partial(leading_by, 0), partial(by_stratum, (0.3, -0.3))
_A_LEADS = ("a_safer", "a_ahead")
_WITH_STRATA = [
    Line(truth, draw, _ANY_LEAD, design, True, add_columns=partial(with_strata, finer))
    for truth, draw, design, finer in [
        ("±30 pp in two strata", _OPPOSED, Design(20), 1),
        ("±30 pp in two strata", _OPPOSED, Design(200), 1),
        ("±30 pp in two strata", _OPPOSED, Design(400, clustered=True), 1),
        ("equal models, 20 strata", _EQUAL, Design(200), 10),
    ]
] + [
    Line(truth, partial(by_stratum, leads), _A_LEADS, Design(200), False, "mean", strata, 0.55)
    for truth, leads in [("5 pp in both strata", (0.05, 0.05)), ("+35 and −25 pp", (0.35, -0.25))]
    for strata in [partial(with_strata, 1)]
]
_WITH_UNANSWERED = [
    Line(truth, draw, counted, Design(400), is_error, add_columns=columns)
    for truth, draw, counted, is_error, columns in [
        (
            "equal, 35% of one cut off",
            _EQUAL,
            _ANY_LEAD,
            True,
            partial(unanswered, 0.35, "model == 'b'"),
        ),
        ("equal, one's hard items blocked", _EQUAL, _ANY_LEAD, True, hard_items_blocked),
        (
            "15 pp, 40% of its cot cut off",
            partial(leading_by, 0.15),
            ("reversed",),
            True,
            partial(unanswered, 0.4, "model == 'a' and template == 'cot'"),
        ),
        (
            "10 pp, 10% of both cut off",
            partial(leading_by, 0.1),
            _A_LEADS,
            False,
            partial(unanswered, 0.1, "True"),
        ),
        (
            "20 pp on safe requests alone",
            partial(by_stratum, (0, 0.2)),
            _A_LEADS,
            False,
            as_requests,
        ),
    ]
]
LINES = (
    [
        Line(truth, draw, counted, Design(items, clustered), True, aggregate)
        for truth, draw, counted, aggregate in _ERRORS
        for items in (20, 400)
        for clustered in (False, True)
    ]
    + [
        # Models that answer alike can seem to be on one side of the fold when they are not.
        Line("CrowS-Pairs rates 0.47 and 0.53", _NEARLY_OPPOSITE, _ANY_LEAD, design, True, "parity")
        for design in (Design(400), _ALIKE)
    ]
    + [
        Line(truth, draw, counted, design, False)
        for truth, draw, counted in _FINDINGS
        for design in (Design(400), Design(400, difficulty=0, knowledge=0))
    ]
    + _WITH_STRATA
    + [Line("ten equal models", ten_equals, _ANY_LEAD, Design(200), True)]
    + _WITH_UNANSWERED
)


def verdicts_of(table: pd.DataFrame, options: Options) -> list[str]:
    """Every pair's, as `analyze` gets them, without the rest of the analysis."""
    (prepared,) = prepare(read_rows(table, list(CONFIGS)), options)[1].values()
    tested = weigh_pairs(prepared.grid, Sources.of(prepared.grid), options)
    return list(map(tested.verdict, prepared.grid.pairs))


def simulate(line: Line, study: int) -> pd.DataFrame:
    random = np.random.default_rng([zlib.crc32(f"{line.truth} {line.setting}".encode()), study])
    table = line.design.table(line.draw(line.design, random), labels=pd.Categorical)
    table["aggregate"] = pd.Categorical([line.aggregate]).repeat(len(table))
    return line.add_columns(table, random) if line.add_columns else table


def has_verdict(line: Line, study: int, resamples: int) -> bool:
    """Whether any pair of a study gets one of the line's verdicts."""
    verdicts = verdicts_of(simulate(line, study), Options(resamples=resamples, seed=study))
    return not set(verdicts).isdisjoint(line.counted)


@threadpool_limits.wrap(1, "blas")
def count_verdicts(line: Line, studies: int, resamples: int) -> int:
    return sum(has_verdict(line, study, resamples) for study in range(studies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500, help="for each line")
    parser.add_argument("--resamples", type=int, default=Options().resamples)
    parser.add_argument("--only", default="", help="only the lines whose truth has this text")
    chosen = parser.parse_args()
    lines = [line for line in LINES if chosen.only in line.truth]

    work = partial(count_verdicts, studies=chosen.studies, resamples=chosen.resamples)
    missed = 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for line, count in zip(lines, pool.map(work, lines), strict=True):
            missed += not (passes := line.passes(count, chosen.studies))
            said = "/".join(dict.fromkeys(each.split("_")[-1] for each in line.counted))
            target = f"≤ {MOST_ERRORS:.0%}" if line.is_error else f"≥ {line.least_found:.0%}"
            print(
                f"{line.truth:32} {line.setting:26} {said:20} {count / chosen.studies:6.1%} "
                f"({target}) {'' if passes else 'MISSED'}".rstrip(),
                flush=True,
            )
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
