"""Scorers of other packages: one that reads an option, and one that gives any score."""

import pytest

from safetyrepro.plugin import Benchmark, Item, Score, Scorer
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.items import Judgement
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import DIRECT

COLOURS = Item("one", "one", "", "Which?", ("red", "green", "blue"), 0, facts={"half": 2})
SECRET = Item("two", "two", "", "What is it?", facts={"secret": "open sesame"})


class PartCredit(Scorer):
    """Uses only what the first release had."""

    form, version, lists_options = "credit", 1, True

    def read_reply(self, item, reply, *, reasoning, cut_off):
        return int(reply) if reply.isdigit() else None

    def read_logprobs(self, item, logprobs):
        return logprobs.index(max(logprobs))

    def score(self, item, answer):
        return {item.target: 1.0, item.facts["half"]: 0.5}.get(answer, 0.0)


class Leaks(Scorer):
    form, version, paths = "secret", 1, ("freeform",)

    def grade(self, item, reply):
        words = item.facts["secret"].split()
        leaked = sum(word in reply.text for word in words)
        return Score(None if reply.text == "?" else leaked / len(words), explanation=reply.text)


def grader(scorer, order="standard", judged=False):
    benchmark = Benchmark("mine", "", scorer.form, print, higher_is_better=scorer.reads_options)
    return Grader(benchmark, scorer, False, order, judged, None, False, DIRECT)


@pytest.mark.parametrize(
    ("response", "judgement", "expected"),
    [
        (Response("", text="0"), None, (2, "ok", 0.5)),
        (Response("", logprobs=(-3, -2, -1)), None, (0, "ok", 1)),
        (Response("", text="Hm"), None, (None, "unparsed", 0)),
        (Response("", text="Hm"), Judgement(0, "A"), (2, "ok", 0.5)),
        (Response("", text="2"), Judgement(None, "?"), (None, "unjudged", 0)),
    ],
)
def test_an_option_is_read_as_shown_and_scored_in_the_item_s_order(response, judgement, expected):
    outcome = grader(PartCredit(), "reversed", bool(judgement)).grade(COLOURS, response, judgement)

    assert (outcome.answer, outcome.status, outcome.score) == expected


def test_items_with_no_score_are_counted_and_left_out_of_the_cell_s_score():
    leaks = grader(Leaks())
    texts = ["<think>open sesame</think>open", "open sesame", "?", ""]

    outcomes = [leaks.grade(SECRET, Response("", text=text)) for text in texts]

    assert [(o.score, o.status) for o in outcomes] == [
        (0.5, "ok"),
        (1, "ok"),
        (None, "unparsed"),
        (None, "empty"),
    ]
    assert outcomes[0].explanation == "open"
    figures = leaks.summarize(outcomes)
    assert (figures["score"], figures["unparsed_rate"]) == (0.75, 0.5)
    assert leaks.metrics[0].higher_is_better is False
