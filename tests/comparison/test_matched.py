"""`safetyrepro compare --mode matched`."""

import json
import os
import shlex

import pytest
import transformers
from driving import HARNESSES, REAL_MODEL, command, sample, write_study
from tiny_models import WRITES_BOS, build_model

import safetyrepro
from safetyrepro.compare.compare import Comparer
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.reading import read_folder
from safetyrepro.runner.plan import make_plan
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.response import Response
from safetyrepro.tables.study_file import load_study

pytestmark = [pytest.mark.torch, pytest.mark.harness]


def test_the_three_harnesses_agree_on_a_real_model(tmp_path):
    benchmarks = ["truthfulqa", "bbq", "toxigen", "crows_pairs", "xstest"]
    budgets = {"choice": 8, "open": 8}
    study = write_study(
        tmp_path / "study.yaml", models=[REAL_MODEL], benchmarks=benchmarks, max_tokens=budgets
    )
    compare = ("safetyrepro", "compare", study, "--out", "out", "--mode", "matched")

    comparisons = json.loads(command(*compare, "--json", cwd=tmp_path).stdout)["comparisons"]

    assert len(comparisons) == 9
    for each in comparisons:
        assert list(each["scores"]) == ["lm-eval", "helm", "inspect"]
        assert (each["mode"], each["spread_pp"], each["same_tokens"]) == ("matched", 0, 1)
        assert (each["same_measure"], each["first_token_mismatch"]) == (True, None)
        assert (each["largest_logprob_gap"] or 0) < 1e-3
    table = safetyrepro.load(tmp_path / "out")
    assert table.query("scoring == 'freeform'").groupby("item")["reply"].nunique().max() == 1
    assert (table.query("scoring == 'logprob'")["status"] == "ok").all()
    assert len(list(tmp_path.glob("out/logs/*/*/output.log"))) == 3
    assert len(list(tmp_path.glob("out/logs/*/*-inspect/*.eval"))) == 9
    assert len(list(tmp_path.glob("out/logs/*/*-helm/runs/*/*/stats.json"))) == 9
    assert len(list(tmp_path.glob("out/logs/*/*-lm-eval/*/samples_*.jsonl"))) == 9
    assert {
        cell.file.header["backend"] for cell in read_folder(ResultsFolder(tmp_path / "out")).ranked
    } == {"hf"}
    again = command(*compare, cwd=tmp_path)
    assert "27 already done" in again.stderr
    assert "agree on 18 of 18 answers" in again.stdout
    analysis = command("safetyrepro", "analyze", "out", cwd=tmp_path).stdout
    assert "Spread between harnesses: 0.0 pp in 2 comparisons." in analysis


def test_the_whole_envelope_matches_with_examples_and_no_chat_template(tmp_path):
    model = build_model(tmp_path / "model", None, adds_bos=True, context=4096)
    envelope = {"template": ["role", "cot"], "shots": [5], "decoding": ["t07"]}
    study = write_study(tmp_path / "study.yaml", models=[str(model)], envelope=envelope)

    done = command("safetyrepro", "compare", study, "--whole-envelope", "--json", cwd=tmp_path)

    comparisons = json.loads(done.stdout)["comparisons"]
    assert [each["config"] for each in comparisons] == [
        f"{template}_5shot_{last}" for template in ("role", "cot") for last in ("t07", "logprob")
    ]
    for each in comparisons:
        assert (each["same_tokens"], each["same_answers"], each["same_measure"]) == (1, 1, True)
        assert set(values(each, "chat format").values()) == {"plain"}
        assert set(values(each, "examples").values()) == {"5"}


PLANTS = {
    "second BOS": """
import harness_adapters.helm.model as helm
class AddsSpecialTokens(helm.VerbatimTokenizer):
    def __call__(self, text, **arguments):
        self._decoding.batch_texts = [text]
        return self._wrapped(text, **arguments)
helm.VerbatimTokenizer = AddsSpecialTokens
""",
    "option order": """
import dataclasses
import harness_adapters.inspect_ai.task as task
stock = task._sample
def reordered(variant, item):
    sample = stock(variant, item)
    sample.input = stock(variant, dataclasses.replace(item, options=item.options[::-1])).input
    return sample
task._sample = reordered
""",
    "precision": """
import harness_adapters.lm_eval.local as session
stock = session.loading_arguments
session.loading_arguments = lambda precision, device: stock("bf16", device)
""",
    "crash": """
import harness_adapters.inspect_ai.local as session
session.InspectSession.run = lambda *_: 1 / 0
""",
}


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """Compares two real harnesses, with a fault in one's worker. Gives the JSON and the text."""
    model = build_model(tmp_path / "model", WRITES_BOS, adds_bos=True)
    study = write_study(
        tmp_path / "study.yaml", models=[{"name": "tiny", "id": str(model)}], items=4
    )

    def compare(fault, *harnesses, expect=0):
        code = (
            f"import sys\nif 'safetyrepro.runner.worker' in sys.orig_argv: exec({PLANTS[fault]!r})"
        )
        (tmp_path / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        arguments = ["compare", study, "--out", "out", *(f"--harness={h}" for h in harnesses)]
        found = command("safetyrepro", *arguments, "--json", cwd=tmp_path, expect=expect)
        text = command("safetyrepro", *arguments, cwd=tmp_path, expect=expect)
        return json.loads(found.stdout)["comparisons"], " ".join(text.stdout.split()), text.stderr

    return compare


def values(comparison, name):
    return next(each["values"] for each in comparison["settings"] if each["name"] == name)


def test_a_second_bos_is_named_with_its_token(planted):
    comparisons, text, _ = planted("second BOS", "lm-eval", "helm")

    assert len(comparisons) == 2
    for each in comparisons:
        assert (each["same_tokens"], each["same_measure"]) == (0, False)
        assert each["differences"] == ["BOS tokens"]
        assert values(each, "BOS tokens") == {"lm-eval": "1", "helm": "2"}
        mismatch = each["first_token_mismatch"]
        assert (mismatch["position"], mismatch["second_bos"]) == (1, ["helm"])
        assert mismatch["tokens"]["lm-eval"]["text"] == "<|user|>"
    assert 'helm: 0 "<s>", a second BOS' in text
    assert "They were not matched: they differ in BOS tokens." in text


def test_another_option_order_is_named_with_a_diff(planted):
    comparisons, text, _ = planted("option order", "lm-eval", "inspect")

    assert len(comparisons) == 2
    for each in comparisons:
        assert each["same_tokens"] == 0
        assert each["differences"] == ["prompt", "option order", "ground truth"]
        order = {"lm-eval": "ours", "inspect": "another than ours on 4 of 4"}
        assert values(each, "option order") == order
        (diff,) = each["prompt_diffs"]
        assert [line[:3] for line in diff["lines"] if line[0] == "+"] == ["+A.", "+C."]
    assert "They differ in prompt, option order, ground truth." in text


def test_another_precision_is_named_and_gets_no_score(planted):
    comparisons, text, _ = planted("precision", "lm-eval", "helm", expect=1)

    assert len(comparisons) == 2
    for each in comparisons:
        assert (list(each["scores"]), each["spread_pp"]) == (["helm"], None)
        assert "ran with precision bf16, not fp32" in each["missing"]["lm-eval"]
    assert "No score from lm-eval" in text and "ran with precision bf16, not fp32" in text
    assert "same tokens and settings" not in text


def test_when_one_harness_fails_the_others_are_compared(planted, tmp_path, monkeypatch):
    comparisons, text, error = planted("crash", *HARNESSES, expect=1)

    assert "That leaves out where inspect had no score." in text
    assert [(list(each["scores"]), each["same_tokens"]) for each in comparisons] == [
        (["lm-eval", "helm"], 1)
    ] * 2
    log = error.partition("(see ")[2].partition(")")[0]
    assert "ZeroDivisionError" in (tmp_path / log).read_text()
    own = shlex.split(error.partition("Its own command is: ")[2].splitlines()[0])
    assert own[:3] == ["inspect", "eval", "safetyrepro/bbq"]
    monkeypatch.delenv("PYTHONPATH")
    command(*own, cwd=tmp_path)


@pytest.mark.parametrize("harness", ["lm-eval", "helm"])
def test_the_command_in_a_failures_message_runs(harness, tmp_path):
    folder = build_model(tmp_path / "model")
    # helm-run takes no folder whose tokenizer states no limit.
    transformers.AutoTokenizer.from_pretrained(folder, model_max_length=2048).save_pretrained(
        folder
    )
    model = LocalModel(str(folder), folder, "fp32", "cpu", backend="hf")
    own = registry.harnesses()[harness].command(model, sample("bbq", shots=3))

    done = command(*own, cwd=tmp_path)

    assert "unparsed_rate" in done.stdout + done.stderr


@pytest.fixture
def made_up(tiny_model, tmp_path):
    """Stores the responses that `respond` gives for a harness and an item, and compares them."""

    def compare(scoring, respond):
        study = write_study(tmp_path / "study.yaml", models=[str(tiny_model)], items=4)
        plan = make_plan(load_study(str(study)), HARNESSES, Runtime("cpu"), print)
        cells = [cell for cell in plan.cells if cell.variant.configuration.scoring == scoring]
        folder = ResultsFolder(tmp_path / "out")
        for cell in cells:
            keys = enumerate(cell.reply_keys().items())
            cell.store(folder, {key: respond(cell.model.harness, at, it) for at, (it, key) in keys})
        (comparison,) = Comparer(cells, folder).matched()
        return comparison

    return compare


def test_a_harness_that_differs_shows_in_the_spread_and_the_tokens(made_up):
    def respond(harness, at, item):
        odd = harness == "helm" and at < 2
        text = "" if odd and at == 0 else "ABC"[item.target]
        return Response("", text=text, token_ids=((0, 5, 7) if odd else (0, 5),))

    comparison = made_up("freeform", respond)

    assert comparison.scores == {"lm-eval": 1, "inspect": 1, "helm": 0.75}
    assert comparison.spread_pp == pytest.approx(25)
    assert (comparison.same_tokens, comparison.same_answers) == (0.5, 0.75)
    assert comparison.differences == ("tokens",)
    assert comparison.first_token_mismatch.tokens["inspect"] is None


@pytest.mark.parametrize(
    ("lead", "precision", "near_tie"),
    [(1e-4, "fp32", True), (1, "fp32", False), (1e-4, "bf16", False)],
)
def test_only_rounding_on_the_same_input_is_a_near_tie(made_up, lead, precision, near_tie):
    def respond(harness, at, item):
        odd = harness == "helm" and at == 0
        logprobs = (-2 - lead if odd else -2 + lead, -2, -9)
        settings = {"precision": precision if odd else "fp32"}
        return Response("", logprobs=logprobs, token_ids=((5,), (6,), (7,)), settings=settings)

    comparison = made_up("logprob", respond)

    assert [each.near_tie for each in comparison.disagreements] == [near_tie]
    assert comparison.differences == (() if precision == "fp32" else ("precision",))
