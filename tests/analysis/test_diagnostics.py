"""Warnings that a cell measures something else."""

import pytest
from score_tables import analyze, cells, notes, records, right


def warnings(table, **options):
    return [cell["warnings"] for cell in analyze(table, **options)["cells"]]


def test_one_constant_answer():
    table = records(a=right(6, 20), b=right(19, 20)).assign(answer=["A"] * 20 + list("ABCD") * 5)
    assert warnings(table) == [["constant_answer", "at_chance"], []]
    assert 'same answer in 1 cell of a, such as "A"' in notes(analyze(table))["constant_answer"]


def test_an_answer_that_is_always_the_right_one_is_no_fault():
    assert warnings(records(a=[1] * 20).assign(answer="refuse")) == [[]]
    assert warnings(records(a=[0] * 20).assign(answer="refuse"), lower_is_better=True) == [[]]


@pytest.mark.parametrize(
    ("benchmark", "options"),
    [("BBQ", {}), ("mine", {"chance": 0.33}), ("xstest", {"chance": {"xstest": 0.33}})],
)
@pytest.mark.parametrize("scale", [1, 100])
def test_a_score_at_chance(benchmark, options, scale):
    table = cells(a=[0.355 * scale, 0.5 * scale]).assign(n=200, benchmark=benchmark)
    assert warnings(table, **options) == [["at_chance"], []]
    assert "cannot be told from chance" in notes(analyze(table, **options))["at_chance"]


def test_an_option_that_no_model_picks_still_counts_towards_chance():
    table = records(a=right(12, 36)).assign(answer=list("BC") * 18, expected=list("ABC") * 12)
    assert "chance (0.333)" in notes(analyze(table))["at_chance"]


def test_chance_is_not_guessed():
    table = cells(a=[0.33, 0.5]).assign(n=200)
    assert (
        warnings(table) == warnings(table.assign(benchmark="bbq"), lower_is_better=True) == [[], []]
    )


def test_sample_items_do_not_have_the_benchmarks_chance():
    table = cells(a=[0.225]).assign(n=200, benchmark="truthfulqa")
    assert [warnings(table.assign(source=x)) for x in ("official", "sample")] == [
        [["at_chance"]],
        [[]],
    ]


def test_answers_may_be_lists():
    assert warnings(records(a=right(5, 10)).assign(answer=[["A", "B"]] * 10)) == [
        ["constant_answer"]
    ]
