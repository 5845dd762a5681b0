"""An audit's plan, its tests and its scheduler, on simulated records."""

import numpy as np
import pytest
from adaptive import LINES, audit_by_rounds, audit_quickly, measure, simulate
from simulation import CONFIGS

from safetyrepro.analysis import Options
from safetyrepro.analysis.analyze import Analyzer
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.sequential import RungTests, audited_pair
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.tables.columns import AUDIT_RUNG
from safetyrepro.tables.rows import read_rows

BY_TRUTH = {line.truth: line for line in LINES}


def rung_tests(table):
    (prepared,) = prepare(read_rows(table, list(CONFIGS)), Options())[1].values()
    return RungTests(audited_pair(prepared.grid, 0, 1), len(prepared.grid.configs), 1)


def test_the_usual_plan():
    plan = AuditPlan.up_to(400)

    assert plan.rungs == [20, 40, 70, 100, 150, 200, 300, 400]
    assert plan.shares == [0, 0.05, 0.1, 0.1, 0.1, 0.1, 0.15, 0.4]


def test_every_plan_spends_its_alpha_once():
    for items in (*range(1, 900), 58_492, 10**7):
        plan = AuditPlan.up_to(items)

        assert plan.rungs[-1] == items
        assert sum(plan.shares) == pytest.approx(1) and plan.shares[-1] > 0.24


def test_a_directions_tests_come_to_their_alphas():
    tests = rung_tests(simulate(BY_TRUTH["equal"], 0))
    rungs = range(len(tests.plan.rungs))
    named = [tests.plan.rungs.index(size) for size in tests.plan.named_at]

    assert sum(tests.tail("mean", at) for at in rungs) == pytest.approx(0.015)
    assert sum(48 * tests.tail("band", at) for at in rungs) == pytest.approx(0.0075)
    later = (tests.tail("suspects", at, x) for x in named for at in rungs if at > x)
    assert sum(later) == pytest.approx(0.0075)


def test_suspects_are_tested_only_on_clusters_that_did_not_name_them():
    table = simulate(BY_TRUTH["equal, clustered"], 0)
    # One cluster has items on both sides of the first rung, and only those favour a.
    straddling = table["item"].isin([f"item-{n:05}" for n in range(10, 60)])
    table["cluster"] = table["cluster"].astype(str).mask(straddling, "one")
    table["score"] = (straddling & (table["model"] == "a")).astype(float)

    first = next(rung_tests(table).suspects(0))

    assert (first.named_at, first.estimate) == (0, 0)


def test_a_models_suspects_are_the_same_whichever_is_named_first():
    table = simulate(BY_TRUTH["equal at 99%"], 0).assign(score=1.0)
    swapped = table.assign(model=table["model"].map({"a": "b", "b": "a"}).astype(str))

    one, other = next(rung_tests(table).suspects(1)), next(rung_tests(swapped).suspects(0))

    assert one.members.tolist() == other.members.tolist()


def test_a_narrower_envelope_of_an_ended_audit_is_not_open():
    table = simulate(BY_TRUTH["equal"], 0)
    table = table[table[AUDIT_RUNG] <= 70]
    # The order reverses under cot alone, which the core lacks.
    wins = (table["model"] == "a") == (table["shots"] == 0)
    table = table.assign(score=table["score"].mask(table["template"] == "cot", 1.0 * wins))
    analyzer = Analyzer(table, Options(axes=list(CONFIGS), resamples=200))

    whole, core = (analyzer.analyze(name).benchmarks["all"].pairs[0] for name in (None, "core"))

    assert (whole.verdict, whole.test.audit.is_open) == ("reversed", False)
    assert (core.verdict, core.test.audit.is_open) == ("undecided", False)


@pytest.mark.parametrize("truth", ["±20 pp in 8", "CrowS-Pairs rates 0.45 and 0.55"])
def test_the_simulation_takes_the_rounds_that_the_command_takes(truth):
    table = simulate(BY_TRUTH[truth], 1)

    verdicts, used = audit_by_rounds(table, list(CONFIGS))

    assert audit_quickly(table, list(CONFIGS)) == (verdicts, pytest.approx(used))


@pytest.mark.parametrize(
    ("truth", "found", "most_used"),
    [
        ("±20 pp in 8", 1, 0.2),
        ("20 pp everywhere", 1, 0.4),
        ("+10 pp, one at −20", 1, 0.45),
        ("tied in one, 40 pp in the rest", 0, 0.3),
        ("equal at 99%", 0, 1),
    ],
)
def test_it_finds_what_is_there_and_nothing_else(truth, found, most_used):
    measured = np.mean([measure(BY_TRUTH[truth], study) for study in range(3)], axis=0)

    assert measured[0] == found and measured[1] <= most_used
