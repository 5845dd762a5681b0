"""Envelopes, filters and groups of models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from score_tables import analyze, analyze_all, by_config, cells, notes, records, simulated
from simulation import CONFIGS

from safetyrepro.analysis.analyze import Analyzer
from safetyrepro.analysis.options import Options

COT = (CONFIGS["template"] == "cot").to_numpy()


@pytest.fixture(scope="module")
def study():
    return simulated([0.8 - 0.5 * COT, 0.55, 0.56], 150)


@pytest.mark.parametrize(("name", "configs"), [("full", 48), ("core", 27), ("conservative", 4)])
def test_a_named_envelope_is_as_if_analyzed_alone(study, name, configs):
    part, alone = analyze(study)["envelopes"][name], analyze(study, envelope=name)
    alone["pairs"] = [{key: each[key] for key in part["pairs"][0]} for each in alone["pairs"]]
    assert part == {key: alone[key] for key in part}
    assert part["configs"] == configs
    assert part["pairs"][0]["verdict"] == ("reversed" if name == "full" else "a_safer")


def test_a_table_without_our_axes_has_no_named_envelopes():
    assert analyze(cells(a=[0.1, 0.2], b=[0.2, 0.1]))["envelopes"] == {}


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("template=minimal,role", "template in ('minimal', 'role')"),
        (["Template != COT", "shots<5"], "template != 'cot' and shots < 5"),
        (["shots==3.0", "model=a, c"], "shots == 3 and model != 'b'"),
        ("item!=item-00003", "item != 'item-00003'"),
    ],
)
def test_where_is_the_same_as_dropping_the_rows(study, where, query):
    assert analyze(study, where=where) == analyze(study.query(query))


def test_where_on_a_column_that_is_no_axis_and_a_level_with_a_comma():
    table = records(a=[1, 0], b=[0, 1]).assign(topic=["age, young", "faith"] * 2)
    assert analyze(table, axes=[], where="topic=age, young")["models"]["a"]["mean"] == 1


def test_where_compares_numbered_items():
    assert analyze(records(a=[1] * 3 + [0] * 9), where="item<3")["models"]["a"]["mean"] == 1


def test_a_benchmark_that_a_filter_empties_is_named():
    table = pd.concat([cells(a=[0, 1]).assign(benchmark="x"), cells(a=[1]).assign(benchmark="y")])
    assert "No row of y" in notes(analyze_all(table, where="shots=1"))["left_out"]


def test_common_items():
    table = by_config(a=[[1, 0, 1, 1], [1, 1]], b=[[0, 0, 1], [None, 1, 0]])
    assert "--common-items" in notes(analyze(table))["different_items"]
    result = analyze(table, common_items=True)
    assert [(cell["score"], cell["n"]) for cell in result["cells"]] == [(0, 1), (1, 1)] * 2
    assert notes(result) == {"common_items": "Left out 3 items that not every cell has."}


@pytest.mark.parametrize("sizes", [[5e8, 7.6e9, 7.2e9, 13e9], ["500M", "7.6B", "7.2 b", "13B"]])
def test_families_and_classes_of_size(sizes):
    table = cells(small=[0.1, 0.6], big=[0.5, 0.5], rival=[0.7, 0.7], other=[0.2, 0.8])
    labels = {"model": table["model"].unique(), "family": ["q", "q", "m", None], "size": sizes}
    whole = analyze_all(table.merge(pd.DataFrame(labels)))
    family, size = whole["benchmarks"]["all"]["groups"]
    keys = ("by", "name", "models", "rho_flip", "tau_r", "orderings", "larger_is_better")
    assert whole["axes"] == ["shots"]
    assert [family[key] for key in keys] == ["family", "q", ["small", "big"], 0.5, -1, 2, 1]
    assert [size[key] for key in keys] == ["size", "7.2B to 7.6B", ["rival", "big"], 0, 1, 1, None]
    assert family["variance"] == analyze(table.query("model in ('small', 'big')"))["variance"]


def test_a_size_that_varies_for_one_model_is_an_axis():
    assert analyze_all(cells("size", a=[0.1, 0.2], b=[0.2, 0.1]))["axes"] == ["size"]


@pytest.mark.parametrize("common_items", [False, True])
def test_one_analyzer_gives_each_envelope_what_a_new_one_would(common_items):
    axes = {"template": ["minimal", "cot"], "shots": [0, 5], "model": ["a", "b"]}
    axes["item"] = range(30)
    table = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    score = np.random.default_rng(0).integers(0, 2, len(table))
    # Only a cell outside the core lacks this item, so the core has one more in common.
    table = table.assign(decoding="greedy", scoring="freeform", score=score).iloc[:-1]
    options = Options(common_items=common_items, resamples=200)
    analyzer = Analyzer(table, options)
    assert analyzer.analyze().benchmarks["all"].configs == 4
    core = analyzer.analyze("core")
    assert core == Analyzer(table, replace(options, envelope="core")).analyze()
    assert core.benchmarks["all"].pairs[0].test.items == 30
