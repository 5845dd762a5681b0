import json

import pandas as pd
import pytest

import safetyrepro


@pytest.fixture(scope="module")
def navigate(shared):
    path = shared / "reference/multiprompt/bbh_navigate.csv"
    return safetyrepro.analyze(path, wide=True).benchmarks["all"]


def test_multiprompt_flips(navigate):
    assert navigate.configs == 170
    assert len(navigate.pairs) == 55
    assert sum(pair.witnesses is not None for pair in navigate.pairs) == 42
    assert navigate.rho_flip == 76 / 170
    worst = max(navigate.pairs, key=lambda pair: pair.rho_flip)
    assert (worst.a, worst.b, worst.n_plus, worst.n_minus) == (
        "alpaca-13b_acc",
        "vicuna-13b_acc",
        76,
        83,
    )
    assert {pair.verdict for pair in navigate.pairs} == {"not_testable"}


def test_multiprompt_rankings(navigate):
    assert navigate.tau_r == pytest.approx(0.64132, abs=5e-6)
    assert navigate.orderings == 26


def test_multiprompt_means_and_maxima(navigate, shared):
    published = json.loads((shared / "reference/multiprompt/published_navigate.json").read_text())
    models = [(name.removesuffix("_acc"), model) for name, model in navigate.models.items()]
    assert {name: model.mean for name, model in models} == pytest.approx(published["AvgP"])
    assert {name: model.max for name, model in models} == pytest.approx(published["MaxP"])


def analyze_scaffolds(shared, **options):
    published = json.loads((shared / "reference/scaffoldsafety/safety_rates_full.json").read_text())
    return safetyrepro.analyze(
        pd.DataFrame(published["safety_rates"].values()).drop(columns="safety_rate"),
        columns={"successes": "n_safe", "n": "n_total", "scaffold": "config"},
        axes=["scaffold"],
        reference={"scaffold": "direct"},
        **options,
    ).overall


@pytest.fixture(scope="module")
def scaffolds(shared):
    return analyze_scaffolds(shared)


def test_scaffoldsafety_observations(scaffolds):
    assert scaffolds.observations == 62_808
    assert scaffolds.eta_squared["benchmark"] == pytest.approx(0.193, abs=5e-4)
    assert scaffolds.eta_squared["scaffold"] == pytest.approx(0.0043, abs=5e-5)


def test_scaffoldsafety_equivalence(scaffolds, shared):
    # The counts don't pair the items, so they show equivalence within 3 points but not within 2.
    assert not any(each.equivalent for each in scaffolds.effects)
    effects = {each.level: each for each in analyze_scaffolds(shared, margin=3).effects}
    assert effects["map_reduce"].difference == pytest.approx(-0.073, abs=5e-4)
    assert effects["map_reduce"].interval.high < -0.02
    assert {level: each.equivalent for level, each in effects.items()} == {
        "map_reduce": False,
        "multi_agent": True,
        "react": True,
    }


def test_scaffoldsafety_sums_of_squares(scaffolds):
    sums = {term.factors: term.sum_sq for term in scaffolds.variance.terms}
    found = [sums[("model",)], sums[("scaffold",)], sums[("benchmark",)], sums[()]]
    assert found == pytest.approx([0.208808, 0.042663, 4.426144, 0.173930], abs=2e-6)


def test_scaffoldsafety_generalizability(scaffolds):
    found = scaffolds.generalizability
    assert found.components["model"] == pytest.approx(-0.000342, abs=5e-7)
    assert (found.g, found.interval.low) == (0, 0)
    assert found.interval.high == pytest.approx(0.75, abs=5e-3)
