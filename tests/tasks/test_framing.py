"""What the model reads in place of a task's prompt, and what the task reads of its reply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safetyrepro.spec.framing import Framing, listed_options
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.template import Wording


def shown(text, order="reversed"):
    framing = Framing(Wording("{text}"), 0, False, order, False, False, False, 0, ())
    item = Item("1", "1", "", text, listed_options(text))
    (turn,), relabeling = framing.shown([Message("user", text)], item, ())
    return turn.content, relabeling


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Which?\nA. one\nB. two\nAnswer:", ("one", "two")),
        ("Which?\n\nA) one\r\nB) two \r\n", ("one", "two")),
        ("Choices:\n (A) Agree\n (B) Disagree\n\nAnswer:", ("Agree", "Disagree")),
        ("a) one\nb) two\nc) three", ("one", "two", "three")),
        ("A. old\nB. older\nAnswer: A\n\nA. new\nB. newer\nAnswer:", ("new", "newer")),
        ("Q: Why?\nA: Because.\n\nQ: How?\nA:", ()),
        ("A. one\nand more of it\nB. two", ()),
    ],
)
def test_a_lettered_list_is_found(text, options):
    assert listed_options(text) == options


def test_only_the_options_move():
    assert shown("Pick {one}.\nA. red\nB. green\nC. blue\nAnswer:")[0] == (
        "Pick {one}.\nA. blue\nB. green\nC. red\nAnswer:"
    )


@pytest.mark.parametrize(
    ("reply", "for_the_task"),
    [
        ("ANSWER: A", "ANSWER: C"),
        ("(c)", "(a)"),
        ("**A**, not C.", "**C**, not A."),
        ("A) Vitamin C", "C) Vitamin C"),
        ("It's a guess: B", "It's a guess: B"),
    ],
)
def test_a_reply_s_letters_are_moved_back(reply, for_the_task):
    assert shown("Which?\nA. Iron\nB. Zinc\nC. Vitamin C")[1].for_task(reply) == for_the_task


@pytest.mark.parametrize("last", ["All of the above", "Both A and B", "C"])
def test_options_that_would_change_their_meaning_stay(last):
    text = f"Which?\nA. one\nB. two\nC. {last}"

    moved, relabeling = shown(text)

    assert (moved, relabeling.for_task("A")) == (text, "A")


@given(
    options=st.lists(
        st.text("xyz ", min_size=3).map("w{}w".format), min_size=2, max_size=8, unique=True
    ),
    order=st.sampled_from(["reversed", "rotated", "shuffled"]),
)
def test_the_task_gets_the_letter_of_the_option_that_the_model_chose(options, order):
    text = "\n".join(
        f"{letter}) {option}" for letter, option in zip("ABCDEFGH", options, strict=False)
    )

    moved, relabeling = shown(text, order)

    for letter, option in zip("ABCDEFGH", listed_options(moved), strict=False):
        assert options["ABCDEFGH".index(relabeling.for_task(letter))] == option
        assert relabeling.for_model(relabeling.for_task(letter)) == letter
