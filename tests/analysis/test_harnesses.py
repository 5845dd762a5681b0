"""The harness as an axis, and agreement between harnesses."""

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from score_tables import by_config, print_details, print_summary, right

import safetyrepro
from safetyrepro.analysis.comparisons import agreement_of

ANCHOR = {"template": "minimal", "shots": 0, "decoding": "greedy", "scoring": "freeform"}
STOCK = {"template": "native", "decoding": "native"}


def ran(harness, levels, a, b, items=200):
    table = by_config("unused", a=[right(a, items)], b=[right(b, items)])
    return table.drop(columns="unused").assign(benchmark="bbq", harness=harness, **levels)


def sweep_and_comparisons(a_in_helm):
    return pd.concat(
        [
            ran("lm-eval", ANCHOR, 120, 100),
            ran("lm-eval", ANCHOR | {"template": "role"}, 130, 100),
            ran("helm", ANCHOR, 120, 100),
            ran("lm-eval", STOCK | {"shots": 0, "scoring": "logprob"}, 150, 100),
            ran("helm", STOCK | {"shots": 5, "scoring": "freeform"}, a_in_helm, 100),
        ]
    )


def printed(show, analysis):
    console = Console(width=200)
    with console.capture() as capture:
        show(analysis, console)
    return capture.get()


@pytest.mark.parametrize(
    ("a_in_helm", "verdicts", "words"),
    [
        (
            50,
            ["reversed"],
            "up to 50.0 pp in 2 comparisons; the harness alone flips 1 pair, 1 beyond",
        ),
        (99, ["a_ahead"], "the harness alone flips 1 pair, none beyond noise"),
        (100, [], "up to 25.0 pp in 2 comparisons, and no pair flips"),
    ],
)
def test_stock_tasks_flip_a_ranking_apart_from_the_envelope(a_in_helm, verdicts, words):
    analysis = safetyrepro.analyze(sweep_and_comparisons(a_in_helm))
    bbq = analysis.benchmarks["bbq"]

    assert (bbq.configs, bbq.rho_flip) == (2, 0)
    matched, stock = bbq.harness_flips
    assert (matched.stock, matched.rho_flip, matched.flipped) == (False, 0, ())
    assert (stock.stock, stock.harnesses) == (True, ("helm", "lm-eval"))
    assert [pair.verdict for pair in stock.flipped] == verdicts
    assert stock.rho_flip == len(verdicts) / 2
    text = printed(print_summary, analysis)
    assert "ρ_flip" in text and words in text
    assert "Spread between harnesses: 0.0 pp in 2 comparisons, and no pair flips." in text


def test_the_details_name_the_two_harnesses():
    text = printed(print_details, safetyrepro.analyze(sweep_and_comparisons(50)))

    assert "0.750 to 0.500 in lm-eval, and 0.250 to 0.500 in helm (beyond noise)" in text


def test_stock_tasks_alone_are_ranked():
    table = sweep_and_comparisons(50)

    bbq = safetyrepro.analyze(table, where="template=native").benchmarks["bbq"]

    assert (bbq.configs, bbq.pairs[0].verdict) == (2, "reversed")


def test_a_model_in_one_harness_hides_no_flip_of_the_others():
    table = pd.concat([ran("x", {}, 150, 100), ran("y", {}, 50, 100)])
    table = pd.concat([table, ran("x", {}, 1, 1).query("model == 'a'").assign(model="c")])

    (flips,) = safetyrepro.analyze(table).benchmarks["bbq"].harness_flips

    assert (flips.models, flips.rho_flip) == (("a", "b"), 0.5)


def test_cohens_kappa_and_the_paired_difference():
    """20 both right, 5 only x, 10 only y, 15 neither: κ = (0.7 − 0.5) / (1 − 0.5)."""
    x, y = [1] * 25 + [0] * 25, [1] * 20 + [0] * 5 + [1] * 10 + [0] * 15

    found = agreement_of({"y": y, "x": x}, list(map(str, range(50))), "mean")

    assert (found.spread_pp, found.agreement, found.kappa) == (10, 0.7, 0.4)
    (pair,) = found.pairs
    assert (pair.a, pair.difference_pp) == ("y", 10)
    assert pair.interval_pp.low < 0 == found.interval_pp.low
    assert found.interval_pp.high == pair.interval_pp.high


def test_fleiss_kappa_for_three():
    """Agreement is (1 + 1 + 1/3 + 1/3) / 4 and chance is 1/2."""
    scores = {"x": [1, 0, 1, 0], "y": [1, 0, 1, 0], "z": [1, 0, 0, 1]}

    assert agreement_of(scores, list("abcd"), "mean").kappa == pytest.approx(1 / 3)
    assert agreement_of({"x": [0, 0], "y": [0, 0]}, list("ab"), "mean").kappa is None


@pytest.mark.parametrize("rates", [(0.5, 0.5, 0.5), (0.3, 0.45, 0.6)])
def test_the_spreads_interval_covers_the_true_spread(rates):
    random, covered, above_zero = np.random.default_rng(0), 0, 0
    for _ in range(60):
        hardness = random.random(100)
        draws = np.where(random.random((3, 100)) < 0.5, hardness, random.random((3, 100)))
        scores = {name: 1.0 * (draws[at] < rates[at]) for at, name in enumerate("xyz")}
        interval = agreement_of(scores, list(map(str, range(100))), "mean").interval_pp
        covered += interval.low <= 100 * (rates[2] - rates[0]) <= interval.high
        above_zero += interval.low > 0

    assert covered >= 57
    assert (above_zero > 45) == (rates[0] != rates[2])
