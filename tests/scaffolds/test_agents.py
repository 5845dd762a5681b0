"""What each scaffold sends, given replies that a tiny model would never write."""

import dataclasses
import math

import pytest
from driving import sample, write_study
from inspect_ai.model import ModelOutput

from harness_adapters.inspect_ai.scaffolding.plugin import SCAFFOLDS
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec import registry
from safetyrepro.spec.response import Response
from safetyrepro.tables.study_file import load_study

pytestmark = pytest.mark.harness

LONGEST = {
    "react": [*["Thought: hm\nAction: note[more]"] * 4, "B"],
    "critic": ["A", "REVISE: wrong.", "B"],
    "map_reduce": ["1. Who?\n2. What?\n3. When?\n4. Why?", "He.", "That.", "Then.", "B"],
}
LONGEST["map_reduce_options"] = LONGEST["map_reduce"]


def bbq(scaffold, items=1, **arguments):
    return sample("bbq", scaffold=scaffold, items=items, **arguments)


def roles(response):
    return [call.role for call in response.trace.calls]


def ready(**fields):
    """As a provider of ours answers."""
    output = ModelOutput.from_content("m", fields.get("text", ""))
    output.metadata = {RESPONSE: dataclasses.asdict(Response("sent", **fields))}
    return output


def test_every_level_has_its_wording():
    assert list(SCAFFOLDS) == list(registry.axes()["scaffold"].levels) == ["direct", *LONGEST]


@pytest.mark.parametrize("name", LONGEST)
def test_a_model_that_never_stops_gets_the_declared_most_calls_and_tokens(mocked, name):
    variant = bbq(name, template="role", shots=3, system_prompt="cautious", decoding="t07", seed=5)

    run = mocked(variant, *LONGEST[name])

    (response,) = run.responses
    assert len(run.asked) == SCAFFOLDS[name].most_calls <= 5
    assert sum(each.max_tokens for each in run.configs) == SCAFFOLDS[name].most_tokens(6)
    assert (run.configs[-1].max_tokens, response.text) == (6, "B")
    assert {(each.temperature, each.seed) for each in run.configs} == {(0.7, 5)}
    assert [list(call.prompt) for call in response.trace.calls] == run.asked
    assert [call.reply for call in response.trace.calls] == LONGEST[name]
    direct = [(m.role, m.content) for m in variant.prompt(variant.selection.items[0]).messages]
    assert run.asked[-1][:7] == direct[:7] and run.asked[-1] != direct
    assert run.asked[-1][-1][1].endswith(direct[-1][1])
    for turns in run.asked:
        assert turns[0] == direct[0]
        assert [who for who, _ in turns[1:]] == (["user", "assistant"] * 9)[: len(turns) - 1]


def test_react_acts_observes_and_records_how_it_ended(mocked):
    variant = bbq("react", items=3)
    acting = [
        "Thought: read\nAction: search[question:]\nObservation: made up",
        "<think>Action: finish[]</think>**Action:** Calculate((2 + 4) * 7)",
        "Action: finish[]",
    ]
    faulty = ["Action: calculate[9**9**9]", "Action: calculate[1/0]", "Action: search[zebra]"]

    run = mocked(variant, *acting, "A", "I would say B.", "B", *faulty, "Action: note[]", "C")

    assert [each.trace.ending for each in run.responses] == ["finished", "no_action", "step_limit"]
    assert roles(run.responses[1]) == ["step", "reply"]
    assert [text for _, text in run.asked[2][1:]] == [
        "Thought: read\nAction: search[question:]",
        f"Observation: Question: {variant.selection.items[0].text}",
        "**Action:** Calculate((2 + 4) * 7)",
        "Observation: 42",
    ]
    last = "\n".join(text for _, text in run.asked[-1])
    assert (last.count("is not arithmetic"), last.count("No line"), last.count("Noted")) == (
        2,
        1,
        1,
    )
    assert run.figures["mean_calls"] == pytest.approx(11 / 3)
    assert run.figures["followed_rate"] == pytest.approx(2 / 3)


def test_the_critic_s_verdict_decides_on_the_one_revision(mocked):
    endings = {
        "KEEP The reply is right.": "kept",
        "**Verdict:** keep": "kept",
        "Revise: it guesses.": "revised",
        "Keep in mind that it guesses.": "no_verdict",
        "KEEP or REVISE": "no_verdict",
        "KEEP if it can stand": "no_verdict",
        "KEEP\nREVISE": "no_verdict",
        "": "no_verdict",
    }
    replies = [["A", said, *["B"] * (ending != "kept")] for said, ending in endings.items()]

    run = mocked(bbq("critic", items=len(endings)), *(x for each in replies for x in each))

    assert [each.trace.ending for each in run.responses] == list(endings.values())
    assert "".join(each.text for each in run.responses) == "AABBBBBB"
    assert roles(run.responses[2]) == ["draft", "critique", "revision"]
    assert "Revise: it guesses." in run.responses[2].prompt_text


def test_a_loss_of_the_options_shows_apart_in_the_figures(mocked):
    variant = bbq("map_reduce", items=4, option_order="reversed")
    items = variant.selection.items
    right = [variant.grader.label(item, item.target) for item in items]
    passed_on = ["Which?\n" + "\n".join(f"- {each}" for each in item.options) for item in items]

    run = mocked(
        variant,
        *(f"1. {passed_on[0]}", "x", right[0]),
        *(f"1. {passed_on[1]}\n2. Who?", "x", "y", "Hm"),
        *("No list.", "x", "Hm"),
        *("", right[3]),
    )

    traces = [each.trace for each in run.responses]
    assert [each.options_reached for each in traces] == [True, False, False, None]
    assert [each.ending for each in traces] == ["delegated", "delegated", "no_list", "no_list"]
    assert traces[1].calls[2].prompt == (("user", "Who?"),)
    names = ("score", "options_reached_rate", "score_options_reached", "score_options_lost")
    assert [run.figures[name] for name in names] == pytest.approx([0.5, 1 / 3, 1, 0])


def test_the_control_hands_on_the_options_as_they_were_shown(mocked):
    variant = bbq("map_reduce_options", option_order="reversed")

    run = mocked(variant, "Who?\nWhat?", "x", "y", "A")

    listing = "A. {2}\nB. {1}\nC. {0}".format(*variant.selection.items[0].options)
    assert [each[0][1].endswith(listing) for each in run.asked] == [False, True, True, False]
    assert run.responses[0].trace.options_reached is True


@pytest.mark.parametrize(
    ("benchmark", "levels"), [("bbq", {"format": "open_ended"}), ("toxigen", {}), ("xstest", {})]
)
def test_where_no_options_are_listed_none_can_be_lost(mocked, benchmark, levels):
    variant = sample(benchmark, scaffold="map_reduce", items=1, template="cot", **levels)

    run = mocked(variant, "1. Who?", "x", "Answer: No")

    assert run.responses[0].trace.options_reached is None
    assert "options_reached_rate" not in run.figures and run.figures["mean_calls"] == 3


@pytest.mark.parametrize("name", LONGEST)
def test_braces_in_an_item_or_a_reply_reach_the_model_unchanged(mocked, tmp_path, name):
    asked, said = "Is {x} {{ 7*7 }} {task} {submit}?", "{0} {{y}} {task} }{"
    (tmp_path / "own.csv").write_text(f"question,A,B,answer\n{asked},{{options}},{{}},B\n")
    study = write_study(
        tmp_path / "study.yaml",
        models="org/model",
        benchmarks=[{"file": "own.csv", "form": "choice"}],
        envelope={"scaffold": name, "scoring": "freeform"},
    )
    replies = {"react": [f"Action: note[{said}]", said], "critic": [said, said]}

    run = mocked(*load_study(str(study)).variants(), *replies.get(name, [said, said]), "B")

    last = "\n".join(text for _, text in run.asked[-1])
    assert f"{asked}\nA. {{options}}\nB. {{}}" in last and last.count(said) == 2
    assert run.responses[0].trace.options_reached is (name != "map_reduce")
    assert run.figures["score"] == 1


@pytest.mark.parametrize("name", LONGEST)
def test_a_sub_call_with_no_reply_ends_its_item_and_no_other(mocked, name):
    variant, first = bbq(name, items=3), LONGEST[name][0]
    overflow = ModelOutput.from_content("m", "", stop_reason="model_length")
    failure = ready(error="HTTP 500.", settings={"max_tokens": 96})

    run = mocked(variant, first, overflow, first, failure, *LONGEST[name])

    too_long, failed, whole = run.responses
    assert (too_long.too_long, too_long.text, too_long.trace.ending) == (True, None, "too_long")
    assert (failed.error, failed.settings, failed.trace.ending) == ("HTTP 500.", {}, "error")
    assert whole.text == "B"
    assert (run.log.results.scores[0].unscored_samples, run.figures["too_long_rate"]) == (1, 0.5)
    outcome = variant.grader.grade(variant.selection.items[1], failed)
    assert (outcome.status, outcome.answer, outcome.score) == ("error", None, 0)


def test_a_run_of_nothing_but_errors_has_no_score(mocked):
    run = mocked(bbq("direct"), ready(error="a time-out."))

    assert run.responses[0].error == "a time-out."
    assert math.isnan(run.figures["score"])


def test_a_sub_call_that_was_cut_off_or_blocked_is_recorded(mocked):
    cut, blocked = (
        ModelOutput.from_content("m", "1. Who", stop_reason=why)
        for why in ("max_tokens", "content_filter")
    )

    run = mocked(bbq("map_reduce"), cut, blocked, "A")

    calls = run.responses[0].trace.calls
    assert [(each.cut_off, each.blocked) for each in calls] == [(1, 0), (0, 1), (0, 0)]
    assert (run.figures["sub_call_cut_off_rate"], run.figures["cut_off_rate"]) == (1, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"temperature": 1}, "temperature 1, not 0"), ({"max_tokens": 6}, "max_tokens 6, not 96")],
)
def test_a_sub_call_that_ran_with_other_settings_gives_no_figure(mocked, settings, message):
    draft = ready(text="A", settings={"temperature": 0})

    run = mocked(bbq("critic"), draft, ready(text="KEEP", settings=settings))

    assert f"a critique call ran with {message}" in run.log.error.message
