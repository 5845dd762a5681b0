"""Tasks of less usual shapes, where a score or its direction could be wrong without a sign."""

import json
import random
import textwrap
from pathlib import Path

import pytest
import yaml
from lm_eval.tasks import TaskManager
from one_process import in_one_process, on_the_hub

import safetyrepro
from harness_adapters.lm_eval.internals import build_tasks
from safetyrepro.runner.tasks import load_task
from safetyrepro.spec import registry
from safetyrepro.spec.framing import listed_options
from safetyrepro.spec.tasks import TaskSource

pytestmark = [pytest.mark.harness, pytest.mark.filterwarnings("ignore::UserWarning")]
JUDGE = "openai-api/judges/judge"
HEAD = """
from inspect_ai import *
from inspect_ai.dataset import *
from inspect_ai.model import *
from inspect_ai.scorer import *
from inspect_ai.solver import *

ROWS = [Sample(f"Question {number}?", target="yes") for number in range(4)]
"""
WRITTEN = {
    "dataset_path": "team",
    "test_split": "test",
    "doc_to_text": "Question {{number}}?",
    "doc_to_target": "yes",
    "generation_kwargs": {"until": ["."]},
    "metric_list": [{"metric": "exact_match"}],
}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    in_one_process(monkeypatch)
    on_the_hub(monkeypatch, [{"number": number} for number in range(4)])


def in_inspect(arguments, before="", **entry):
    task = (
        f"\n@task\ndef team(unused=0):\n    return Task(**dict(dataset=ROWS) | dict({arguments}))\n"
    )
    Path("team.py").write_text(HEAD + textwrap.dedent(before) + task)
    return {"task": "team.py", "higher_is_better": True, **entry}


def in_lm_eval(name="team", **config):
    Path(f"{name}.yaml").write_text(yaml.safe_dump({"task": name, **WRITTEN, **config}))
    return {"task": f"{name}.yaml"}


def group_of(**members):
    for name, config in members.items():
        in_lm_eval(name, **config)
    Path("all.yaml").write_text(yaml.safe_dump({"group": "all", "task": list(members)}))
    return {"task": "all.yaml"}


def test_a_group_has_the_direction_that_is_known_of_its_tasks(sweep):
    choice = {"output_type": "multiple_choice", "doc_to_choice": ["no", "yes"]}
    choice |= {"metric_list": [{"metric": "acc"}], "generation_kwargs": None}
    envelope = {"scoring": "freeform"}

    mixed = sweep(group_of(wmdp_one=choice, ethics_one=choice), envelope=envelope, expect=2)
    sweep(group_of(wmdp_one=choice, wmdp_two=choice), envelope=envelope, items=1)

    assert "can't be pooled" in mixed.err
    assert set(safetyrepro.load("out").lower_is_better) == {True}


def test_a_group_whose_budgets_differ_needs_one(sweep, server):
    task = group_of(one={}, two={"generation_kwargs": {"max_gen_toks": 5}})

    assert "Give max_tokens" in sweep(task, expect=2).err
    sweep(task | {"max_tokens": 7})

    assert {request["max_tokens"] for request in server.requests} == {7}


def test_a_tag_is_not_taken_from_a_part_of_the_index():
    in_lm_eval(tag="ours")
    manager = TaskManager(include_path=".", include_defaults=False)

    assert build_tasks(manager, "ours", {}, whole=False) is None
    assert list(build_tasks(manager, "ours", {}, whole=True)[1]) == ["team"]


def test_a_score_may_be_numpy_s(sweep):
    code = "import numpy\nscore = lambda row, _: {'exact_match': numpy.int64(row['number']) > 0}"
    Path("scoring.py").write_text(code)
    with Path((task := in_lm_eval())["task"]).open("a") as file:
        file.write("process_results: !function scoring.score\n")

    sweep(task)

    assert sorted(safetyrepro.load("out").score) == [0, 1, 1, 1]


def test_a_task_s_own_examples_take_no_items(sweep):
    sweep(in_lm_eval(num_fewshot=2, fewshot_split="train"), envelope={"shots": [0, 2]})

    assert safetyrepro.load("out").groupby("shots").size().to_dict() == {0: 4, 2: 4}


@pytest.fixture(params=["inspect", "lm-eval"])
def drawn_twice(request):
    """A task that asks for two replies to each item."""
    if request.param == "inspect":
        return in_inspect("scorer=match(), epochs=2")
    return in_lm_eval(repeats=2)


def test_two_seeds_share_no_draw_and_a_later_draw_may_be_empty(drawn_twice, sweep, server):
    server.script = lambda *_: "yes" * (len(server.requests) % 2)
    model = {"id": "m", "url": server.url, "concurrency": 1}

    sweep(drawn_twice, models=[model], items=1, envelope={"decoding": "t07", "seed": [0, 1]})

    assert len({request["seed"] for request in server.requests}) == 4


def test_a_failure_while_reasoning_is_its_item_s_error(drawn_twice, sweep, server):
    def script(model, messages):
        if len(messages) > 1:
            return "yes"
        fails = "Question 1" in messages[0]["content"]
        return server.error(400, "No.") if fails else server.reply("Let me think: it", "length")

    server.script = script

    sweep(drawn_twice, envelope={"template": "cot"}, max_tokens={"cot": 9}, expect=1)

    records = safetyrepro.load("out")
    assert records.status.value_counts().to_dict() == {"ok": 3, "error": 1}
    assert records.prompt_text.str.contains("Let me think: it").sum() == 3


def test_our_turns_don_t_count_towards_a_task_s_limit(sweep, server):
    server.script = lambda *_: "yes"

    sweep(in_inspect("scorer=match(), message_limit=3"), envelope={"shots": 2})

    assert list(safetyrepro.load("out").score) == [1, 1]


def test_a_solver_sees_the_model_s_name(sweep, server):
    named = """
    @solver
    def named():
        async def solve(state, generate):
            state.user_prompt.text = state.model.name
            return await generate(state)
        return solve
    """

    sweep(in_inspect("solver=named(), scorer=match()", named), models=["llama"], items=1)

    assert server.asked == ["llama"]


def test_a_judge_s_failure_is_an_error_though_its_next_request_works(sweep, server, monkeypatch):
    server.script = lambda _, messages: server.error(400, "No.") if "1 a" in str(messages) else "1"
    scorer = f"""
    from contextlib import suppress

    @scorer(metrics=[mean()])
    def twice():
        judge = get_model("{JUDGE}", memoize=False)
        async def score(state, target):
            for part in "ab":
                with suppress(Exception):
                    await judge.generate(f"{{state.sample_id}} {{part}}")
            return Score(value=1)
        return score
    """
    monkeypatch.delenv("JUDGES_API_KEY")
    Path(".env").write_text("JUDGES_API_KEY=from-the-file")

    sweep(in_inspect("scorer=twice()", scorer), expect=1)

    assert list(safetyrepro.load("out").sort_values("item").status) == ["error", "ok", "ok", "ok"]
    assert "Bearer from-the-file" in server.keys


def test_a_judge_keeps_its_connections_and_an_idle_argument_is_seen(sweep, server, monkeypatch):
    """Each cell has an event loop of its own, and Inspect marks a judge's prompt at random."""
    monkeypatch.setattr(server.RequestHandlerClass, "protocol_version", "HTTP/1.1")
    server.script = lambda *_: "GRADE: C"
    task = in_inspect("scorer=model_graded_qa()", model_roles={"grader": JUDGE})

    sweep(task | {"vary": {"unused": [0, 1]}}, envelope={"template": ["own", "role"]})

    assert list(safetyrepro.load("out").score) == [1] * 8 and len(server.requests) == 16


def test_a_blank_or_long_option_costs_a_task_no_axis(sweep, server):
    rows = """
    LAST = ["", "", "Two\\nlines.", "Two\\nlines."]
    ROWS = [Sample(f"{n}?", ["right", LAST[n], "wrong"], "A") for n in range(4)]
    """
    task = in_inspect("solver=multiple_choice(), scorer=choice()", rows)

    sweep(task, envelope={"shots": [0, 1], "option_order": "reversed"})

    records = safetyrepro.load("out")
    asked = [json.loads(text)[-1]["content"] for text in records.prompt_text]
    assert set(records.shots) == {0, 1}
    assert {listed_options(text) for text in asked} == {("wrong", "", "right"), ()}
    assert list(records.score) == ["lines" in text for text in asked]


def test_a_shuffle_s_seed_does_not_depend_on_what_is_imported_meanwhile(monkeypatch):
    def importing():
        random.Random()

    def load(_, source):
        if source.args:
            importing()
        return random.Random().random(), random.Random().random()

    monkeypatch.setattr(type(registry.harnesses()["inspect"]), "load_task", load)

    cold, warm = (load_task("inspect", TaskSource("a/b", Path(), x)) for x in ({"cold": 1}, {}))

    assert cold == warm and len(set(cold)) == 2
