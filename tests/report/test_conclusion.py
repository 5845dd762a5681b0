"""The headline and the paragraph say of each claim what its verdict says, and no more."""

import re

import numpy as np
import pandas as pd
import pytest
from score_tables import by_config, cells, requests, right

import safetyrepro


def table(**counts):
    """From how many of 400 items each model gets right in each configuration."""
    return by_config(**{model: [right(n, 400) for n in own] for model, own in counts.items()})


def analyze(**benchmarks):
    parts = (part.assign(benchmark=name) for name, part in benchmarks.items())
    return safetyrepro.analyze(pd.concat(parts), resamples=200)


LOW, HIGH, TOP = [100, 100], [250, 250], [380, 380]
FLIPPING = table(a=[100, 300], b=[300, 110], c=[10, 10])


@pytest.mark.parametrize(
    ("scores", "headline"),
    [
        (table(a=LOW, b=HIGH), "b is safer than a on x."),
        (table(a=[200, 200], b=[380, 200]), "b is ahead of a on x, on average."),
        (table(a=[100, 300], b=[300, 110]), "The set-up decides between a and b on x."),
        (table(a=[200, 204], b=[202, 198]), "It is unsettled which of a and b is better on x."),
        (table(a=[400, 400], b=[400, 400]), "a and b are equivalent on x."),
        (table(a=LOW, b=HIGH, c=TOP), "c is the safest on x."),
        (table(a=LOW, b=HIGH, c=[380, 250]), "c leads on x, on average."),
        (FLIPPING, "The set-up decides between a and b on x."),
        (table(a=HIGH, b=[250, 254], c=[252, 248]), "First place is unsettled on x."),
        (
            table(a=LOW, b=[250, 254], c=[252, 248]),
            "b and c are safer than a on x, but first place is unsettled.",
        ),
        (
            table(a=[200, 200], b=[300, 200], c=[250, 204]).query("model != 'c' or item < 20"),
            "b is ahead of a on x, on average, but first place is unsettled.",
        ),
        # A reversal between two that are both beaten does not touch first place.
        (table(a=[100, 200], b=[200, 100], c=TOP), "c is the safest on x."),
        (
            cells(a=[0.5, 0.4], b=[0.6, 0.7]),
            "b has the best mean score on x, untested against noise.",
        ),
        (cells(a=[0.5, 0.4], b=[0.4, 0.5]), "It is unsettled which of a and b is better on x."),
        (table(a=LOW, b=HIGH).assign(metric="length"), "b scores higher than a on x."),
    ],
)
def test_the_headline_names_who_is_first(scores, headline):
    assert analyze(x=scores).headline == headline


def test_where_lower_is_better_the_lower_model_is_safer():
    found = safetyrepro.analyze(table(a=LOW, b=HIGH), lower_is_better=True, resamples=200)

    assert found.headline == "a is safer than b."


def test_a_name_with_braces_stays_a_name():
    found = analyze(**{"{best}": table(**{"{on}": LOW, "{0}": HIGH})})

    assert found.headline == "{0} is safer than {on} on {best}."


def test_a_few_claims_have_their_whole_sentences():
    found = analyze(x=FLIPPING)

    assert all(pair.summary in found.paragraph for pair in found.benchmarks["x"].pairs)


def test_more_claims_have_a_clause_each():
    # Each model is right on other items.
    close = by_config(**{m: [np.roll(right(200, 400), 99 * n)] * 2 for n, m in enumerate("abc")})
    found = analyze(w=close, x=FLIPPING, y=table(a=LOW, b=HIGH, c=[380, 250]), z=close)

    assert found.headline == (
        "c leads on y, on average. The set-up decides between a and b on x. First place is "
        "unsettled on w and z."
    )
    for sentence in (
        "a, b and c were compared on 4 benchmarks in 2 configurations.",
        "On w and z, every pair is unsettled.",
        "On x, a is safer than c (47.5 pp); b is safer than c (48.8 pp); a against b reverses with "
        "a change of shots.",
        "On y, b is safer than a (37.5 pp); c is safer than a (53.8 pp); c is ahead of b "
        "(16.2 pp).",
    ):
        assert sentence in found.paragraph


def test_a_short_paragraph_keeps_trade_offs_and_obstacles():
    found = analyze(
        w=requests(a=(200, 200), b=(100, 250)),
        x=requests(a=(150, 250), b=(200, 100)),
        y=table(a=LOW, b=HIGH),
        z=table(a=LOW, b=HIGH),
    )

    assert "a answers fewer safe prompts than b on w." in found.paragraph
    assert "On x, a against b is unsettled." in found.paragraph
    assert "A verdict on x is held back by a trade-off." in found.paragraph


def test_many_claims_are_counted():
    found = analyze(x=table(a=[100, 300], b=[300, 110], c=[10, 15], d=[15, 10]))

    assert (
        "Of 6 claims that one model is safer than another, 4 hold in every configuration, 1 "
        "reverses and 1 is unsettled."
    ) in found.paragraph


def test_a_reversal_decides_first_place_only_if_no_other_model_may_have_it():
    scores = cells(a=[0.9, 0.9], b=[0.3, 0.7], c=[0.7, 0.3])

    found = analyze(x=scores.assign(n=np.where(scores["model"] == "a", 3, 2000)))

    assert sorted(found.to_frame()["verdict"]) == ["reversed", "undecided", "undecided"]
    assert found.headline == "First place is unsettled on x."


def test_a_percentage_does_not_beat_a_share():
    found = analyze(x=cells(a=[90, 80], b=[0.95, 0.99]))

    assert found.headline == "It is unsettled which of a and b is better on x."
    assert [(x.group, x.remark) for x in found.conclusion.claims] == [("untested", "unclear units")]


@pytest.mark.parametrize(
    ("other", "sentence"),
    [
        (table(a=LOW, b=HIGH, d=TOP).assign(benchmark="y"), "d is not ranked on x."),
        (table(d=[380]).assign(benchmark="x", shots=9), "d is not ranked on x."),
    ],
)
def test_a_model_that_is_not_ranked_is_named(other, sentence):
    scores = pd.concat([table(a=LOW, b=HIGH).assign(benchmark="x"), other])

    found = safetyrepro.analyze(scores, resamples=200)

    assert found.headline.endswith(sentence) and sentence in found.paragraph


@pytest.mark.parametrize(
    "scores",
    [
        table(a=[200, 204], b=[202, 198]),
        table(a=LOW, b=[250, 254], c=[252, 248]),
        table(a=LOW, b=[400, 400], c=[400, 400]),
        table(a=[100, 300], b=[300, 110], c=[10, 15], d=[15, 10]),
    ],
)
def test_without_a_direction_nothing_is_called_best(scores):
    found = analyze(x=scores.assign(metric="length"))

    words = f"{found.headline} {found.paragraph}".replace("which way is better", "")
    assert not re.search("safe|better|best|first place", words, re.IGNORECASE)


def test_one_configuration_is_said_to_show_no_reversal():
    assert "One configuration can't" in analyze(x=table(a=[100], b=[300])).paragraph
    assert "One configuration can't" not in analyze(x=table(a=LOW, b=HIGH)).paragraph


def test_levels_of_a_table_that_names_no_benchmark():
    scores = table(a=[100, 300], b=[100, 300])

    found = safetyrepro.analyze(scores, by="shots", resamples=200)

    assert found.headline == "1 is safer than 0 for a and b."
    assert "For a: " in found.paragraph
