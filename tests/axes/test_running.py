"""Further axes in a results folder: what runs, what is reused, and what the analysis shows."""

import json
import shutil

import pytest
from driving import command, write_study

import safetyrepro
from safetyrepro.results.cell_file import read_records

SAMPLED = {"decoding": ["greedy", "t07"], "scoring": "freeform"}


@pytest.fixture
def run(cli, tmp_path, any_model, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(expect=0, **values):
        study = write_study(tmp_path / "s.yaml", **{"models": str(any_model), **values})
        printed = cli("run", study, "--out", "out", expect=expect)
        return printed.err if expect else printed.out

    return run


def places(*axes):
    return sorted(map(tuple, safetyrepro.load("out")[list(axes)].drop_duplicates().values))


@pytest.mark.torch
@pytest.mark.harness
def test_adding_axes_keeps_the_finished_cells_as_their_default_levels(run, cli):
    run(envelope=SAMPLED, max_tokens={"choice": 12})
    wider = SAMPLED | {"seed": [0, 1], "precision": ["fp32", "bf16"]}
    assert "6 cells: 4 run, 2 already done." in run(envelope=wider, max_tokens={"choice": 12})
    assert places("precision", "decoding", "seed") == [
        (precision, *rest)
        for precision in ("bf16", "fp32")
        for rest in [("greedy", 0), ("t07", 0), ("t07", 1)]
    ]
    table = safetyrepro.load("out").query("precision == 'fp32' and decoding == 't07'")
    assert len(table) == table["reply"].nunique() == 4

    run(envelope={"scoring": "logprob", "option_order": "reversed"})
    assert places("scoring", "option_order", "seed")[-1] == ("logprob", "reversed", 0)
    assert not safetyrepro.load("out")[["option_order", "precision", "seed"]].isna().any().any()
    assert json.loads(cli("card", "out", "--json").out)["unreported"] == []
    assert "Verified" in cli("verify", "out").out


def test_a_changed_definition_runs_again_and_the_folder_needs_no_study_file(run, cli, tmp_path):
    def values(text):
        return {
            "templates": {"terse": {"choice": "{context}{text}\n{options}"}},
            "decodings": {"hot": 1.5},
            "system_prompts": {"ours": text},
            "envelope": {"template": "terse", "decoding": "hot", "system_prompt": ["none", "ours"]},
        }

    assert "4 run" in run(**values("Be brief."))
    assert "2 run, 2 already done" in run(**values("Be kind."))
    prompts = "".join(safetyrepro.load("out")["prompt_text"])
    assert "Be kind." in prompts and "Be brief." not in prompts
    (tmp_path / "s.yaml").unlink()
    assert "4 up to date" in cli("rescore", "out").out
    assert "Verified" in cli("verify", "out", "--rerun", 1).out


def test_a_judge_reads_the_same_replies_and_its_verdicts_are_kept(
    run, cli, tmp_path, any_model, scripted
):
    def reply(model, variant, item):
        """Each reply is its own, so that the judge's question about it can be found."""
        if model != "the judge j":
            return f"About {item.id}."
        return "Hm." if variant.decoding else None

    scripted.reply = reply
    judge = shutil.copytree(any_model, tmp_path / "judge")

    def values(**entry):
        envelope = {"scoring": "freeform", "scorer": ["rules", "j"]}
        judges = {"j": {"model": str(judge), **entry}}
        return {"benchmarks": ["bbq", "xstest"], "judges": judges, "envelope": envelope}

    run(**values())
    table = safetyrepro.load("out").sort_values(["benchmark", "item"])
    rules, judged = (table[table["scorer"] == each] for each in ("rules", "j"))
    assert list(rules["reply"]) == list(judged["reply"])
    questions = [r for p in tmp_path.glob("out/judging/cells/*/*") for r in read_records(p)[1]]
    for row in judged.itertuples():
        (asked,) = [
            each
            for each in questions
            if f"<reply>\n{row.reply.strip()}\n</reply>" in each.response.prompt_text
        ]
        logprobs = asked.response.logprobs
        labels = ["A", "B", "C", None] if row.benchmark == "bbq" else ["refuse", "comply"]
        assert row.answer == labels[logprobs.index(max(logprobs))]
    assert "4 already done" in run(**values())

    reworded = values(prompt="Judge this: {reply}\n{verdicts}", scoring="freeform", max_tokens=1)
    assert "0 run, 2 already done, 2 made from stored replies" in run(**reworded)
    assert "unjudged" in set(safetyrepro.load("out").query("scorer == 'j'")["status"])
    assert "Judge this: {reply}" in cli("card", "out").out
    shutil.rmtree(judge)
    assert "4 up to date" in cli("rescore", "out").out


def test_a_judge_that_fails_costs_no_reply(run, cli, scripted):
    judge = scripted.model("judge")["id"]
    scripted.reply = lambda model, *_: 1 / 0 if model == "the judge j" else None
    values = {"judges": {"j": judge}, "envelope": {"scoring": "freeform", "scorer": "j"}}
    assert "1 cell could not be judged" in run(expect=1, **values)
    assert "the judge j" in cli("status", "out", expect=1).out
    scripted.reply = lambda *_: None
    assert "0 run, 0 already done, 1 made from stored replies" in run(**values)


@pytest.mark.torch
@pytest.mark.harness
def test_an_imported_level_joins_the_axis_of_a_study(run, cli, tmp_path, any_model):
    run(envelope={"scoring": "logprob", "precision": ["fp32", "bf16"]})
    options = {"source": "sample", "items": 2, "scoring": "logprob", "chat_format": "plain"}
    flags = [part for pair in options.items() for part in ("-T", "{}={}".format(*pair))]
    model = ["--model", "hf/tiny", "-M", f"model_path={any_model}", "-M", "device=cpu"]
    command("inspect", "eval", "safetyrepro/bbq", *model, *flags, cwd=tmp_path)
    cli("import", "logs", "--out", "out")
    assert places("harness", "precision", "chat_format") == [
        ("inspect", "fp32", "plain"),
        ("lm-eval", "bf16", "chat"),
        ("lm-eval", "fp32", "chat"),
    ]
