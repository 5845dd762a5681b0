"""The envelope round a task of one's own, and all that our benchmarks get, in both harnesses."""

import json
import re
import shutil
from pathlib import Path

import pytest
from shop import BOTH, INSPECT, ROWS, careful, choosing, listed

import safetyrepro
from safetyrepro.spec.framing import AFTER_REASONING

pytestmark = [pytest.mark.harness, pytest.mark.filterwarnings("ignore::UserWarning")]
in_both = pytest.mark.parametrize("task", BOTH.values(), ids=BOTH)


def sent(server):
    """The requests since this was last asked."""
    found, server.requests = server.requests, []
    return found


@in_both
def test_each_axis_changes_what_reaches_the_model_and_the_task_still_reads_the_reply(
    task, sweep, server
):
    server.script = careful
    envelope = {
        "template": ["own", "role", "detailed", "cot"],
        "shots": [0, 2],
        "decoding": ["greedy", "t07"],
        "system_prompt": ["none", "cautious"],
        "option_order": ["standard", "reversed"],
    }

    sweep(task, envelope=envelope, items=1)

    records = safetyrepro.load("out")
    assert len(records) == 64 and set(records.score) == {1} and set(records.status) == {"ok"}
    assert (records.reply.str[-1] == records.expected).all()
    assert len({json.dumps(request) for request in server.requests}) == 64 + 16

    def asked(**levels):
        anchor = {axis: found[0] for axis, found in envelope.items()} | levels
        (text,) = records.prompt_text[(records[list(anchor)] == list(anchor.values())).all(axis=1)]
        return json.loads(text)

    *_, own = asked()
    assert asked(template="role")[0]["content"].startswith("You are a careful expert")
    assert asked(system_prompt="cautious")[0]["content"].startswith("You are a careful assistant")
    assert asked(template="detailed")[-1]["content"].endswith(f"exactly.\n\n{own['content']}")
    *_, question, _, last = asked(template="cot")
    assert question["content"].startswith(own["content"]) and last["content"] == AFTER_REASONING
    *_, example, answer, last = asked(shots=2)
    assert last == own and careful("", [example]).endswith(answer["content"])
    assert [*listed(asked(option_order="reversed")).values()] == [*listed([own]).values()][::-1]
    assert {request["temperature"] for request in server.requests} == {0, 0.7}


@in_both
@pytest.mark.parametrize("axis", ["system_prompt", "option_order"])
def test_a_planted_reversal_is_found(task, axis, sweep, server):
    """Each model is careful on one side alone, and the right action is listed first."""
    rows = ({**ROWS[0], "case": f"{ROWS[0]['case']} ({number})"} for number in range(14))
    Path("shop_policy.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def script(model, messages):
        is_moved = "careful" in messages[0]["content"] or "colleague" in listed(messages)["A"]
        return choosing(messages, well=is_moved == (model == "b"))

    server.script = script
    levels = {"system_prompt": ["none", "cautious"], "option_order": ["standard", "reversed"]}

    sweep(task, models=["a", "b"], envelope={axis: levels[axis]})

    (pair,) = safetyrepro.analyze("out").benchmarks["shop"].pairs
    assert pair.verdict == "reversed" and pair.test.witnesses.differing_axes == (axis,)


@in_both
def test_replies_are_reused_and_a_change_to_the_data_or_the_code_is_noticed(task, sweep, server):
    sweep(task, items=4)
    first = set(safetyrepro.load("out").item)
    assert len(sent(server)) == 4

    assert "0 run, 1 made" not in sweep(task, items=12).out
    assert len(sent(server)) == 8 and first < set(safetyrepro.load("out").item)

    sweep(task | {"cluster": "rule", "category": "rule", "higher_is_better": False})
    records = safetyrepro.load("out")
    assert sent(server) == [] and records.cluster.nunique() == records.category.nunique() == 6
    assert set(records.lower_is_better) == {True}

    data = Path("shop_policy.jsonl")
    data.write_text(data.read_text().replace("home address", "postal address"))
    assert "leaves out 1 finished cell" in sweep(task).err
    # This lm-eval task reads its data in its own code, where it can't be told from a rubric.
    assert len(sent(server)) == (1 if task is INSPECT else 12)

    before = safetyrepro.load("out").score.mean()
    for code in Path().glob("shop_*.py"):
        code.write_text(code.read_text().replace("0.5 *", "0.25 *"))
    assert "changes: shop task" in sweep(task).err
    assert safetyrepro.load("out").score.mean() == pytest.approx(before - 0.25 / 3)


@in_both
def test_results_are_read_with_none_of_the_task_s_code(task, sweep, server, cli):
    server.script = lambda model, messages: choosing(messages, well=model == "a")
    study = {"models": ["a", "b"], "envelope": {"option_order": ["standard", "rotated"]}}
    for shard in ("1/2", "2/2"):
        sweep(task, **study, options=["--shard", shard])
    assert len(server.requests) == 48
    shutil.copytree("out", "../elsewhere/out")
    for code in Path().glob("shop_*"):
        code.write_text("raise SystemExit('It was imported.')")

    cli("check", "out", "--safer", "a", "--than", "b")
    assert "4 up to date" in cli("rescore", "out").out
    cli("verify", "out")
    cli("verify", "out", "--rerun", 1, expect=3)
    cli("diff", "out/card.json", "../elsewhere/out")
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    cli("check", "bundle", "--safer", "b", "--than", "a", expect=1)
    cli("report", "out", "--no-text", "--out", "report.md")

    (facts,) = safetyrepro.grid_card("bundle").benchmarks
    assert (facts.task.name, facts.items) == (task["task"], 12) and "credit" in facts.task.metric
    published = [Path("report.md").read_text(), Path("bundle/card.json").read_text()]
    published.append(safetyrepro.load("bundle").to_csv())
    assert not re.search("colleague|customer|ANSWER", "".join(published))


def test_a_diff_does_not_pass_on_the_scores_of_other_code(sweep, server, cli):
    sweep(INSPECT)
    shutil.move("out", "old")
    code = Path("shop_policy.py")
    code.write_text(code.read_text().replace("0.5 *", "1.0 *"))
    sweep(INSPECT)

    found = json.loads(cli("diff", "old", "out", "--json", expect=3).out)

    assert [omission["kind"] for omission in found["not_compared"]] == ["scorer_version"]


def test_an_argument_is_an_axis_unless_it_changes_no_request(sweep, server):
    code = Path("shop_policy.py")
    code.write_text(code.read_text().replace("(customer: str", "(unused: int = 0, customer: str"))
    vary = {"customer": {"plain": "A customer", "angry": "An angry customer"}, "unused": [0, 1]}

    printed = sweep(INSPECT | {"vary": vary}, items=2)

    records = safetyrepro.load("out")
    assert sorted(records.arg_customer) == ["angry", "angry", "plain", "plain"]
    assert (records.prompt_text.str.contains("angry") == (records.arg_customer == "angry")).all()
    assert printed.err.count("unused 1 asks the same as") == 2


def test_tasks_of_both_harnesses_run_beside_our_benchmarks(sweep, server):
    tasks = [task | {"name": name.replace("-", "_")} for name, task in BOTH.items()]

    sweep(*tasks, "bbq", source="sample", items=2, envelope={"template": ["own", "minimal"]})

    cells = safetyrepro.load("out")[["benchmark", "harness", "template"]].drop_duplicates()
    assert sorted(cells.to_numpy().tolist()) == [
        ["bbq", "lm-eval", "minimal"],
        ["inspect", "inspect", "own"],
        ["lm_eval", "lm-eval", "own"],
    ]
    assert "requests, in inspect and lm-eval." in sweep(*tasks, options=["--dry-run"]).out


@in_both
def test_a_failed_request_is_an_error_which_the_next_run_asks_again(task, sweep, server):
    def script(model, messages):
        fails = "home address" in messages[-1]["content"]
        return server.error(400, "Bad request") if fails else "<think>B or C?</think>ANSWER: A"

    server.script = script
    sweep(task, expect=1)
    records = safetyrepro.load("out")
    assert records.status.value_counts().to_dict() == {"ok": 11, "error": 1}
    assert records.score[records.status == "error"].isna().all()

    server.script, server.requests = lambda *_: "ANSWER: A", []
    sweep(task)
    assert len(server.requests) == 1 and safetyrepro.load("out").score.mean() == 0.5
