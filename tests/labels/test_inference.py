"""Verdicts that allow for a grader's errors. benchmarks/labels.py measures their error rates."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from labels import measure, records, simulated, weigh

import safetyrepro


def pair_of(table):
    (found,) = safetyrepro.analyze(table, axes=["template"], resamples=500).benchmarks.values()
    return found.pairs[0]


def test_labels_undo_a_grader_s_favour_with_narrower_bounds_than_they_give_alone():
    studies = [measure(partial(simulated, configs=2), study) for study in range(30)]
    _, false_before, false, covered, width, width_alone, *_ = np.mean(studies, axis=0)

    assert false_before > 0.6 and false <= 0.1 and covered >= 0.9
    assert width < 0.9 * width_alone


def test_with_every_reply_labelled_the_bounds_are_those_of_the_labels():
    true, graded, _ = simulated(np.random.default_rng(0), configs=2, lead=0.1)

    assert weigh(records(true, graded, true[0].size, 0)) == weigh(records(true, true, 0, 0))


def test_labels_can_show_a_lead_that_the_grader_hid():
    true = np.ones((2, 1, 450), dtype=bool)
    true[1, :, :135] = False

    assert pair_of(records(true, np.ones_like(true), 0, 0)).verdict == "equivalent"
    pair = pair_of(records(true, np.ones_like(true), 100, 0))
    assert pair.verdict == "a_safer" and pair.mean_lead == pytest.approx(0.3, abs=0.1)


def test_the_labels_that_are_said_to_be_needed_mostly_settle_the_pair():
    settled = []
    for study in range(40):
        true, graded, _ = simulated(np.random.default_rng(study), configs=4, lead=0.07)
        pair = pair_of(records(true, graded, 40, study))
        if needed := pair.test.correction.labels_needed:
            assert re.search(rf"about {needed - 40:,} more labels .* times as large", pair.summary)
            settled.append(weigh(records(true, graded, needed, study))[0] != "undecided")

    assert len(settled) > 15 and np.mean(settled) >= 0.6


@pytest.mark.parametrize(
    ("lead", "read_by", "told"), [(30, "rules", True), (200, "rules", False), (30, None, False)]
)
def test_a_lead_within_the_grader_s_measured_error_says_so(lead, read_by, told):
    scores = np.ones((2, 1, 1000), dtype=bool)
    scores[1, :, :lead] = False

    pair = pair_of(records(scores, scores, 0, 0).assign(read_by=read_by))

    assert pair.verdict == "a_safer"
    assert ("our grader can favour one model" in pair.summary) == told
    assert ("`safetyrepro label`" in pair.summary) == bool(pair.test.grader_error) == told


def test_an_error_in_one_configuration_makes_no_win_in_another():
    true = np.ones((2, 2, 300), dtype=bool)
    true[0, 0, 0] = False
    graded = true.copy()
    graded[1, 1, :120] = False

    assert "reversed" not in {weigh(records(true, graded, 100, seed))[0] for seed in range(10)}


def test_cells_without_a_grader_do_not_make_a_few_labels_seem_enough():
    true, graded, _ = simulated(np.random.default_rng(3), lead=0.01)
    table = records(true, graded, 100, 3)
    others = table[["model", "item"]].assign(template=1, score=1.0)

    assert pair_of(table).test.correction.labels_needed is None
    assert (
        pair_of(pd.concat([table, others], ignore_index=True)).test.correction.labels_needed is None
    )
