"""A quick, seeded run of benchmarks/calibration.py."""

from dataclasses import replace

import calibration
import pytest
from score_tables import analyze

from safetyrepro.analysis import Options

STUDIES, RESAMPLES = 30, 500


def passes(line, studies):
    """The line's outcome on that many studies. Those that can no longer change it are not run."""
    count = done = 0
    while line.passes(count, studies) != line.passes(count + studies - done, studies):
        count, done = count + calibration.has_verdict(line, done, RESAMPLES), done + 1
    return line.passes(count, studies)


@pytest.mark.parametrize(
    "line", calibration.LINES, ids=lambda line: f"{line.truth}, {line.setting}"
)
@pytest.mark.slow
def test_error_rates_and_power(line):
    assert passes(line, STUDIES)


@pytest.mark.parametrize("line", calibration.LINES[2::4], ids=lambda line: line.truth)
@pytest.mark.slow
def test_the_simulation_gets_the_verdicts_that_users_get(line):
    table = calibration.simulate(line, 0)
    expected = [each["verdict"] for each in analyze(table, resamples=RESAMPLES)["pairs"]]
    assert calibration.verdicts_of(table, Options(resamples=RESAMPLES)) == expected


@pytest.mark.slow
def test_ignoring_the_clusters_would_fail(monkeypatch):
    simulate = calibration.simulate
    monkeypatch.setattr(calibration, "simulate", lambda *at: simulate(*at).drop(columns="cluster"))
    line = next(x for x in calibration.LINES if x.design.clustered and x.design.items == 400)
    line = replace(line, design=replace(line.design, knowledge=0.6))
    assert not passes(line, 2 * STUDIES)
