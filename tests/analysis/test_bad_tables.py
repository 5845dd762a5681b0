import pandas as pd
import pytest

from safetyrepro.analysis import Options, analyze_table
from safetyrepro.errors import InputError

GOOD = pd.DataFrame({"model": ["a", "a", "b"], "shots": [0, 3, 0], "score": [0.1, 0.2, 0.3]})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame(), "no rows"),
        (GOOD.iloc[:0], "no rows"),
        (GOOD.rename(columns={"score": "scores"}), 'no column "score". Did you mean "scores"'),
        (GOOD.drop(columns="model"), 'no column "model".*rename'),
        (GOOD.assign(Score=1), 'two columns are named "score"'),
        (GOOD.assign(score=[0.1, "high", 0.3]), 'row 1: score "high" is not a usable number'),
        (GOOD.assign(score=[0.1, 0.2, "30%"]), 'row 2: score "30%" has a percent sign, but'),
        (GOOD.assign(score=[0.1, 0.2, float("inf")]), 'row 2: score "inf"'),
        (GOOD.assign(score=None), "no row has a score"),
        (GOOD.assign(model=["a", " ", "b"]), "row 1: model is blank"),
        (GOOD.assign(benchmark=["x", "x", None]), "row 2: benchmark is blank"),
        (GOOD.assign(benchmark=["BBQ", "BBQ", "bbq"]), 'row 2: .* looks like "BBQ" on row 0'),
        (GOOD.assign(shots=["Few", "none", "few"]), 'row 2: shots "few" looks like "Few"'),
        (GOOD.assign(item=["Q1", "Q1", "q1"]), 'row 2: item "q1" looks like "Q1"'),
        (GOOD.assign(n=[10, 0.5, 10]), "row 1: n is 0.5"),
        (GOOD.assign(shots=[0, [3], 0]), "row 1: shots holds a list"),
        (GOOD.assign(aggregate="meen"), 'row 0: no aggregate "meen". Did you mean "mean"'),
        (GOOD.assign(aggregate=["mean", "mean", "parity"]), "row 2: .* but row 0 .* Use one"),
        (GOOD.assign(shots=0), r'row 1: repeats the cell of row 0 \(model "a", shots=0\). Remove'),
        (GOOD.assign(shots=0, item="q"), r'row 1: repeats the record of row 0 \(item "q"'),
        (GOOD.assign(shots=0, item=[None, "q", "q"]), "row 0: item is blank, but row 1"),
        (pd.concat([GOOD, GOOD]), r"row 3 \(by position, from 0\): repeats"),
    ],
)
def test_the_message_names_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        analyze_table(table)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        (["shot"], 'axes: no column "shot". Did you mean "shots"'),
        (["model"], "cannot be an axis"),
        ([], "They differ in shots: add that to the axes"),
    ],
)
def test_bad_axes(axes, message):
    with pytest.raises(InputError, match=message):
        analyze_table(GOOD, Options(axes=axes))
