"""Why a pair flips, against brute force."""

import random
from itertools import chain, combinations, product

import pandas as pd
import pytest
from score_tables import by_config, pair, right

from safetyrepro.analysis import flips

LEVELS = {
    "decoding": ["greedy", "t07"],
    "shots": [0, 3, 10],
    "template": ["cot", "minimal", "role"],
}


@pytest.fixture(params=range(25))
def leads(request):
    """By configuration, 1 where a wins, −1 where b does, and 0 for a tie."""
    rng = random.Random(request.param)
    configs = rng.sample(list(product(*LEVELS.values())), rng.randint(3, 18))
    return {config: rng.choice([1, 1, 1, 0, -1, -1]) for config in configs}


def causes(leads):
    rows = [(m, *c, 0.5 + 0.1 * lead * (m == "a")) for c, lead in leads.items() for m in "ab"]
    return pair(pd.DataFrame(rows, columns=["model", *LEVELS, "score"]), resamples=200)["why"]


def inside(leads, kept):
    return [
        lead
        for config, lead in leads.items()
        if all(level in kept.get(axis, [level]) for axis, level in zip(LEVELS, config, strict=True))
    ]


def largest(leads, sign):
    subsets = [
        list(chain(*(combinations(own, size + 1) for size in range(len(own)))))
        for own in LEVELS.values()
    ]
    parts = (inside(leads, dict(zip(LEVELS, kept, strict=True))) for kept in product(*subsets))
    return max((len(part) for part in parts if set(part) == {sign}), default=0)


def test_flips_by_axis(leads):
    expected = {}
    for one, other in combinations(leads, 2):
        differing = [axis for axis, x, y in zip(LEVELS, one, other, strict=True) if x != y]
        if len(differing) == 1:
            expected.setdefault(differing[0], []).append(leads[one] * leads[other] < 0)
    assert causes(leads)["by_axis"] == {
        axis: {"changes": len(own), "flips": sum(own), "share": sum(own) / len(own)}
        for axis, own in expected.items()
    }


@pytest.mark.parametrize("exact", [True, False])
def test_the_largest_part_on_which_a_claim_holds(leads, exact, monkeypatch):
    if not exact:
        monkeypatch.setattr(flips, "_FULL_SEARCH", 0)
    found = {each["better"]: each for each in causes(leads)["holds_on"]}
    for model, sign in (("a", 1), ("b", -1)):
        assert (model in found) == (sign in leads.values())
        if region := found.get(model):
            assert inside(leads, region["levels"]) == [sign] * region["configs"]
            assert region["exact"] == (exact or region["configs"] == len(leads))
            assert region["configs"] == largest(leads, sign) or not exact


def test_a_part_is_named_by_the_fewest_axes_and_apart_when_beyond_noise():
    table = by_config(a=[right(n, 100) for n in (90, 61, 30)], b=[right(60, 100)] * 3)
    found = pair(table.assign(template=table["shots"].map("xxy".__getitem__)))["why"]["holds_on"]
    assert [(x["better"], x["beyond_noise"], x["levels"]) for x in found] == [
        ("a", False, {"template": ["x"]}),
        ("b", False, {"template": ["y"]}),
        ("a", True, {"shots": [0]}),
        ("b", True, {"template": ["y"]}),
    ]


def test_the_items_that_carry_a_flip():
    table = by_config(a=[[1, 1, 1, 0, 1], [0, 0, 1, 1, 0]], b=[[0, 1, 1, 0, 0], [1, 1, 1, 0, 0]])
    carriers = pair(table)["why"]["carriers"]
    assert [carriers[key] for key in ("items", "with_flip", "against_flip")] == [5, 3, 1]
    assert [tuple(each.values()) for each in carriers["top"]] == [
        ("0", 1, -1),
        ("1", 0, -1),
        ("4", 1, 0),
    ]


def test_under_parity_an_item_counts_for_the_rarer_side():
    table = by_config(a=[[1, 0, 1, 0, 1], [1, 1, 1, 1, 1]], b=[[1, 0, 1, 1, 1]] * 2)
    top = pair(table.assign(aggregate="parity"))["why"]["carriers"]["top"]
    assert [each["item"] for each in top] == ["1", "3"]
