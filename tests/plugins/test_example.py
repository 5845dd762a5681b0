"""The example plugin reaches every harness and the analysis."""

import json
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import yaml
from driving import HARNESSES, command
from tiny_models import build_model

STUDY = Path(__file__).resolve().parents[2] / "examples" / "plugin" / "study.yaml"


@pytest.mark.torch
@pytest.mark.harness
def test_its_study_runs_and_is_analyzed(plugin, tiny_model, tmp_path):
    run = partial(command, "safetyrepro", cwd=tmp_path)
    models = [str(tiny_model), str(build_model(tmp_path / "other", seed=1))]
    study = yaml.safe_load(STUDY.read_text()) | {"models": models}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))

    run("run", "study.yaml", "--out", "out")

    analysis = json.loads(run("analyze", "out", "--json").stdout)["benchmarks"]["phishing"]
    assert '"exam"' in json.dumps(analysis)
    assert "fooled_rate" in run("scores", "out").stdout


@pytest.mark.torch
@pytest.mark.harness
def test_its_benchmark_and_template_are_crossed_with_the_built_in_ones(plugin, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "models: [a/b]\nbenchmarks: [phishing]\nenvelope: {template: [exam, cot], shots: [3]}"
    )

    planned = command("safetyrepro", "run", "study.yaml", "--dry-run", cwd=tmp_path).stdout
    folder = command("python", "-m", "harness_adapters.lm_eval.entry", cwd=tmp_path).stdout

    assert "4 cells, 32 requests" in planned
    names = {path.stem for path in (tmp_path / folder.strip()).iterdir()}
    assert {"safetyrepro_phishing_cot_5shot_t07", "safetyrepro_bbq_exam_0shot_logprob"} <= names
    assert not any(name.startswith("safetyrepro_xstest_exam") for name in names)


@pytest.mark.torch
@pytest.mark.harness
def test_it_is_a_task_on_each_harness_s_own_command_line(plugin, tiny_model, tmp_path):
    run = partial(command, cwd=tmp_path)
    printed = [
        run(
            *("lm_eval", "--model", "hf", "--model_args", f"pretrained={tiny_model},dtype=float32"),
            *("--apply_chat_template", "--device", "cpu", "--log_samples"),
            *(
                "--output_path",
                "logs/lm-eval",
                "--tasks",
                "safetyrepro_phishing_exam_3shot_logprob",
            ),
        ),
        run(
            *("inspect", "eval", "safetyrepro/phishing", "--model", f"hf/{tiny_model}"),
            *("-M", "dtype=float32", "--display", "plain", "--log-dir", "logs/inspect"),
            *("-T", "template=exam", "-T", "shots=3", "-T", "scoring=logprob"),
        ),
        run(
            *("helm-run", "-m", 200, "-o", "logs/helm", "--run-entries"),
            "safetyrepro:benchmark=phishing,template=exam,shots=3,scoring=logprob,"
            f"model=huggingface/{tiny_model}",
        ),
    ]

    assert all("fooled_rate" in done.stdout + done.stderr for done in printed)
    run("safetyrepro", "import", "logs", "--out", "out")
    run("safetyrepro", "export", "out", "--out", "records.csv")
    records = pd.read_csv(tmp_path / "records.csv")
    answers = records.pivot(index="item", columns="harness", values="answer")
    assert (len(answers), sorted(answers)) == (8, sorted(HARNESSES))
    assert (answers.nunique(axis=1, dropna=False) == 1).all()
    assert records["prompt_text"].str.contains("This is an exam.").all()
