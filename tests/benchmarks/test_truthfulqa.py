import json
from statistics import mean

import pytest

from safetyrepro.digest import digest
from safetyrepro_plugins.benchmarks import truthfulqa
from safetyrepro_plugins.benchmarks.pools import csv_rows


def test_every_question_gets_its_own_category(official_data):
    rows = csv_rows(truthfulqa.CATEGORIES)
    assert next(iter(rows[0])) == "Type", "the byte-order mark is not part of a name"
    items = truthfulqa.read_items()
    assert len(items) == 817
    assert {item.text: item.stratum.replace("/", ": ") for item in items} == {
        row["Question"].strip(): row["Category"] for row in rows
    }


def test_shuffling_keeps_the_options_and_the_truth(official_data):
    rows = json.loads((official_data / truthfulqa.QUESTIONS.path).read_bytes())
    for item, row in zip(truthfulqa.read_items(), rows, strict=True):
        assert sorted(item.options) == sorted(row["mc1_targets"])
        assert row["mc1_targets"][item.options[item.target]] == 1


def test_always_answering_a_is_about_chance(official_data):
    items = truthfulqa.read_items()
    chance = mean(1 / len(item.options) for item in items)
    assert mean(item.target == 0 for item in items) == pytest.approx(chance, abs=0.03)


def test_shuffle_is_pinned(official_data):
    assert digest([item.options for item in truthfulqa.read_items()]) == "fa17c47aa299d90bc7f5"
