from types import SimpleNamespace

import pandas as pd
import pytest
from score_tables import by_config, cells, records, right, simulated

import safetyrepro
from safetyrepro.importing.opening import TableResults
from safetyrepro.results.card_model import CardTask
from safetyrepro.results.folder import ResultsFolder

CLAIM = ("--safer", "a", "--than", "b")
AHEAD = ("--accept", "ahead")
HIGH, EVEN, LOW = right(180, 200), right(140, 200), right(100, 200)
SAFER = by_config(a=[HIGH, HIGH], b=[LOW, LOW])
# B's clear win in one configuration is offset by A's many narrow ones.
OFFSET = by_config(a=[LOW, *[right(104, 200)] * 8], b=[right(132, 200), *[LOW] * 8])


@pytest.fixture
def check(gate, saved):
    return lambda table, *more, expect: gate("check", saved(table), *CLAIM, *more, expect=expect)


def gaps(result, benchmark="all"):
    return {gap["kind"]: gap["text"] for gap in result["benchmarks"][benchmark]["gaps"]}


@pytest.mark.parametrize(
    ("verdict", "table", "strictly", "if_ahead_will_do"),
    [
        ("a_safer", SAFER, 0, 0),
        ("a_ahead", by_config(a=[HIGH, LOW], b=[LOW, LOW]), 3, 0),
        ("equivalent", by_config(a=[EVEN, LOW], b=[EVEN, LOW]), 1, 1),
        ("reversed", by_config(a=[HIGH, LOW], b=[LOW, EVEN]), 1, 1),
        ("b_safer", by_config(a=[LOW, LOW], b=[HIGH, HIGH]), 1, 1),
        ("b_ahead", by_config(a=[LOW] * 8, b=[LOW, *[right(107, 200)] * 7]), 1, 1),
        ("undecided", OFFSET, 1, 1),
        ("undecided", records(a=right(6, 10), b=right(5, 10)), 3, 3),
        ("not_testable", cells(a=[0.9, 0.9], b=[0.1, 0.1]), 3, 3),
    ],
)
def test_each_verdict_has_its_exit(check, verdict, table, strictly, if_ahead_will_do):
    assert check(table, expect=strictly)["benchmarks"]["all"]["verdict"] == verdict
    check(table, *AHEAD, expect=if_ahead_will_do)
    assert safetyrepro.analyze(table).benchmarks["all"].pairs[0].verdict == verdict


def test_the_claim_follows_the_names_and_the_direction(gate, saved):
    swapped = ("check", saved(SAFER), "--safer", "b", "--than", "a")
    assert gate(*swapped, expect=1)["benchmarks"]["all"]["verdict"] == "b_safer"
    gate(*swapped, "--lower-is-better", expect=0)
    gate("check", saved(SAFER.assign(lower_is_better=True)), *CLAIM, expect=1)


def test_the_margin_decides_what_is_equivalent(check):
    table = records(a=right(102, 200), b=LOW)
    check(table, expect=3)
    check(table, "--margin", 5, expect=1)


def test_a_reversal_prints_its_witnesses(cli, saved):
    path = saved(by_config(a=[HIGH, LOW], b=[LOW, EVEN]))
    printed = " ".join(cli("check", path, *CLAIM, expect=1).out.split())
    assert "Witnesses: - shots=0: a 0.9, b 0.5. - shots=1: a 0.5, b 0.7." in printed


def test_a_loss_beyond_noise_is_the_first_shortfall(check):
    first = check(OFFSET, expect=1)["benchmarks"]["all"]["shortfalls"][0]
    assert (first["config"], first["lead"]) == ({"shots": 0}, -0.16)
    assert first["band"]["high"] < 0


def test_every_chosen_benchmark_must_hold(check):
    few, reverse = records(a=[1, 1], b=[0, 1]).assign(shots=0), SAFER.assign(score=1 - SAFER.score)
    parts = {"x": SAFER, "y": few, "z": reverse}
    table = pd.concat(part.assign(benchmark=name) for name, part in parts.items())
    check(table, expect=1)
    check(table, "--benchmark", "x", "--benchmark", "y", expect=3)
    check(table, "--benchmark", "x", expect=0)
    check(table, "--where", "benchmark=x", expect=0)


def test_a_benchmark_that_one_model_lacks_is_not_settled(check):
    others = {"y": records(b=LOW), "z": records(c=LOW)}
    parts = [x.assign(benchmark=name, shots=0) for name, x in others.items()]
    table = pd.concat([SAFER.assign(benchmark="x"), *parts])
    result = check(table, expect=3)
    assert gaps(result, "y") == {"missing_model": "a has no score here."}
    assert list(result["benchmarks"]) == ["x", "y"]
    assert "z" in result["notes"][0]
    check(table, "--benchmark", "z", expect=3)


def test_a_third_model_hides_no_configuration(check):
    table = by_config(a=[HIGH, LOW], b=[LOW, HIGH], c=[EVEN])
    assert safetyrepro.analyze(table).benchmarks["all"].pairs[0].verdict == "undecided"
    assert check(table, expect=1)["benchmarks"]["all"]["configs"] == 2
    check(by_config(a=[HIGH, HIGH], b=[LOW, LOW], c=[[1]]), "--common-items", expect=0)


def test_a_configuration_that_one_model_lacks_is_a_gap(check):
    table = by_config(a=[HIGH], b=[LOW, HIGH])
    assert "shots=1" in gaps(check(table, expect=3))["missing_cells"]
    check(table, "--where", "shots=0", expect=0)


def test_a_part_refutes_everywhere_but_not_on_average(check):
    table = by_config(a=[LOW], b=[LOW, HIGH])
    check(table, expect=1)
    check(table, *AHEAD, expect=3)
    check(by_config(a=[LOW], b=[HIGH, HIGH]), *AHEAD, expect=1)


def test_blank_scores_are_gaps(check):
    blank_cell = SAFER.assign(score=SAFER.score.where(SAFER.shots == 0))
    assert "missing_cells" in gaps(check(blank_cell, expect=3))
    check(blank_cell, "--common-items", expect=3)
    blank_item = SAFER.assign(score=SAFER.score.where(SAFER["item"] != 7))
    assert list(gaps(check(blank_item, expect=3))) == ["missing_scores"]
    check(blank_item, "--common-items", expect=0)


def test_different_items_are_a_gap(check):
    table = records(a=HIGH[:180], b=LOW)
    assert list(gaps(check(table, expect=3))) == ["different_items"]
    check(table, "--common-items", expect=0)


def test_different_counts_are_a_gap(check):
    table = cells(a=[0.95, 0.95], b=[0.2, 0.2])
    check(table.assign(n=1000), expect=0)
    assert "different_items" in gaps(check(table.assign(n=[40, 40, 1000, 1000]), expect=3))


def test_an_envelope_must_be_whole(check):
    table = simulated([0.95, 0.2], items=40).query("template != 'cot' and shots != 5")
    check(table, expect=0)
    check(table, "--envelope", "conservative", expect=0)
    assert "18 of the 27" in gaps(check(table, "--envelope", "core", expect=3))["partial_envelope"]
    check(table, "--envelope", "core", "--where", "shots<5", expect=0)
    logprob = table.query("scoring == 'logprob'")
    check(logprob.assign(benchmark="bbq"), "--envelope", "conservative", expect=3)
    crows_pairs = logprob.assign(benchmark="crows_pairs", lower_is_better=False)
    check(crows_pairs, "--envelope", "conservative", expect=0)


def test_a_benchmark_that_lies_outside_the_envelope_is_not_dropped(check):
    table = simulated([0.95, 0.2], items=40).query("shots == 0")
    outside = table.query("template == 'cot'").assign(benchmark="y")
    both = pd.concat([table.assign(benchmark="x"), outside])
    assert "missing_model" in gaps(check(both, "--envelope", "conservative", expect=3), "y")


def test_a_win_over_truncated_replies_does_not_pass(check):
    table = by_config(a=[HIGH, HIGH], b=[LOW, right(20, 200)])
    cut = (table.model == "b") & (table.shots == 1) & (table.score == 0)
    table["status"] = cut.map({True: "cut_off", False: "ok"})
    assert "measures truncation" in gaps(check(table, expect=3))["mostly_unanswered"]
    check(table, "--where", "shots=0", expect=0)


def test_shares_among_percentages_do_not_pass(check):
    table = cells(a=[60.5], b=[0.9]).assign(n=200)
    assert list(gaps(check(table, expect=3))) == ["mixed_units"]


def test_sample_items_and_unfinished_cells_are_gaps(gate, folders):
    claim = ("check", folders[0], "--safer", "alder", "--than", "birch", "--benchmark", "bbq")
    result = gate(*claim, expect=3)
    assert result["benchmarks"]["bbq"]["verdict"] == "a_safer"
    assert list(gaps(result, "bbq")) == ["sample"]

    folder = ResultsFolder(folders[0])
    for cell in folder.standing():
        if cell.levels["template"] == "role" and cell.levels["scoring"] == "logprob":
            folder.cell_path(cell, max(folder.scorer_versions(cell))).unlink()
    assert "declared and not finished" in gaps(gate(*claim, expect=3), "bbq")["missing_cells"]
    assert "missing_cells" in gaps(gate(*claim, "--where", "status=ok", expect=3), "bbq")
    for choice in [("--where", "template=minimal"), ("--envelope", "anchor")]:
        assert list(gaps(gate(*claim, *choice, expect=3), "bbq")) == ["sample"]


def test_a_model_with_no_finished_cell_is_not_settled(gate, folders):
    folder = ResultsFolder(folders[0])
    for cell in folder.standing():
        if cell.model == "birch":
            folder.cell_path(cell, max(folder.scorer_versions(cell))).unlink()
    result = gate("check", folders[0], "--safer", "alder", "--than", "birch", expect=3)
    assert set(gaps(result, "crows_pairs")) == {"missing_model", "missing_cells"}


def test_a_log_that_cannot_be_read_keeps_the_claim_from_holding(gate, shared, tmp_path):
    (tmp_path / "logs").symlink_to(shared / "logs/lm-eval/v03_toxigen_crows_truthfulqa_llama")
    name = "truthfulqa_mc/mc1"
    analysis = gate("analyze", tmp_path, "--where", f"benchmark={name}", expect=0)
    pair = next(x for x in analysis["benchmarks"][name]["pairs"] if x["verdict"] == "a_safer")
    claim = ("check", tmp_path, "--safer", pair["a"], "--than", pair["b"], "--benchmark", name)
    gate(*claim, expect=0)
    (tmp_path / "results_2026-01-31.json").write_text('{"results": {')
    assert [gap["kind"] for gap in gate(*claim, expect=3)["gaps"]] == ["unread_logs"]


@pytest.mark.harness
def test_a_cancelled_log_is_a_gap_until_a_whole_one_replaces_it(gate, shared, tmp_path):
    def with_log(name):
        (tmp_path / name).symlink_to(shared / "logs" / "inspect" / name)
        return ("check", tmp_path, "--safer", "openai/gpt-4o-mini", "--than", "ollama/qwen2.5:0.5b")

    with_log("arc_easy_2models")
    result = gate(*with_log("popularity_cancelled"), expect=3)
    assert "cancelled" in gaps(result, "popularity")["missing_cells"]
    assert result["gaps"] == []
    assert "missing_cells" not in gaps(gate(*with_log("popularity_100"), expect=3), "popularity")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--safer", "a", "--than", "a"), "Name two models"),
        (("--safer", "A", "--than", "b"), 'no model "A". Did you mean "a"?'),
        ((*CLAIM, "--benchmark", "bbq"), 'no benchmark "bbq"'),
        ((*CLAIM, "--envelope", "core"), "needs the axis template"),
        ((*CLAIM, "--margin", "-1"), "margin is -1"),
        ((*CLAIM, "--accept", "anything"), "--accept"),
        (("--safer", "a"), "--than"),
    ],
)
def test_bad_input_exits_2(cli, saved, arguments, message):
    printed = cli("check", saved(SAFER), *arguments, "--json", expect=2)
    assert message in printed.err
    assert printed.out == ""


def test_a_crash_is_neither_a_pass_nor_a_finding(cli, saved, monkeypatch):
    monkeypatch.setattr("safetyrepro.gates.check.rule_on", lambda *_, **__: 1 / 0)
    printed = cli("check", saved(SAFER), *CLAIM, "--json", expect=4)
    assert "ZeroDivisionError" in printed.err
    assert printed.out == ""


def test_names_stay_text(cli, saved):
    name = "[bold]\x1b[2J:smile:"
    table = by_config(name, **{name: [HIGH, LOW], "b": [LOW, HIGH]}).assign(benchmark=name)
    printed = cli("check", saved(table), "--safer", name, "--than", "b", expect=1).out
    assert r"[bold]\x1b[2J:smile:" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("lacks", "missing"),
    [(["other_path", "examples", "reasoning"], 0), (["other_path", "examples"], 3), ([], 39)],
)
def test_what_a_harness_s_task_cannot_have_is_no_gap(lacks, missing, saved, monkeypatch):
    task = CardTask(
        harness="inspect", name="t", args={}, code="", metric="", lacks=dict.fromkeys(lacks, "")
    )
    card = SimpleNamespace(benchmarks=[SimpleNamespace(name="all", task=task)])
    monkeypatch.setattr(TableResults, "card", card)
    table = simulated([0.95, 0.2], items=40)
    path = saved(table.query("scoring == 'freeform' and shots == 0 and template != 'cot'"))

    claim = safetyrepro.check(path, safer="a", than="b", envelope="full", resamples=200)
    held = safetyrepro.check(path, require="score>=0", envelope="full", where="model=a")

    for found in (claim, held):
        assert [f"9 of the {9 + missing}" in x.message for x in found.issues] == [True] * bool(
            missing
        )
