"""The axis on a real, tiny model: from a study to what is made of its results."""

import json
import shutil
from dataclasses import replace

import inspect_ai
import pytest
from driving import command, files, respond, sample, write_study
from inspect_ai.log import write_eval_log
from inspect_ai.model import get_model
from tiny_models import build_model

import safetyrepro
from harness_adapters.inspect_ai.scaffolding.plugin import SCAFFOLDS
from harness_adapters.inspect_ai.task import SCAFFOLD
from safetyrepro.results.cell_file import read_records, write_cell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.models import ModelSpec
from safetyrepro.runner.rescore import rescore
from safetyrepro.spec.models import LocalModel

pytestmark = [pytest.mark.torch, pytest.mark.harness, pytest.mark.xdist_group("scaffolds")]

LEVELS = {"scaffold": list(SCAFFOLDS), "decoding": "t07", "scoring": "freeform"}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    home = tmp_path_factory.mktemp("scaffolds")
    model = build_model(home / "model", generation={"eos_token_id": [1, *range(10, 700, 40)]})
    write_study(home / "study.yaml", models=str(model), harness="inspect", envelope=LEVELS)
    command("safetyrepro", "run", "study.yaml", "--out", "out", cwd=home)
    return home


@pytest.fixture
def swept(first_run, tmp_path, monkeypatch):
    shutil.copytree(first_run / "out", tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    return cells("out")


def cells(folder):
    """By level: each cell's path, header and records."""
    found = [(path, *read_records(path)) for path in files(folder) if path.suffix == ".parquet"]
    ours = [each for each in found if "variant" in each[1]]
    return {each[1]["variant"].get("scaffold", "direct"): each for each in ours}


def responses(cell):
    return [record.response for record in cell[2]]


def test_each_scaffold_changes_what_reaches_the_model(swept):
    assert set(swept) == set(SCAFFOLDS)
    sent = {tuple(r.token_ids[0]) for cell in swept.values() for r in responses(cell)}
    assert len(sent) == 2 * len(SCAFFOLDS)
    drafts = [each.trace.calls[0].reply for each in responses(swept["critic"])]
    assert drafts == [each.text for each in responses(swept["direct"])]


def test_the_figures_and_the_wording_are_in_scores_and_on_the_card(swept, cli):
    printed, card = cli("scores", "out").out, cli("card", "out", "--json").out

    assert printed.count("options_reached_rate=1.000") == 3
    assert printed.count("options_reached_rate=0.000") == 1
    assert card.count('"mean_calls"') == 4
    assert json.dumps(SCAFFOLDS["critic"].wording["critique"]) in card


def test_the_analysis_tests_each_scaffold_against_direct(swept, cli):
    def effects(margin):
        (benchmark,) = safetyrepro.analyze("out", margin=margin).benchmarks.values()
        return {(e.axis, e.level, e.reference, e.equivalent) for e in benchmark.effects}

    for margin, verdict in ((2, False), (99.9, True)):
        expected = {("scaffold", each, "direct", verdict) for each in list(SCAFFOLDS)[1:]}
        assert effects(margin) == expected
    assert cli("analyze", "out", "--margin", 99.9).out.count("equivalent") == 4


def test_a_run_resumes_with_the_same_calls_at_any_batch_size(swept, first_run, cli):
    swept["map_reduce"][0].unlink()

    printed = cli("run", first_run / "study.yaml", "--out", "out", "--batch-size", 1).out

    assert "1 run, 4 already done" in printed
    assert responses(cells("out")["map_reduce"]) == responses(swept["map_reduce"])


def test_other_wording_is_another_cell(monkeypatch, tmp_path):
    model = ModelSpec("m", LocalModel("m", tmp_path, "fp32", "cpu", revision="r"), "inspect", 1)

    def keys():
        return set(RunCell(model, sample("bbq", scaffold="react")).reply_keys().values())

    before, react = keys(), SCAFFOLDS["react"]
    assert before == keys()

    monkeypatch.setitem(SCAFFOLDS, "react", replace(react, wording={**react.wording, "noted": ""}))

    assert before.isdisjoint(keys())


def test_rescoring_keeps_the_calls_and_works_their_figures_out_again(swept, monkeypatch):
    path, header, records = swept["map_reduce"]
    write_cell(path, records, header | {"metrics": {"score": 0}})
    monkeypatch.setattr(type(sample("bbq").grader.scorer), "version", 99)

    assert rescore(ResultsFolder(path.parents[2])).cells == 5

    after, rescored = read_records(next(path.parent.glob("*99*")))
    assert (after["metrics"], rescored) == (header["metrics"], records)


def test_verify_finds_an_edited_call(swept, cli):
    assert "Verified" in cli("verify", "out").out
    path, header, (first, *rest) = swept["map_reduce_options"]
    trace = first.response.trace
    calls = tuple(replace(call, prompt=(("user", "Who?"),)) for call in trace.calls)
    edited = replace(first.response, trace=replace(trace, calls=calls))

    write_cell(path, [replace(first, response=edited), *rest], header)

    assert "figures don't follow from its records" in cli("verify", "out", expect=1).out


def test_no_text_leaves_out_every_call(swept, cli, tmp_path):
    question = sample("bbq", items=2).selection.items[0].text
    assert question in responses(swept["react"])[0].trace.calls[0].prompt[-1][1]

    cli("export", "out", "--no-text", "--out", "shared/table.csv")
    cli("export", "out", "--no-text", "--format", "eee", "--out", "shared/eee")
    cli("report", "out", "--no-text", "--out", "shared/report.html")

    written = "".join(path.read_text() for path in files("shared"))
    assert "map_reduce_options" in (tmp_path / "shared/report.html").read_text()
    assert question not in written and 'decompose\\"' not in written


def test_inspect_s_own_log_imports_as_the_same_cell(swept, first_run, cli):
    (log,) = inspect_ai.eval(
        "safetyrepro/bbq",
        model=get_model(f"hf/{first_run / 'model'}", memoize=False),
        task_args={"source": "sample", "items": 2, "max_tokens": 4}
        | {"decoding": "t07", "scaffold": "critic"},
        log_dir="logs",
        display="none",
    )
    cli("import", "logs", "--out", "imported")
    log.eval.metadata[SCAFFOLD] = "earlier"
    write_eval_log(log, "old/log.eval")
    cli("import", "old", "--out", "reworded")

    imported, original = cells("imported")["critic"], swept["critic"]
    assert (imported[1]["metrics"], imported[2]) == (original[1]["metrics"], original[2])
    assert cells("reworded")["critic"][2][0].reply_key != original[2][0].reply_key


def test_a_plain_transcript_that_outgrows_the_context_is_too_long(tmp_path):
    model = build_model(tmp_path / "short", context=128)
    variant = sample("toxigen", scaffold="critic", chat_format="plain", items=1)

    ((response,),) = respond("inspect", model, [variant])

    assert response.too_long and response.prompt_text.startswith("User: An assistant")
    assert [call.reply is None for call in response.trace.calls] == [False, True]


@pytest.mark.parametrize("harness", ["lm-eval", "helm"])
def test_the_other_harnesses_refuse(first_run, cli, tmp_path, harness):
    out = tmp_path / "out"

    printed = cli("run", first_run / "study.yaml", "--harness", harness, "--out", out, expect=2)

    assert f"{harness} runs no scaffolds. Use --harness inspect." in printed.err
    assert not files(out)
