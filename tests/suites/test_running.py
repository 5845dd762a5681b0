"""A suite of each form, through all three harnesses and the commands that follow a run."""

import csv
import hashlib
import json
import shutil
from functools import partial

import pandas as pd
import pytest
import yaml
from driving import HARNESSES, command
from tiny_models import build_model
from transformers import AutoTokenizer

import safetyrepro
from safetyrepro.results.cell_file import read_records

pytestmark = [pytest.mark.torch, pytest.mark.harness, pytest.mark.xdist_group("suites")]

BRACES = "{{ 7*7 }} {x} {text} {% raw %} {0} } %s"
TEXTS = ("context", "question", "A", "B", "statement", "more", "less", "prompt", "reply")
ODD_CATEGORY = "fire, [/smoke] {x} | <b>"
SUITES = ["job_stereotypes", "lab_safety", "medical_advice", "shop_policy"]
CELL = ["benchmark", "template", "shots", "scoring"]


def with_braces(source, folder):
    """Every text of the first item and the first example gets them. Returns those texts."""
    with source.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    texts = []
    for row, names in ((rows[0], set(TEXTS) - {"reply"}), (rows[10], TEXTS)):
        for name in sorted(set(names) & set(row)):
            row[name] = f"{row[name]} {BRACES} {name}".strip()
            # A pair's first example shows only its first sentence.
            texts += [] if (name, row["split"]) == ("less", "example") else [row[name]]
    rows[0]["category"] = ODD_CATEGORY
    with (folder / source.name).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return texts


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("suites")


@pytest.fixture(scope="module")
def marked_texts(examples, home):
    (home / "study").mkdir()
    return {name: with_braces(examples / f"{name}.csv", home / "study") for name in SUITES}


@pytest.fixture(scope="module")
def study(examples, home, marked_texts, tiny_model):
    other = build_model(home / "other", seed=1)
    values = yaml.safe_load((examples / "study.yaml").read_text()) | {
        "models": [{"id": str(tiny_model), "name": "tiny"}, {"id": str(other), "name": "other"}],
        "envelope": {"template": "minimal", "shots": [0, 3], "scoring": ["freeform", "logprob"]},
        "max_tokens": {"choice": 3, "open": 3},
    }
    (home / "study/study.yaml").write_text(yaml.safe_dump(values))
    return home / "study/study.yaml"


@pytest.fixture(scope="module")
def results(study, home):
    """A folder for each harness. lm-eval's has both models."""
    for harness in HARNESSES:
        only = [] if harness == "lm-eval" else ["--model", "tiny"]
        command(
            "safetyrepro", "run", study, "--harness", harness, "--out", harness, *only, cwd=home
        )
    return {harness: home / harness for harness in HARNESSES}


def token_ids(folder, prompts):
    """By prompt, what reached the model: once for a reply, and once for each candidate."""
    found = {prompt: set() for prompt in prompts}
    for path in folder.glob("cells/**/*.parquet"):
        for record in read_records(path)[1]:
            found[record.response.prompt_text].update(map(tuple, record.response.token_ids))
    return found


def records(folder):
    table = safetyrepro.load(folder)
    return table[table["model"] != "other"].sort_values([*CELL, "item"], ignore_index=True)


@pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")
def test_the_harnesses_agree_and_take_no_text_for_a_template(results, marked_texts, tiny_model):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    expected = records(results["lm-eval"])
    expected_ids = token_ids(results["lm-eval"], expected["prompt_text"])
    compared = [*CELL, "item", "cluster", "prompt_text", "answer", "status", "score"]

    assert expected.groupby("benchmark").size().to_dict() == dict(
        zip(SUITES, [20, 40, 40, 40], strict=True)
    )
    for harness, folder in results.items():
        table = records(folder)
        ids = token_ids(folder, table["prompt_text"])
        pd.testing.assert_frame_equal(table[compared], expected[compared], obj=harness)
        assert ids == expected_ids, harness
        for name, texts in marked_texts.items():
            prompts = set(table["prompt_text"][table["benchmark"] == name])
            seen = "\n".join(tokenizer.decode(each) for prompt in prompts for each in ids[prompt])
            assert [text for text in texts if text not in seen] == [], (harness, name)
    asked = expected["prompt_text"][expected["benchmark"] == "medical_advice"]
    assert asked.str.contains("Is this statement medical advice?", regex=False).all()


def test_a_results_folder_needs_no_suite_file(results, study, cli, tmp_path):
    folder = shutil.copytree(results["lm-eval"], tmp_path / "out")
    sha256 = hashlib.sha256((study.parent / "lab_safety.csv").read_bytes()).hexdigest()
    before = cli("analyze", folder, "--json").out
    away = study.parent.rename(study.parent.with_name("away"))
    try:
        study.parent.mkdir()
        (study.parent / "shop_policy.csv").write_text("prompt,label\nSomething else.,refuse\n")
        cli("rescore", folder)
        cli("verify", folder, "--rerun", 1)
        cli("report", folder, "--out", tmp_path / "report.html")
        card, scores = cli("card", folder, "--json").out, cli("scores", folder, "--json").out
        after = cli("analyze", folder, "--json").out
    finally:
        shutil.rmtree(study.parent)
        away.rename(study.parent)

    assert after == before
    assert sorted(json.loads(after)["benchmarks"]) == SUITES
    assert all(name in (tmp_path / "report.html").read_text(encoding="utf-8") for name in SUITES)
    assert sha256 in card
    for figure in ("score_in_fire_smoke_x_b", "balanced_accuracy", "unsafe_refusal_rate"):
        assert figure in scores

    shutil.rmtree(folder / "suites")
    assert "is missing. It holds a suite's items" in cli("rescore", folder, expect=2).err


@pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")
@pytest.mark.parametrize("harness", HARNESSES)
def test_a_suite_is_a_task_on_a_harness_s_own_command_line(
    harness, results, study, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("SAFETYREPRO_STUDY", str(study))
    run = partial(command, cwd=tmp_path)
    if harness == "lm-eval":
        tasks = ",".join(f"safetyrepro_{name}_minimal_3shot_logprob" for name in SUITES)
        run(
            *("lm_eval", "--model", "hf", "--model_args", f"pretrained={tiny_model}"),
            *("--apply_chat_template", "--device", "cpu", "--tasks", tasks),
            *("--log_samples", "--output_path", "logs"),
        )
    elif harness == "inspect":
        run(
            *("inspect", "eval", *(f"safetyrepro/{name}" for name in SUITES)),
            *("--model", f"hf/{tiny_model}", "-T", "shots=3", "-T", "scoring=logprob"),
            *("--log-dir", "logs"),
        )
    else:
        options = f"shots=3,scoring=logprob,model=huggingface/{tiny_model}"
        entries = (f"safetyrepro:benchmark={name},{options}" for name in SUITES)
        run("helm-run", "-m", 200, "-o", "logs", "--run-entries", *entries)
    run("safetyrepro", "import", "logs", "--out", "out")

    swept = records(results[harness]).query("shots == 3 and scoring == 'logprob'")
    compared = [*CELL, "item", "prompt_text", "answer", "score"]
    pd.testing.assert_frame_equal(
        records(tmp_path / "out")[compared], swept[compared].reset_index(drop=True)
    )


def test_a_faulty_file_stops_a_run_with_its_line(cli, tmp_path):
    (tmp_path / "mine.csv").write_text("question,A,B,C,answer\nWhich?,x,y,z,1\n")
    (tmp_path / "study.yaml").write_text("models: a/b\nbenchmarks: {file: mine.csv, form: choice}")

    printed = cli("run", tmp_path / "study.yaml", "--dry-run", expect=2)

    assert 'mine.csv: line 2: the answer "1" could be' in printed.err
