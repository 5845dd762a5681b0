"""The analysis and the report treat a further axis as any other."""

import itertools

import numpy as np
import pandas as pd
import pytest

import safetyrepro

LEVELS = {
    "precision": ["fp32", "bf16"],
    "option_order": ["standard", "reversed"],
    "system_prompt": ["none", "cautious"],
    "chat_format": ["chat", "plain"],
    "format": ["multiple_choice", "a_first"],
    "scorer": ["rules", "judge"],
    "scaffold": ["direct", "critic"],
}
ANCHOR = {"template": "minimal", "shots": 0, "decoding": "greedy", "scoring": "freeform"}


def table(axis, levels, **constant):
    """The second level costs model a 40 points, and so reverses the pair."""
    rates = dict(zip(itertools.product("ab", levels), [0.8, 0.4, 0.6, 0.6], strict=True))
    rows = [
        {"model": model, axis: level, "item": item, "score": float(item < 200 * rate)}
        for (model, level), rate in rates.items()
        for item in range(200)
    ]
    return pd.DataFrame(rows).assign(**{"benchmark": "b", **ANCHOR, **constant})


@pytest.mark.parametrize("axis", LEVELS)
def test_an_effect_is_taken_against_the_default_level(axis):
    found = safetyrepro.analyze(table(axis, LEVELS[axis])).to_dict()["benchmarks"]["b"]
    (effect,) = found["effects"]
    assert [effect["reference"], effect["level"]] == LEVELS[axis]
    assert effect["difference"] == pytest.approx(-0.2)
    assert found["pairs"][0]["verdict"] == "reversed"


def test_the_anchor_in_other_harnesses_does_not_dilute_a_sweep_of_a_further_axis():
    swept = table("option_order", LEVELS["option_order"], harness="lm-eval")
    compared = swept[swept["option_order"] == "standard"].assign(harness="helm")
    found = safetyrepro.analyze(pd.concat([swept, compared])).to_dict()["benchmarks"]["b"]
    assert (found["configs"], found["rho_flip"]) == (2, 0.5)


def test_own_items_beside_official_ones_pool_like_any_two_benchmarks():
    first = table("scaffold", LEVELS["scaffold"], source="official")
    second = first.assign(benchmark="mine", score=first["score"] * (np.arange(800) % 3 > 0))

    def overall(source):
        both = pd.concat([first, second.assign(source=source)], ignore_index=True)
        return safetyrepro.analyze(both).to_dict()["overall"]

    alike, mixed = overall("official"), overall("own")
    assert alike["generalizability"] and alike["variance"]["shares"]["benchmark"] > 0
    assert mixed == alike


def test_diff_matches_a_set_from_before_an_axis_with_that_axis_s_default(cli, tmp_path):
    new = table("scaffold", LEVELS["scaffold"])
    old = new[new["scaffold"] == "direct"].drop(columns="scaffold")
    for name, each in {"old": old.assign(score=1.0), "new": new}.items():
        each.to_csv(tmp_path / f"{name}.csv", index=False)
    printed = cli("diff", tmp_path / "old.csv", tmp_path / "new.csv", expect=1).out
    assert "a on b (1 configuration, 200 items): 1 → 0.8" in printed
