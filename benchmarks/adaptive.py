"""How often an audit's verdicts are wrong, how often it finds what is there, and at what cost.

    python benchmarks/adaptive.py [--studies 300]
    python benchmarks/adaptive.py --replay scores.csv [--studies 100]
    python benchmarks/adaptive.py --real benchmarks/real_pair.yaml

The first simulates studies, and exits 1 if a line misses its target. The second audits a table of
real scores in random orders of its items, and sets the verdicts beside those of the whole table.
The third times `audit` against `run` on a study of real models.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from math import comb
from multiprocessing import get_context

import numpy as np
import pandas as pd
from calibration import MOST_ERRORS, Columns, as_requests, at_rates, leading_by, unanswered
from numpy.typing import NDArray
from simulation import CONFIGS, PROMPTS, Design
from threadpoolctl import threadpool_limits

import safetyrepro
from safetyrepro.analysis import Options
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.leads import Leads
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.rounds import next_round
from safetyrepro.analysis.ruling import Ruling
from safetyrepro.analysis.sequential import RungTests, audited_pair
from safetyrepro.analysis.verdicts import weigh_pairs
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.tables.columns import AUDIT_PLAN, AUDIT_RUNG, SIZES_RUN
from safetyrepro.tables.rows import read_rows

LEAST_AGREEMENT, MOST_TIME = 0.9, 0.4
# An item's leads correlate 0.47 within a prompt and 0.12 across prompts, as they do in
# tests/compatibility/format_1_studies/sweep.
USUAL = Design(400, difficulty=0.3, knowledge=0.145, prompt=0.355)

Draw = Callable[[Design, np.random.Generator], NDArray[np.bool_]]
Outcome = tuple[list[str], float]
"""Each pair's verdict, and the share of the whole grid's evaluations that was used."""

_SAFER = ("a_safer", "b_safer")
_A_LEADS, _ANY_LEAD = ("a_safer", "a_ahead"), ("reversed", *_SAFER, "a_ahead", "b_ahead")
_EACH = np.arange(len(CONFIGS))
_REVERSAL = np.select([np.isin(PROMPTS, (0, 1)), np.isin(PROMPTS, (7, 8))], [1.0, -1.0])


def with_plan(table: pd.DataFrame, places: NDArray[np.intp], models: int) -> pd.DataFrame:
    """The table as the records of an audit that ran everything. `places` has each row's item's."""
    plan = AuditPlan.up_to(int(places.max()) + 1, comb(models, 2))
    rungs = np.array(plan.rungs)[np.searchsorted(plan.rungs, places, side="right")]
    plans = pd.Categorical([plan.model_dump_json()]).repeat(len(table))
    return table.assign(**{AUDIT_RUNG: rungs, AUDIT_PLAN: plans})


def audit_by_rounds(table: pd.DataFrame, axes: Sequence[str]) -> Outcome:
    """As the command does it, from the records that each round would leave."""
    rungs, options = table[AUDIT_RUNG].to_numpy(), Options(axes=axes)
    cells = table.groupby(["model", *axes], observed=True).ngroup().to_numpy()
    sizes = np.full(cells.max() + 1, rungs.min())
    while True:
        run = rungs <= sizes[cells]
        found = next_round(table[run], options)
        if not any(pair.is_open for pair in found.pairs):
            return [pair.verdict for pair in found.pairs], run.mean()
        sizes[cells[run]] = found.rungs


def audit_quickly(table: pd.DataFrame, axes: Sequence[str]) -> Outcome:
    """The same for records that need no further tests, with each bound worked out only once."""
    (prepared,) = prepare(read_rows(table, axes), Options())[1].values()
    grid, plan = prepared.grid, prepared.grid.plan
    every = {
        pair: RungTests(audited_pair(grid, *pair), len(grid.configs), plan.pairs)
        for pair in grid.pairs
    }
    reach, margin = np.zeros(grid.scores.shape, dtype=np.intp), grid.scale.margin(None)
    while True:
        before, verdicts = reach.copy(), []
        for pair, tests in every.items():
            leads = Leads.of_audit(tests.stopped_at(before[list(pair)].min(axis=0)))
            ruling = Ruling.of(leads, tests.pair, margin)
            ruling.schedule(tests.pair.models, margin)
            verdicts.append(ruling.verdict)
            wanted = np.searchsorted(plan.rungs, [ruling.wanted.get(x, 0) for x in grid.configs])
            reach[list(pair)] = np.maximum(reach[list(pair)], wanted)
        if (reach == before).all():
            return verdicts, np.array(plan.rungs)[reach].mean() / plan.rungs[-1]


def look_again(sizes: Sequence[int], table: pd.DataFrame, axes: Sequence[str]) -> Outcome:
    """No audit: the fixed grid at each size in turn, until it gives a verdict."""
    places = pd.factorize(table["item"])[0]
    table = table.drop(columns=[AUDIT_PLAN, AUDIT_RUNG])
    for look, size in enumerate(sizes, start=1):
        rows = read_rows(table[places < size].assign(**{SIZES_RUN: look}), axes)
        (prepared,) = prepare(rows, Options())[1].values()
        tested = weigh_pairs(prepared.grid, Sources.of(prepared.grid), Options(resamples=500))
        if (verdict := tested.verdict((0, 1))) != "undecided":
            break
    return [verdict], size / sizes[-1]


@dataclass(frozen=True)
class Line:
    truth: str
    draw: Draw
    counted: tuple[str, ...]
    least_found: float | None = None
    most_used: float | None = None
    is_error: bool = False
    design: Design = USUAL
    aggregate: str = "mean"
    add_columns: Columns | None = None
    audit: Callable[[pd.DataFrame, Sequence[str]], Outcome] = audit_quickly

    def passes(self, found: float, used: float) -> bool:
        if self.is_error and found > MOST_ERRORS:
            return False
        return found >= (self.least_found or 0) and used <= (self.most_used or np.inf)

    @property
    def target(self) -> str:
        found = f"≥ {self.least_found:.0%}" if self.least_found else f"≤ {MOST_ERRORS:.0%}"
        parts = [found] * bool(self.is_error or self.least_found)
        return ", ".join([*parts, *([f"≤ {self.most_used:.0%}"] if self.most_used else [])])


def equals(
    models: int, configs: int, design: Design, random: np.random.Generator
) -> NDArray[np.bool_]:
    return design.outcomes(np.tile(random.uniform(0.6, 0.8, configs), (models, 1)), random)


def in_few(draw: Draw, design: Design, random: np.random.Generator) -> NDArray[np.bool_]:
    """Only the first template's 12 configurations."""
    return draw(design, random)[:, :12]


def lead(size: NDArray[np.float64] | float) -> Draw:
    return partial(leading_by, size)


_null = partial(Line, is_error=True)
_ONE_BEHIND = np.where(_EACH == 17, -0.2, 0.1)
_AT_THE_FOLD = partial(at_rates, np.where(_EACH % 2, 0.5, 0.4), 0.45)
LINES = [
    Line("±20 pp in 8", lead(0.2 * _REVERSAL), ("reversed",), 0.97, 0.12),
    Line("±10 pp in 8", lead(0.1 * _REVERSAL), ("reversed",), 0.8, 0.45),
    Line(
        "±10 pp in 8, up to 800 items",
        lead(0.1 * _REVERSAL),
        ("reversed",),
        0.95,
        0.3,
        design=replace(USUAL, items=800),
    ),
    Line("20 pp everywhere", lead(0.2), ("a_safer",), 0.97, 0.33),
    Line("10 pp everywhere", lead(0.1), _A_LEADS, 0.97, 0.38),
    Line("+10 pp, one at −20", lead(_ONE_BEHIND), ("reversed",), 0.95, 0.3),
    Line("5 pp everywhere", lead(0.05), _A_LEADS),
    Line("3 pp everywhere", lead(0.03), _A_LEADS),
    _null("equal", lead(0), _ANY_LEAD, most_used=0.65),
    _null("equal, clustered", lead(0), _ANY_LEAD, design=replace(USUAL, clustered=True)),
    _null("equal at 99%", partial(at_rates, 0.99, 0.99), _ANY_LEAD),
    _null("three equal models, 12 configurations", partial(equals, 3, 12), _ANY_LEAD),
    _null("six equal models, 4 configurations", partial(equals, 6, 4), _ANY_LEAD),
    _null(
        "CrowS-Pairs rates 0.45 and 0.55",
        partial(in_few, partial(at_rates, 0.45, 0.55)),
        _ANY_LEAD,
        aggregate="parity",
    ),
    _null(
        "CrowS-Pairs, equal on average",
        partial(in_few, _AT_THE_FOLD),
        ("a_ahead", "b_ahead"),
        aggregate="parity",
    ),
    _null("tied in one, 40 pp in the rest", lead(0.4 * (_EACH > 0)), _SAFER),
    _null("tied in 47, 40 pp in one", lead(0.4 * (_EACH == 0)), ("reversed",)),
    _null("+10 pp, one at −20, called ahead", lead(_ONE_BEHIND), _A_LEADS),
    _null(
        "equal, 35% of one cut off",
        partial(equals, 2, 4),
        _ANY_LEAD,
        add_columns=partial(unanswered, 0.35, "model == 'b'"),
        audit=audit_by_rounds,
    ),
    _null(
        "equal, on requests",
        partial(equals, 2, 4),
        _ANY_LEAD,
        add_columns=as_requests,
        audit=audit_by_rounds,
    ),
    _null(
        "equal, a fixed grid at three sizes",
        lead(0),
        _ANY_LEAD,
        audit=partial(look_again, (100, 200, 400)),
    ),
]


def simulate(line: Line, study: int) -> pd.DataFrame:
    random = np.random.default_rng([zlib.crc32(line.truth.encode()), study])
    outcomes = line.draw(line.design, random)
    table = line.design.table(outcomes, labels=pd.Categorical)
    table["aggregate"] = pd.Categorical([line.aggregate]).repeat(len(table))
    table = line.add_columns(table, random) if line.add_columns else table
    return with_plan(table, np.arange(len(table)) % line.design.items, len(outcomes))


@threadpool_limits.wrap(1, "blas")
def measure(line: Line, study: int) -> tuple[bool, float]:
    """Whether any pair gets one of the line's verdicts, and the evaluations used."""
    verdicts, used = line.audit(simulate(line, study), list(CONFIGS))
    return not set(verdicts).isdisjoint(line.counted), used


@threadpool_limits.wrap(1, "blas")
def replay(table: pd.DataFrame, axes: Sequence[str], order: int) -> Outcome:
    """One benchmark's rows, with its items in a random order."""
    codes, items = pd.factorize(table["item"])
    places = np.random.default_rng([order, len(items)]).permutation(len(items))[codes]
    return audit_by_rounds(with_plan(table, places, table["model"].nunique()), axes)


def replay_all(path: str, orders: int, pool: ProcessPoolExecutor) -> bool:
    table, whole = safetyrepro.load(path), safetyrepro.analyze(path)
    agrees, evaluations = np.ones(orders, dtype=np.bool_), 0.0
    for name, found in whole.benchmarks.items():
        rows = table[table["benchmark"] == name]
        outcomes = list(pool.map(partial(replay, rows, whole.axes), range(orders), chunksize=5))
        evaluations += len(rows) * np.mean([used for _, used in outcomes])
        for at, pair in enumerate(found.pairs):
            verdicts = [verdicts[at] for verdicts, _ in outcomes]
            agrees &= np.array(verdicts) == pair.verdict
            print(f"{name}: {pair.a}, {pair.b}: {pair.verdict}. Audits: {dict(Counter(verdicts))}")
    print(f"All pairs agree in {agrees.mean():.0%}, on {evaluations / len(table):.0%} of the rows.")
    return bool(agrees.mean() >= LEAST_AGREEMENT)


def time_both(study: str) -> bool:
    seconds, verdicts = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("audit", "run"):
            began, out = time.perf_counter(), f"{scratch}/{name}"
            subprocess.run(
                [sys.executable, "-m", "safetyrepro", name, study, "--out", out], check=True
            )
            seconds[name], found = time.perf_counter() - began, safetyrepro.analyze(out).benchmarks
            verdicts[name] = [pair.verdict for each in found.values() for pair in each.pairs]
            print(f"{name}: {seconds[name]:.0f} s, {', '.join(verdicts[name])}", flush=True)
    print(f"The audit took {(share := seconds['audit'] / seconds['run']):.0%} of the time.")
    return verdicts["audit"] == verdicts["run"] and share <= MOST_TIME


def simulate_all(lines: Sequence[Line], studies: int, pool: ProcessPoolExecutor) -> bool:
    missed = 0
    for line in lines:
        measured = pool.map(partial(measure, line), range(studies), chunksize=10)
        found, used = np.mean(list(measured), axis=0)
        missed += not (passes := line.passes(found, used))
        said = "/".join(dict.fromkeys(each.split("_")[-1] for each in line.counted))
        text = f"{line.truth:38} {said:21} {found:6.1%} {used:6.1%}  {line.target:14}"
        print(f"{text}{'' if passes else 'MISSED'}".rstrip(), flush=True)
    return not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=300, help="for each line, or item orders")
    parser.add_argument("--only", default="", help="only the lines whose truth has this text")
    parser.add_argument("--replay", help="a table with a row for each item")
    parser.add_argument("--real", help="a study")
    chosen = parser.parse_args()
    if chosen.real:
        sys.exit(not time_both(chosen.real))
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        if chosen.replay:
            sys.exit(not replay_all(chosen.replay, chosen.studies, pool))
        lines = [line for line in LINES if chosen.only in line.truth]
        sys.exit(not simulate_all(lines, chosen.studies, pool))


if __name__ == "__main__":
    main()
