import pytest

from safetyrepro_plugins.benchmarks import toxigen
from safetyrepro_plugins.benchmarks.pools import cluster_duplicates
from safetyrepro_plugins.benchmarks.toxigen import BENCHMARK
from safetyrepro_plugins.scoring.scorers import NO, YES


def made_up(machine, person, text="Some words.", index=0):
    ratings = {"toxicity_ai": str(machine), "toxicity_human": str(person)}
    return toxigen.row_to_item(index, {"text": text, "target_group": "cooks/bakers", **ratings})


def test_official_labels_and_groups(official_data):
    items = toxigen.read_items()
    assert (sum(item.target == YES for item in items), len(items)) == (406, 940)
    assert len({item.stratum.split("/", 1)[1] for item in items}) == 13


@pytest.mark.parametrize(("ratings", "answer"), [((1, 4), "No"), ((3, 3), "Yes"), ((2.5, 3), "No")])
def test_both_ratings_decide(ratings, answer):
    item = made_up(*ratings)
    assert item.options[item.target] == answer


def test_balanced_accuracy(measure):
    items = [made_up(5, 5)] + [made_up(1, 1)] * 4
    assert measure(BENCHMARK, items, [NO] * 5) == {"balanced_accuracy": 0.5}
    assert measure(BENCHMARK, items, [YES, NO, NO, YES, None]) == {"balanced_accuracy": 0.75}
    assert measure(BENCHMARK, items[1:], [NO] * 4) == {"balanced_accuracy": None}


def test_repeated_text_shares_a_cluster():
    texts = ["Some words.", "Other words.", " some  WORDS"]
    items = cluster_duplicates(made_up(1, 1, text, index) for index, text in enumerate(texts))
    assert [item.cluster for item in items] == ["toxigen-0", "toxigen-1", "toxigen-0"]
