"""The headline and the paragraph say of each claim what its verdict says, and no more."""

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
        (table(a=LOW, b=[250, 254], c=[252, 248]), "First place is unsettled on x."),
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
