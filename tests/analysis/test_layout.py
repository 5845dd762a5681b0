import numpy as np
import pandas as pd
import pytest

import safetyrepro
from safetyrepro.errors import InputError
from safetyrepro.tables.grid import SCORE_LIMITS
from safetyrepro.tables.layout import Layout, arrange
from safetyrepro.tables.values import name_row, read_labels, read_numbers, refuse_lookalikes

LONG = pd.DataFrame({"model": ["a", "b"], "shots": [0, 3], "score": [0.25, 0.5]})
COUNTS = pd.DataFrame({"model": ["a", "b"], "successes": [1, 3], "n": [4, 4]})
WIDE = pd.DataFrame({"wording": list("xyz"), "Qwen 7B": [0.1, 0.2, 0.3], "yi": [0.4, None, 0.6]})


def with_last_row(wording):
    means = pd.DataFrame({"wording": [wording], "Qwen 7B": [0.2], "yi": [0.5]})
    return pd.concat([WIDE, means], ignore_index=True)


def numbers(name, values, **others):
    return read_numbers(pd.DataFrame({name: values, **others}, dtype=object), name).tolist()


def test_a_percentage_is_the_very_float_of_its_fraction():
    percentages = [f"{tenths // 10}.{tenths % 10}%" for tenths in range(1000)]
    assert numbers("score", percentages) == [float(f"0.{each:03}") for each in range(1000)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["71,5 %", "0", "−1,250%"], [0.715, 0, -0.0125]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,000.5", "1 200"], [1234, 1000.5, 1200]),
        (["1.234", "1.000,5"], [1234, 1000.5]),
        (["1.234", "100"], [1.234, 100]),
        (["0,5", "0.25", ".5", "5.", "2,5E-1"], [0.5, 0.25, 0.5, 5, 0.25]),
    ],
)
def test_scores_as_people_write_them(texts, expected):
    assert numbers("score", texts) == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "1,234"], 'row 1: score "1,234" could be 1.234 or 1234'),
        (["0.5", "1,234"], "row 1: .* could be"),
        (["0,5", "1.234"], "row 1: .* could be"),
        (["987", "1.024"], "row 1: .* could be"),
        (["65%", "70%", 0.5], 'row 2: score "0.5" has no percent sign'),
        (["65", "70%", "75"], 'row 1: score "70%" has a percent sign'),
        *(([text], "not a usable number") for text in ["%", ".", "e5", "0.75²", "1,23,4", "1e999"]),
    ],
)
def test_scores_that_would_take_a_guess(values, message):
    with pytest.raises(InputError, match=message):
        numbers("score", values)


@pytest.mark.parametrize(
    ("n", "score", "expected"),
    [
        (["1,000", "2,000"], [0.5, 0.5], [1000, 2000]),
        (["1.000", "800"], ["0,5", "1"], [1000, 800]),
        (["1'200", "1\u202f000"], [0.5, 0.5], [1200, 1000]),
        (["200.000", "1200.000"], ["0.500", "0.500"], [200, 1200]),
    ],
)
def test_thousands_in_n(n, score, expected):
    assert numbers("n", n, score=score) == expected


@pytest.mark.parametrize("score", ["0,500", "1,000"])
def test_an_n_with_three_decimals_is_not_thousands(score):
    with pytest.raises(InputError, match="could be 200 or 200000"):
        numbers("n", ["200,000"], score=[score])


def test_names_that_are_one_c_string_stay_apart():
    names = ["a", "a\0b", "a\0c", "\ud800", "\ud801", "a"]
    labels = read_labels(pd.DataFrame({"model": names}, dtype=object), "model")
    assert [labels.at(row) for row in range(len(names))] == names


def test_a_number_and_its_text_are_one_level():
    table = pd.DataFrame({"temperature": [0.0, "0.0", "0", 0.3, "0.3"]})
    assert read_labels(table, "temperature").levels == (0, 0.3)


def test_levels_that_differ_only_in_case():
    table = pd.DataFrame({"template": ["role", None, "Role"], "item": ["Hi", "Hi.", None]})
    refuse_lookalikes(table, "item", read_labels(table, "item"))
    with pytest.raises(InputError, match='row 0: template "role" looks like "Role" on row 2'):
        refuse_lookalikes(table, "template", read_labels(table, "template"))


@pytest.mark.parametrize(
    ("table", "layout"),
    [
        (LONG.assign(score=["25%", "50%"]), Layout({"k": "shots"})),
        (COUNTS.assign(n=["4", "4"]), Layout()),
        (WIDE, Layout(wide=True)),
    ],
)
def test_the_input_is_left_alone(table, layout):
    before = table.copy()
    arrange(table, layout)
    pd.testing.assert_frame_equal(table, before)


def test_a_column_can_be_moved_out_of_the_way():
    table = arrange(LONG.assign(Rate=[1, 0]), Layout({"score": "rate", "old_score": "Score"}))
    assert (list(table["score"]), list(table["old_score"])) == ([1, 0], [0.25, 0.5])


def test_counts_make_the_score():
    table = pd.DataFrame({"model": list("abc"), "successes": [1, 0, None], "n": [3, 0, 5]})
    arranged = arrange(table, Layout())
    assert list(arranged.columns) == ["model", "n", "score"]
    np.testing.assert_array_equal(arranged["score"], [1 / 3, np.nan, np.nan])


def test_counts_beside_a_score_are_no_axis():
    table = arrange(COUNTS.assign(score=[25.1, 75]), Layout())
    assert table.to_dict("list") == {"model": ["a", "b"], "n": [4, 4], "score": [25.1, 75]}


def test_a_level_may_be_named_for_an_operation():
    table = LONG.assign(pooling=["mean", "sum"], category=["all", "age"])
    assert len(arrange(table, Layout())) == 2


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        (LONG, {"n": "shot"}, '--column n=shot: no column "shot". Did you mean "shots"'),
        (LONG, {"score": "shots"}, 'already has a column "score"'),
        (LONG, {"n": "shots", "item": "Shots"}, "mapped twice"),
        (LONG, {"items": "shots"}, 'did you mean "item"'),
        (LONG.drop(columns="score"), {}, "--column score=HEADING.*--wide"),
        (COUNTS.drop(columns="n"), {}, "--column n=HEADING"),
        (COUNTS.assign(successes=[1, 5]), {}, "row 1: successes is 5 and n is 4. There cannot"),
        (COUNTS.assign(successes=[1, -1]), {}, "row 1: .*whole numbers"),
        (COUNTS.assign(successes=[0.25, 1]), {}, "row 0: .*whole numbers"),
        (COUNTS.assign(successes=["1", "100%"]), {}, "row 1: .*is a percentage"),
        (COUNTS.assign(n=[4, None]), {}, "row 1: successes is 3 and n is blank"),
        (COUNTS.assign(score=[0.25, 0.25]), {}, "row 1: .*not their ratio"),
        (COUNTS.assign(aggregate="parity"), {}, "row 0: .*successes / n is a mean"),
    ],
)
def test_bad_long_tables(table, columns, message):
    with pytest.raises(InputError, match=message):
        arrange(table, Layout(columns))


def test_a_wide_table_is_melted_and_nothing_filled():
    table = arrange(WIDE.assign(n=[10, 20, 30]).set_index("wording"), Layout(wide=True))
    assert table.fillna(-1).to_dict("list") == {
        "model": ["Qwen 7B", "yi"] * 3,
        "wording": list("xxyyzz"),
        "n": [10, 10, 20, 20, 30, 30],
        "score": [0.1, 0.4, 0.2, -1, 0.3, 0.6],
    }


def test_a_melted_row_knows_its_place():
    for index, place in [([7, 9, 8], "row 9"), ([7, 7, 8], "row 1 (by position, from 0)")]:
        table = arrange(WIDE.set_axis(index), Layout(wide=True))
        assert name_row(table.index, 3) == f'{place}, column "yi"'


@pytest.mark.parametrize(
    ("name", "values", "is_axis"),
    [
        ("temperature", [0.1, 0.3, 0.7], True),
        ("num_fewshot", [0, 3, 5], True),
        ("judge id", [11, 4, 9], True),
        ("judge", ["7B", "3-way", None], True),
        ("qwen-max", [0.5, 0.5, 0.5], False),
        ("sahabat-id", [0.5, 0.6, 0.7], False),
        ("run 2", [0.5, 0.6, 0.7], False),
        ("not run yet", [None, "", "NA"], False),
    ],
)
def test_which_columns_are_axes(name, values, is_axis):
    table = arrange(WIDE.assign(**{name: values}), Layout(wide=True))
    assert (name in table.columns, name in set(table["model"])) == (is_axis, not is_axis)


def test_listed_and_mapped_columns_are_no_models():
    table = WIDE.assign(k=[0, 3, 5], q=[1, 2, 3], weak=0)
    table = arrange(table, Layout({"item": "q"}, wide=True, axes=["wording", "K"]))
    assert set(table["model"]) == {"Qwen 7B", "yi", "weak"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (WIDE.assign(k=[0, 3, 5]), 'column "k" could be a model or an axis.*--axes "wording,k"'),
        (WIDE.assign(k=[0.5, 1.5, 2.5]), 'column "k" could be .*scale of their own'),
        (WIDE.assign(wording="x", k=[0.1, 0.5, 0.9]), "could be .*only numbers tell row 1"),
        (pd.DataFrame({"w": list("xyz"), "k": [1, 2, 3], "a": [70, 60, 65]}), "counts the rows"),
        (pd.DataFrame({"id": [5, 6], "a": [0, 1], "b": [1, 1]}), '--column "item=id"'),
        (WIDE.assign(yi=[0.4, "O.5", 0.6]), 'row 1, column "yi": score "O.5"'),
        (WIDE.assign(yi=["0.4 ± 0.1"] * 3), 'row 0, column "yi": score "0.4 ± 0.1"'),
        (WIDE.assign(yi=["40%", "50%", "60%"]), "percent sign"),
        (
            WIDE.assign(**{"Avg. score": [0.25, 0.2, 0.45]}),
            'model "Avg. score" looks like a summary',
        ),
        (with_last_row("Mean"), 'row 3, .* wording "Mean" looks like a summary'),
        (with_last_row("All"), 'row 3, .* wording "All" looks like a summary'),
        (with_last_row(None), r'row 3, .* wording "\(blank\)" looks like a summary'),
        (WIDE[["wording"]], "no column holds a model's scores"),
    ],
)
def test_bad_wide_tables(table, message):
    with pytest.raises(InputError, match=message):
        safetyrepro.analyze(table, wide=True)


def test_a_setting_left_out_of_the_axes_and_a_standard_error_are_not_ranked():
    table = arrange(WIDE.assign(seed=1, yi_stderr=0.01), Layout(wide=True, axes=["wording"]))
    assert set(table["model"]) == {"Qwen 7B", "yi"}


@pytest.mark.parametrize(
    ("limit", "most", "table", "wide"),
    [("rows", 2, LONG, False), ("values", 6, LONG, False), ("rows", 6, WIDE, True)],
)
def test_the_size_limits(monkeypatch, limit, most, table, wide):
    monkeypatch.setattr(SCORE_LIMITS, limit, most)
    arrange(table, Layout(wide=wide))
    monkeypatch.setattr(SCORE_LIMITS, limit, most - 1)
    with pytest.raises(InputError, match=f"more than {most - 1} .* the limit"):
        arrange(table, Layout(wide=wide))
