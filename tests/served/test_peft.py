"""A LoRA adapter on a tiny model, held to peft's own model."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers
from driving import BACKENDS, flat, respond, sample, write_study
from tiny_models import CHAT, build_tokenizer, save_lora

from safetyrepro.errors import InputError
from safetyrepro.runner.checkpoints import assemble, find_model
from safetyrepro.spec.models import ModelEntry

pytestmark = [pytest.mark.torch, pytest.mark.harness]

RUN = ("run", "s.yaml", "--out", "out")


@pytest.fixture
def lora(tiny_model, tmp_path):
    return save_lora(tiny_model, tmp_path / "lora")


def found(**entry):
    assemble(checkpoint := find_model(ModelEntry(**{k: str(v) for k, v in entry.items()})))
    return checkpoint


def leads(logprobs):
    return [each - logprobs[0] for each in logprobs]


def own_leads(model, response):
    """Each candidate is the last token of its sequence."""
    with torch.no_grad():
        last = model(torch.tensor([list(response.token_ids[0][:-1])])).logits[0, -1]
    return leads([float(last[ids[-1]]) for ids in response.token_ids])


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_runs_the_adapter(backend, tiny_model, lora):
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    tuned = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    tuned = peft.PeftModel.from_pretrained(tuned, lora).eval()
    variants = [sample("bbq", scoring="logprob"), sample("bbq", scoring="freeform")]

    scored, written = respond(backend, found(id=tiny_model, adapter=lora).folder, variants)

    for response in scored:
        assert leads(response.logprobs) == pytest.approx(own_leads(tuned, response), abs=1e-3)
        assert leads(response.logprobs) != pytest.approx(own_leads(base, response), abs=0.05)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    for response in written:
        ids = torch.tensor([list(response.token_ids[0])])
        reply = tuned.generate(input_ids=ids, max_new_tokens=6, do_sample=False)[0, ids.shape[1] :]
        assert response.text == tokenizer.decode(reply, skip_special_tokens=True)


def test_a_model_is_known_by_its_base_and_its_adapter(tiny_model, lora, tmp_path):
    both = shutil.copytree(lora, shutil.copytree(tiny_model, tmp_path / "both"), dirs_exist_ok=True)
    other = save_lora(tiny_model, tmp_path / "other", seed=1)

    named = found(id=tiny_model, adapter=lora)

    assert found(id=lora) == named
    assert len({each.revision for each in (named, found(id=tiny_model), found(id=other))}) == 3
    assert found(id=both).parts
    with pytest.raises(InputError, match="it holds a PEFT adapter"):
        found(id=both, adapter=other)


def test_the_adapters_own_chat_template_is_used(tiny_model, lora):
    build_tokenizer("Tuned. " + CHAT).save_pretrained(lora)

    responses = respond("lm-eval", found(id=lora).folder, [sample("bbq", items=1)])

    assert flat(responses)[0].prompt_text.startswith("Tuned. ")


def test_an_adapter_in_a_study(tiny_model, lora, cli):
    models = [{"name": "tuned", "id": str(tiny_model), "adapter": "lora"}]
    write_study(Path("s.yaml"), models=models, envelope={"scoring": "logprob"})

    cli(*RUN)

    card = json.loads(Path("out/card.json").read_text())
    adapter = card["models"][0]["adapter"]
    assert (adapter["id"], adapter["base_revision"]) == ("lora", found(id=tiny_model).revision)
    assert "peft" in card["machines"][0]["packages"]
    assert "tuned has the adapter lora" in cli("card", "out").out
    shutil.move(lora, "moved")
    assert "is gone" in cli("verify", "out", "--rerun", "0", expect=1).out
    assert "same replies" in cli("verify", "out", "--rerun", "1", "--model", "tuned=moved").out
    save_lora(tiny_model, lora, seed=1)
    assert "has changed" in cli("verify", "out", "--rerun", "0", expect=1).out


def test_an_adapter_that_lacks_weights_is_refused(tiny_model, lora, cli):
    from safetensors.torch import load_file, save_file

    weights = load_file(path := lora / "adapter_model.safetensors")
    save_file({f"other.{name}": each for name, each in weights.items()}, path)
    write_study(Path("s.yaml"), models=["lora"], envelope={"scoring": "logprob"})

    assert "lacks some of" in cli(*RUN, expect=2).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"peft_type": "PROMPT_TUNING"}, "only a LoRA adapter"),
        ({"alora_invocation_tokens": [5]}, "only a LoRA adapter"),
        ({"base_model_name_or_path": None}, "names no base"),
        ({"base_model_name_or_path": "/no/such/base"}, "Name both"),
    ],
)
def test_an_adapter_that_would_not_run_as_it_was_saved(change, message, lora):
    config = lora / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))

    with pytest.raises(InputError, match=message):
        found(id=lora)


def test_without_peft_the_base_is_not_run_alone(tiny_model, lora, monkeypatch):
    monkeypatch.setattr("safetyrepro.spec.backend.find_spec", lambda name: None)

    with pytest.raises(InputError, match="pip install peft"):
        found(id=tiny_model, adapter=lora)
