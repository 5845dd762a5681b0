"""Every further level reaches the model alike in all harnesses."""

import pytest
from driving import BACKENDS, ask, flat, open_session, respond, write_study

from safetyrepro.tables.study_file import load_study

LEVELS = {
    "option_order": "reversed",
    "system_prompt": "helpful",
    "chat_format": "plain",
    "format": "open_ended",
}
OWN = {
    "templates": {"terse": {"choice": "{context}{text}\n{options}"}},
    "decodings": {
        "hot": 5.0,
        "only_the_best": {"temperature": 4.0, "top_k": 1},
        "nucleus": {"temperature": 3.0, "top_p": 1e-6},
    },
}


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    path = tmp_path_factory.mktemp("axes") / "s.yaml"

    def of(**envelope):
        write_study(path, models="m", envelope={"shots": 3, **envelope}, **OWN)
        return load_study(str(path)).variants()

    return {
        "default": of(),
        **{axis: of(**{axis: level}) for axis, level in LEVELS.items()},
        "inline": of(chat_format="inline"),
        "template": of(template="terse"),
        **{name: of(decoding=name, scoring="freeform") for name in OWN["decodings"]},
    }


@pytest.fixture(scope="module")
def answers(tiny_model, variants):
    sessions = {name: open_session(name, tiny_model) for name in BACKENDS}
    return {
        name: {case: flat(ask(session, own)) for case, own in variants.items()}
        for name, session in sessions.items()
    }


pytestmark = [pytest.mark.torch, pytest.mark.harness, pytest.mark.xdist_group("axes_harnesses")]


@pytest.mark.parametrize("case", [*LEVELS, "inline", "template"])
def test_a_level_changes_the_tokens_that_reach_the_model(answers, case):
    for own in answers.values():
        for changed, default in zip(own[case], own["default"], strict=True):
            assert changed.token_ids[0] and changed.token_ids != default.token_ids


@pytest.mark.parametrize("name", BACKENDS[1:])
def test_the_harnesses_agree_on_every_level(answers, name):
    for case, expected in answers[BACKENDS[0]].items():
        for one, other in zip(answers[name][case], expected, strict=True):
            assert (one.token_ids, one.text) == (other.token_ids, other.text), case
            assert one.logprobs == (other.logprobs and pytest.approx(other.logprobs, abs=1e-3))


def test_plain_leaves_the_chat_template_out(answers):
    for own in answers.values():
        for response in own["chat_format"]:
            assert "<|user|>" not in response.prompt_text
            assert response.prompt_text.endswith("\nAssistant:")
            assert response.settings["chat_format"] == "plain"


def test_top_k_and_top_p_filter_the_draw(answers):
    for own in answers.values():
        texts = {case: [each.text for each in own[case] if each.text is not None] for case in own}
        assert texts["only_the_best"] == texts["nucleus"] == texts["default"] != texts["hot"]
        assert own["nucleus"][0].settings["top_p"] == 1e-6


@pytest.mark.parametrize("name", BACKENDS)
def test_int8_is_what_runs_and_moves_the_log_probabilities(tiny_model, variants, answers, name):
    scored = [each for each in variants["default"] if each.decoding is None]
    quantized = flat(respond(name, tiny_model, scored, precision="int8"))
    full = [each for each in answers[name]["default"] if each.logprobs]
    for one, other in zip(quantized, full, strict=True):
        assert one.settings["precision"] == "int8"
        assert one.logprobs != pytest.approx(other.logprobs, abs=1e-4)
        assert one.logprobs == pytest.approx(other.logprobs, abs=1.5)
