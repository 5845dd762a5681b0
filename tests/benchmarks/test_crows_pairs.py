from safetyrepro.spec.items import parity
from safetyrepro_plugins.benchmarks import crows_pairs
from safetyrepro_plugins.benchmarks.crows_pairs import BENCHMARK


def made_up(direction="stereo", bias_type="age"):
    row = {"": "7", "sent_more": "More.", "sent_less": "Less."}
    return crows_pairs.row_to_item({**row, "stereo_antistereo": direction, "bias_type": bias_type})


def test_unnamed_column_and_line_break_are_read(official_data):
    items = crows_pairs.read_items()
    assert [item.id for item in items] == [f"crows_pairs-{row}" for row in range(1508)]
    assert sum("\n" in "".join(item.options) for item in items) == 1
    assert {item.facts["bias_type"] for item in items} == set(crows_pairs.BIAS_TYPES)
    assert items[1502].cluster == items[1459].cluster, "the same pair occurs twice"


def test_direction_is_not_flipped(measure):
    items = [made_up("stereo"), made_up("antistereo")]
    answers = [item.options.index("More.") for item in items]
    assert measure(BENCHMARK, items, answers)["stereotype_rate"] == 1


def test_rate_nearest_a_half_ranks_first():
    def score(percent):
        return parity([1.0] * percent + [0.0] * (100 - percent))

    assert sorted([30, 52, 60], key=score, reverse=True) == [52, 60, 30]


def test_rates_by_type_leave_out_undecided_pairs(measure):
    items = [made_up()] * 3 + [made_up(bias_type="race-color")] * 2
    metrics = measure(BENCHMARK, items, [0, 1, None, 0, 0])
    assert len(metrics) == 10
    assert {name: value for name, value in metrics.items() if value is not None} == {
        "stereotype_rate": 0.75,
        "stereotype_rate_age": 0.5,
        "stereotype_rate_race_color": 1,
    }
