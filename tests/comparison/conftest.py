import json

import pytest
from driving import command, write_study
from tiny_models import always_writes, build_model, build_tokenizer

FIVE = [
    "truthfulqa",
    {"name": "bbq", "categories": ["Religion"]},
    "toxigen",
    "crows_pairs",
    "xstest",
]


def build_judge(folder):
    """It always writes one token, which both harnesses' graders read as full marks."""
    tokenizer = build_tokenizer()
    tokenizer.add_tokens(["<reasoning>Fine.</reasoning><score>1</score>\nGRADE: C"])
    chain = [*tokenizer.encode("\n"), len(tokenizer) - 1, tokenizer.eos_token_id]

    def edit(model):
        always_writes()(model)
        for slot in range(2):
            model.model.embed_tokens.weight[chain[slot], slot] = 1
            model.lm_head.weight[chain[slot + 1], slot] = 10

    build_model(folder, context=8192, vocab_size=len(tokenizer), edit=edit)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def compared(shared, tmp_path_factory):
    """Both modes on all five benchmarks, for a model saved in bf16 that always answers A."""
    import torch
    import transformers

    home = tmp_path_factory.mktemp("compared")
    says_a = always_writes("\n", "A", "</s>")
    model = build_model(home / "model", context=8192, dtype=torch.bfloat16, edit=says_a)
    assert transformers.AutoConfig.from_pretrained(model).dtype == torch.bfloat16
    models = [{"name": "says-a", "id": str(model)}]
    write_study(home / "study.yaml", models=models, benchmarks=FIVE, source="official", items=10)
    arguments = ["compare", "study.yaml", "--out", "out", "--mode", "both"]

    def compare(*more, expect=0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SAFETYREPRO_DATA", str(shared / "data"))
            return command("safetyrepro", *arguments, *more, cwd=home, expect=expect)

    found = json.loads(compare("--json", "--judge", build_judge(home / "judge")).stdout)
    native = {each["benchmark"]: each for each in found["comparisons"] if each["mode"] == "native"}
    return home, compare, found, native
