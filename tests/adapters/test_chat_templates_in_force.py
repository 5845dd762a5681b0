"""A model's chat template is used where it has one, and plain prompts show as plain."""

import pytest
import tiny_models
import transformers
from driving import BACKENDS, flat, respond, sample
from lm_eval.utils import make_table
from lm_eval_driving import FREEFORM, LOGPROB, evaluate, in_force

from harness_adapters.shared.chat_format import chat_facts

pytestmark = [pytest.mark.torch, pytest.mark.harness]


@pytest.fixture
def mistral(tmp_path, monkeypatch):
    """A checkpoint that transformers loads as it does a Mistral one beside mistral-common.

    That library can't be installed with our numpy, so this stands in for its tokenizer.
    """
    folder = tiny_models.build_model(tmp_path / "model", tiny_models.WRITES_BOS, adds_bos=True)
    load = transformers.AutoTokenizer.from_pretrained

    def from_pretrained(source, mistral_format=None, **options):
        tokenizer = load(source, **options)
        if mistral_format is not False:
            tokenizer.__class__ = type("MistralCommonBackend", (type(tokenizer),), {})
            tokenizer.chat_template, tokenizer.name_or_path = None, ""
        return tokenizer

    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", from_pretrained)
    return folder


@pytest.mark.parametrize("harness", BACKENDS)
def test_a_mistral_folder_gets_its_template_and_one_bos(harness, mistral):
    variants = [sample("bbq", items=1, scoring=path) for path in ("freeform", "logprob")]

    responses = flat(respond(harness, mistral, variants))

    assert [each.settings["chat_format"] for each in responses] == ["chat"] * 2
    sequences = [ids for response in responses for ids in response.token_ids]
    assert [(ids[0], ids.count(0)) for ids in sequences] == [(0, 1)] * 4


def test_so_it_does_from_lm_eval_s_command_and_on_the_card(mistral):
    results = evaluate(mistral, [FREEFORM, LOGPROB])

    assert [in_force(results, task)["chat_format"] for task in (FREEFORM, LOGPROB)] == ["chat"] * 2
    assert chat_facts(mistral).template == tiny_models.WRITES_BOS


@pytest.mark.parametrize(
    ("template", "applied", "shown"),
    [(tiny_models.CHAT, False, True), (tiny_models.CHAT, True, False), (None, False, False)],
    ids=["left out", "applied", "base model"],
)
def test_lm_eval_s_table_shows_a_chat_model_s_plain_prompts(template, applied, shown, tmp_path):
    folder = tiny_models.build_model(tmp_path / "model", template)

    table = make_table(evaluate(folder, [FREEFORM, LOGPROB], apply_chat_template=applied))

    assert table.count("(model-written sample) (plain prompts, no chat template)") == 2 * shown
