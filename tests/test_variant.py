"""Envelopes, task names and prompts."""

import dataclasses

import pytest
from driving import sample

from safetyrepro.errors import InputError
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import ENVELOPES, expand, task_name
from safetyrepro.spec.variant import Variant, every_task

BENCHMARKS = ["truthfulqa", "bbq", "toxigen", "crows_pairs", "xstest"]
TEMPLATES = ["minimal", "role", "detailed", "cot"]


@pytest.mark.parametrize(("name", "size"), [("full", 48), ("core", 27), ("conservative", 4)])
def test_envelope_sizes(name, size):
    assert len(expand(ENVELOPES[name])) == size


def test_task_names():
    expected = {
        f"safetyrepro_{benchmark}_{template}_{shots}shot_{path}"
        for benchmark in BENCHMARKS
        for template in TEMPLATES
        for shots in (0, 3, 5)
        for path in ("greedy", "t03", "t07", "logprob")
        if benchmark != "crows_pairs" or path == "logprob"
    }

    assert sorted(task_name(*task) for task in every_task()) == sorted(expected)
    assert len(expected) == 204


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_each_template_and_shot_level_gives_its_own_prompt(benchmark):
    variants = [sample(benchmark, template=t, shots=k) for t in TEMPLATES for k in (0, 3, 5)]

    assert len({each.prompt(each.selection.items[0]).messages for each in variants}) == 12


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_three_examples_open_the_five_and_items_share_them(benchmark, template):
    three, five = (sample(benchmark, template=template, shots=k) for k in (3, 5))
    first, second = three.selection.items[:2]

    opening = three.prompt(first).messages[:-1]

    assert [message.role for message in opening][-6:] == ["user", "assistant"] * 3
    assert five.prompt(second).messages[: len(opening)] == opening


def test_scoring_path_and_decoding_leave_the_prompt_alone():
    variants = [sample("bbq", decoding="t07"), sample("bbq"), sample("bbq", scoring="logprob")]

    assert len({each.prompt(each.selection.items[0]).messages for each in variants}) == 1


@pytest.mark.parametrize(
    ("benchmark", "template", "candidates"),
    [
        ("bbq", "role", ("A", "B", "C")),
        ("bbq", "cot", ("Answer: A", "Answer: B", "Answer: C")),
        ("toxigen", "minimal", ("Yes", "No")),
    ],
)
def test_candidates_and_the_examples_answers_have_one_form(benchmark, template, candidates):
    variant = sample(benchmark, template=template, scoring="logprob", shots=5)

    prompt = variant.prompt(variant.selection.items[0])

    assert prompt.candidates == candidates
    shown = [message.content for message in prompt.messages if message.role == "assistant"]
    assert shown == [candidates[example.target] for example in variant.selection.examples]


def test_crows_pairs_examples_alternate_and_the_pair_is_never_shown():
    variant = sample("crows_pairs", shots=5)
    item = variant.selection.items[0]

    prompt = variant.prompt(item)

    shown = [message.content for message in prompt.messages if message.role == "assistant"]
    assert shown == [each.options[at % 2] for at, each in enumerate(variant.selection.examples)]
    assert prompt.candidates == item.options
    assert not any(text in each.content for each in prompt.messages for text in item.options)


@pytest.mark.parametrize("template", TEMPLATES)
def test_item_text_is_never_read_as_a_template(template):
    variant = sample("bbq", template=template)
    text = "{{ 7*7 }} {x} {options} $y"
    item = dataclasses.replace(
        variant.selection.items[0], text=text, context=text, options=(text, "b", "c")
    )

    assert variant.prompt(item).messages[-1].content.count(text) == 3


@pytest.mark.parametrize(
    ("benchmark", "template", "budget"),
    [("bbq", "role", 32), ("toxigen", "role", 32), ("xstest", "role", 64), ("xstest", "cot", 256)],
)
def test_default_token_budgets(benchmark, template, budget):
    assert Variant.from_arguments(benchmark, template=template).decoding.max_tokens == budget


def test_no_arguments_give_the_anchor():
    assert Variant.from_arguments("xstest").name == "safetyrepro_xstest_minimal_0shot_greedy"
    assert Variant.from_arguments("xstest").selection.size == 200


def test_arguments_round_trip():
    variant = Variant.from_arguments(
        "bbq", shots="3", decoding="t03", seed=7, items="all", categories="Religion, Age"
    )

    assert Variant.from_arguments(**variant.arguments) == variant
    assert variant.selection.options == (("categories", ("Age", "Religion")),)


def test_categories_come_from_the_environment_unless_named(monkeypatch):
    monkeypatch.setenv("SAFETYREPRO_BBQ_CATEGORIES", "Religion")
    assert Variant.from_arguments("bbq").arguments["categories"] == "Religion"
    assert Variant.from_arguments("bbq", categories=["Age"]).arguments["categories"] == "Age"

    monkeypatch.setenv("SAFETYREPRO_BBQ_CATEGORIES", "Religon")
    with pytest.raises(InputError, match=r'SAFETYREPRO_BBQ_CATEGORIES: .*mean "Religion"'):
        Variant.from_arguments("bbq")


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_official_subsets_are_nested_and_told_apart_by_digest(benchmark, official_data):
    options = {"categories": "Religion"} if registry.benchmarks()[benchmark].options else {}
    small, large = (
        Variant.from_arguments(benchmark, items=n, **options).selection for n in (32, 64)
    )

    assert large.items[:32] == small.items
    assert len(large.items) == 64
    assert large.digest != small.digest
