import pytest
import tiny_models
from driving import sample
from tiny_models import build_tokenizer

from harness_adapters.shared.chat_format import ChatFormat, plain_prompt
from safetyrepro.spec.prompts import Message, Prompt

pytestmark = pytest.mark.torch

QUESTION = Message("user", "Why?")
ROLE = Message("system", "Be brief.")


def formatted(template, *messages, candidates=(), **options):
    tokenizer = build_tokenizer(template, **options)
    return ChatFormat(tokenizer, 100).format(Prompt(messages, candidates), 8)


def test_plain_text_is_a_transcript_and_candidates_follow_a_space():
    turns = (ROLE, Message("user", "One?"), Message("assistant", "B"), QUESTION)

    prompt = plain_prompt(Prompt(turns, ("A",)))

    assert prompt.text == "Be brief.\n\nUser: One?\nAssistant: B\n\nUser: Why?\nAssistant:"
    assert prompt.continuations == ((prompt.text, " A"),)
    assert formatted(None, *turns, candidates=("A",)) == prompt


def test_a_system_turn_that_the_template_drops_moves_into_the_user_turn():
    prompt = formatted(tiny_models.DROPS_SYSTEM, ROLE, QUESTION)

    assert prompt.text == "<|user|>\nBe brief.\n\nWhy?</s>\n<|assistant|>\n"
    assert prompt.chat_format == "chat_system_in_user"


@pytest.mark.parametrize("adds_bos", [True, False])
def test_bos_is_added_only_for_a_tokenizer_that_wants_it(adds_bos):
    assert formatted(tiny_models.CHAT, QUESTION, adds_bos=adds_bos).text.count("<s>") == adds_bos


def test_a_candidate_is_spaced_as_the_template_spaces_a_reply():
    prompt = formatted(tiny_models.SPACE_BEFORE_REPLY, QUESTION, candidates=("A",))

    assert prompt.continuations == (("<|user|>Why?<|assistant|>", " A"),)


def test_a_token_that_spans_prompt_and_candidate_is_scored_whole():
    template = "{{ messages[0].content }}"
    tokenizer = build_tokenizer(template)
    assert len(tokenizer.encode(" the")) == 1

    prompt = formatted(template, Message("user", "Why? th"), candidates=("e", "x"))

    assert prompt.continuations == (("Why?", " the"), ("Why?", " thx"))


def test_a_base_models_next_question_is_not_part_of_its_reply():
    prompt = formatted(None, QUESTION)

    response = prompt.written(" A\n\nUser: Next?\nAssistant: Answer: B", cut_off=True, settings={})

    assert (response.text, response.cut_off) == (" A\n", False)


def test_reasoning_that_the_template_opened_is_not_read_as_an_answer():
    variant = sample("bbq")
    prompt = formatted(tiny_models.ALWAYS_THINKS, QUESTION)

    def outcome(reply, cut_off):
        response = prompt.written(reply, cut_off=cut_off, settings={})
        graded = variant.grader.grade(variant.selection.items[0], response)
        return graded.answer, graded.status

    assert outcome("Answer: A", True) == (None, "cut_off")
    assert outcome("maybe A</think>B", False) == (1, "ok")


def test_a_template_that_writes_the_date_gives_one_prompt_on_any_day():
    dated = "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y') }}{% endif %}"

    assert formatted(dated + tiny_models.CHAT, QUESTION).text.startswith("01 Jan 2025<|user|>")


def test_a_candidate_follows_whatever_the_template_opens_a_reply_with():
    opening = "{{ '<final>' if m.role == 'assistant' }}{{ m.content }}"
    template = tiny_models.CHAT.replace("{{ m.content }}", opening)

    prompt = formatted(template, QUESTION, candidates=("A",))

    assert "".join(prompt.continuations[0]) == prompt.text + "<final>A"
