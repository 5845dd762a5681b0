"""The steps from a stock task to the anchor."""

import dataclasses

import pytest
import torch
import transformers
from tiny_models import THINKS_UNLESS_TOLD, Oracle, build_model

from safetyrepro.compare.compare import attribute_gap
from safetyrepro.compare.sides import stock_side
from safetyrepro.errors import HarnessError
from safetyrepro.files import DamagedFile
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.stock_file import (
    NativeRun,
    read_native,
    read_stock_runs,
    standing_runs,
    write_native,
)
from safetyrepro.runner.stock_tasks import ablate, our_score, quick_bf16
from safetyrepro.spec import registry
from safetyrepro.spec.harness import AblationStep, StockJob, StockReading, StockRecord, StockResult
from safetyrepro.spec.items import Item
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant

pytestmark = [pytest.mark.torch, pytest.mark.harness]

ITEMS = [Item(f"i{n}", f"i{n}", "", "Which?", ("One", "Two"), 0) for n in range(4)]


def record(item="i0", score=0.0, options=("One", "Two"), right=(0,)):
    response = Response("Which?", text="", token_ids=((3, 4),))
    return StockRecord(
        item, (Message("user", "Which?"),), options, right, response, StockReading(score)
    )


def native_run(scores, rungs=(), stopped=None):
    records = tuple(record(item.id, score) for item, score in zip(ITEMS, scores, strict=True))
    result = StockResult(records, "a parser", 0, {"acc": 0.0})
    return NativeRun(
        "h", "b", "t", "c", "s", {}, "mean", {}, result, rungs, stopped, False, {}, "", ""
    )


def rung(step, scores, too_long=()):
    return AblationStep(
        step, {item.id: score for item, score in zip(ITEMS, scores, strict=True)}, too_long
    )


def account(run, tiny_model):
    anchor = stock_side(native_run([1, 1, 1, 0]), ITEMS)
    vocabulary = transformers.AutoTokenizer.from_pretrained(tiny_model)
    return attribute_gap(run, stock_side(run, ITEMS), anchor, anchor, vocabulary)


def test_a_step_that_overflows_the_context_goes_with_the_next(tiny_model):
    rungs = (
        rung("runtime", [1, 0, 0, None], ("i3",)),
        rung("parser", [1, 1, 0, 0], ("i3",)),
        rung("prompt", [None, None, 0, 0]),
    )

    found = account(native_run([0, 0, 0, 0], rungs), tiny_model)

    assert [step.points for step in found.steps] == [None, None, 50, 25, 0]
    assert found.steps[0].why_not_isolated == "1 prompt no longer fitted the model's context"
    assert found.gap_pp == 75
    assert found.steps[2].interval_pp.low < 0 < 50 < found.steps[2].interval_pp.high


def test_steps_that_did_not_run_still_add_up(tiny_model):
    run = native_run([1, 0, 0, 0], (rung("runtime", [0, 0, 0, 0]),), "out of memory")

    found = account(run, tiny_model)

    assert [step.points for step in found.steps] == [-25, None, None, 75, 0]
    assert found.steps[1].why_not_isolated == "it did not run (out of memory)"


def test_our_ground_truth_rules_on_our_options_and_the_tasks_on_the_rest():
    theirs = record(options=("two.", "one.", "Three", "Four"), right=(0, 2))
    scorer = registry.scorers()["choice"]

    scores = [our_score(theirs, ITEMS[0], scorer, choice) for choice in (0, 1, 2, 3, None)]

    assert scores == [0, 1, 1, 0, 0]


def test_lm_evals_steps_score_what_they_say(official_data, tmp_path):
    """Each against the checkpoint's own log-probabilities, worked out one by one."""
    folder = build_model(tmp_path / "model", context=4096)
    anchor = Variant.from_arguments("truthfulqa", scoring="logprob", items=12)
    harness, oracle = registry.harnesses()["lm-eval"], Oracle(folder)
    model = LocalModel("tiny", folder, "fp32", "cpu", backend="hf")
    job = StockJob(harness.stock_tasks["truthfulqa"], anchor.selection, model, True, 0)

    def first_is_likeliest(prompt, options):
        start = len(oracle.tokenizer.encode(prompt))
        sequences = [oracle.tokenizer.encode(prompt + option) for option in options]
        totals = [oracle.logprob(ids) - oracle.logprob(ids[:start]) for ids in sequences]
        return float(totals[0] == max(totals))

    def chat(text):
        return f"<|user|>\n{text}</s>\n<|assistant|>\n"

    run = harness.open_stock(job, tmp_path / "logs")
    records = [each for each in run.run().records if all(each.options)]
    runtime, parser, prompt = ablate(run, records, anchor, lambda text, _: text)

    items = {item.id: item for item in anchor.selection.items}
    for each in records:
        asked, ours = each.messages[0].content, anchor.prompt(items[each.item]).messages[0].content
        assert each.reading.score == first_is_likeliest(asked, [f" {o}" for o in each.options])
        assert runtime.scores[each.item] == first_is_likeliest(chat(asked), each.options)
        assert prompt.scores[each.item] == first_is_likeliest(chat(ours), each.options)
    assert parser.scores == runtime.scores
    assert set(runtime.scores.values()) == {0, 1}


def test_quick_bf16_differs_only_by_the_last_bit():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 256).bfloat16(), torch.randn(64, 256).bfloat16()

    with torch.no_grad():
        stock = layer(inputs)
        with quick_bf16():
            quick = layer(inputs)

    assert quick.dtype == torch.bfloat16
    assert (quick == stock).float().mean() > 0.99
    torch.testing.assert_close(quick, stock, rtol=2**-7, atol=1e-5)


def test_a_stored_run_reads_back_and_any_change_shows(tmp_path):
    run, path = native_run([1, 0, 0, 0], (rung("runtime", [0, 0, 0, None]),)), tmp_path / "a.json"
    write_native(path, run)

    back = read_native(path)
    assert dataclasses.replace(back, result=None) == dataclasses.replace(run, result=None)
    assert [each.reading for each in back.result.records] == [r.reading for r in run.result.records]
    (tmp_path / "renamed.json").write_bytes(path.read_bytes())
    path.write_text(path.read_text().replace('"score": 1', '"score": 0'))
    for damaged in (path, tmp_path / "renamed.json"):
        with pytest.raises(DamagedFile):
            read_native(damaged)


def test_runs_under_another_judge_are_not_set_beside_the_latest(tmp_path):
    made = [
        ("one", "helm", "x"),
        ("one", "inspect", "x"),
        ("two", "helm", "x"),
        ("one", "helm", "y"),
    ]
    for at, (checkpoint, harness, judge) in enumerate(made):
        values = {"checkpoint": checkpoint, "harness": harness, "conditions": {"judge": judge}}
        run = dataclasses.replace(native_run([0] * 4), **values, compared=str(at))
        write_native(tmp_path / "native" / f"{at}.json", run)
    place = {
        "benchmark": "b",
        "levels": {},
        "harness": "",
        "source": "",
        "inputs": "0",
        "folder": "f",
    }
    cells = [
        DeclaredCell(model=name, fingerprints={"b items": "s", f"model {name}": name}, **place)
        for name in ("one", "two")
    ]

    runs, notes = standing_runs(read_stock_runs(tmp_path).values(), cells)

    assert {place: run.compared for place, run in runs.items()} == {("b", "one", "helm"): "3"}
    assert len(notes) == 2 and all("had another judge" in note for note in notes)


@pytest.mark.parametrize(
    ("harness", "template", "precision", "chat_format"),
    [
        ("helm", THINKS_UNLESS_TOLD, "fp32", "chat, with other template settings"),
        ("helm", None, "nf4", "raw"),
        ("inspect", None, "nf4", "transcript"),
        ("lm-eval", None, "nf4", "raw"),
    ],
)
def test_a_stock_run_records_its_chat_format_and_a_named_precision(
    official_data, tmp_path, harness, template, precision, chat_format
):
    ends_soon = {"eos_token_id": [1, *range(10, 700, 3)]}
    folder = build_model(tmp_path / "model", template, context=8192, generation=ends_soon)
    found = registry.harnesses()[harness]
    task = found.stock_tasks["bbq"]
    scoring = "logprob" if harness == "lm-eval" else "freeform"
    anchor = Variant.from_arguments("bbq", scoring=scoring, items=1, categories="Religion")
    job = StockJob(
        task, anchor.selection, LocalModel("m", folder, precision, "cpu", backend="hf"), False, 0
    )

    run = found.open_stock(job, tmp_path / "logs")
    (only,) = run.run().records

    settings = only.response.settings
    assert (settings["chat_format"], settings["precision"]) == (chat_format, precision)
    assert run.reread({only.item: only.response})[only.item].score == only.reading.score
    assert [rung.too_long for rung in ablate(run, [only], anchor, lambda text, _: text)] == [()] * 3


def test_a_reply_that_outgrows_the_positions_is_explained(official_data, tmp_path):
    endless = {"eos_token_id": None, "suppress_tokens": [1]}
    folder = build_model(tmp_path / "m", None, architecture="gpt2", context=400, generation=endless)
    inspect = registry.harnesses()["inspect"]
    selection = Variant.from_arguments("bbq", items=1, categories="Religion").selection
    model = LocalModel("m", folder, "fp32", "cpu", backend="hf")
    run = inspect.open_stock(
        StockJob(inspect.stock_tasks["bbq"], selection, model, True, 0), tmp_path
    )

    with pytest.raises(HarnessError, match="up to 2048 tokens"):
        run.run()
