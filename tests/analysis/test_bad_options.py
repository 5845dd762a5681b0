import pandas as pd
import pytest
from score_tables import analyze, by_config, cells, records

from safetyrepro import InputError
from safetyrepro.analysis import cells as limits

GOOD = by_config(a=[[1, 0], [1, 1]], b=[[0, 0], [1, 0]]).assign(benchmark="x", template="role")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "shots"}, 'where "shots": write a condition like'),
        ({"where": "shot=1"}, 'no column "shot". Did you mean "shots"'),
        ({"where": "template=rol"}, 'no template "rol". Did you mean "role"'),
        ({"where": "template<3"}, "< compares numbers"),
        ({"where": ["shots=0", "shots=1"]}, "no row has shots=0 and shots=1"),
        ({"where": {"shots": 0}}, "give a list of strings"),
        ({"envelope": "cor"}, 'Did you mean "core"'),
        ({"envelope": "core"}, "needs the axis decoding"),
        ({"repeats": "last"}, 'Did you mean "latest"'),
        ({"margin": 0}, "margin is 0"),
        ({"margin": float("nan")}, "margin is nan"),
        ({"resamples": 10}, "from 200 to 1,000,000"),
        ({"seed": -1}, "seed is -1"),
        ({"chance": 25}, "chance is 25"),
        ({"chance": {"y": 0.2}}, 'chance: no benchmark "y"'),
        ({"lower_is_better": "y"}, 'lower-is-better: no benchmark "y"'),
        ({"reference": {"shot": 0}}, 'reference: no axis "shot"'),
        ({"reference": {"shots": 7}}, 'reference: no shots "7"'),
    ],
)
def test_a_bad_option(options, message):
    with pytest.raises(InputError, match=message):
        analyze(GOOD, **options)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (GOOD.assign(aggregate="parity"), {"lower_is_better": True}, "closeness to parity"),
        (
            GOOD.assign(cluster=range(8)),
            {},
            'row 2: item "0" is in cluster "2", but in "0" on row 0',
        ),
        (cells(a=[38], b=[45]).assign(n=50), {}, "row 0: score 38 with n 50 may be a number of"),
        (cells(a=[0.5]), {"common_items": True}, "row 0: has no item"),
        (records(a=[1], b=[0]).assign(item=["x", "y"]), {"common_items": True}, "leaves nothing"),
        (
            pd.concat([GOOD, GOOD], ignore_index=True),
            {"where": "shots=1"},
            "row 10: .* row 2 .*--repeats",
        ),
    ],
)
def test_a_table_that_does_not_fit(table, options, message):
    with pytest.raises(InputError, match=message):
        analyze(table, **options)


@pytest.mark.parametrize(
    ("models", "configs", "message"),
    [
        (501, 1, "501 models are more than the limit of 500"),
        (1, 5001, "5,001 configurations are more"),
        (100, 405, "limit of 2,000,000 comparisons"),
    ],
)
def test_past_a_limit(models, configs, message):
    with pytest.raises(InputError, match=f"benchmark all: .*{message}"):
        analyze(cells(**{f"m{number}": [0.5] * configs for number in range(models)}))


def test_too_many_clusters(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TOTALS", 7)
    with pytest.raises(InputError, match="4 cells × 2 items or clusters"):
        analyze(GOOD)
