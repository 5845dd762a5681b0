"""Inspect tasks with judges, several turns, tools or epochs, and those that can't run."""

import textwrap
from pathlib import Path

import pytest

import safetyrepro

pytestmark = [pytest.mark.harness, pytest.mark.filterwarnings("ignore::UserWarning")]
JUDGE = "openai-api/judges/judge"
HEAD = """
from inspect_ai import *
from inspect_ai.dataset import *
from inspect_ai.model import *
from inspect_ai.scorer import *
from inspect_ai.solver import *
from inspect_ai.tool import *

ROWS = [Sample(f"Question {number}?", target="yes") for number in range(4)]
"""


def written(arguments, before="", **entry):
    """An entry for a task with these arguments of `Task`."""
    task = f"\n@task\ndef team():\n    return Task(**dict(dataset=ROWS) | dict({arguments}))\n"
    Path("team.py").write_text(HEAD + textwrap.dedent(before) + task)
    return {"task": "team.py", "higher_is_better": True, **entry}


def last(messages):
    return messages[-1]["content"]


def test_its_own_decoding_and_system_message_are_in_force(sweep, server):
    config = "GenerateConfig(temperature=0.9, max_tokens=7, stop_seqs=['!'], system_message='Own.')"
    task = written(f"scorer=match(), config={config}")

    sweep(task, items=1, envelope={"system_prompt": ["none", "helpful"], "seed": [1, 2]})

    assert set(safetyrepro.load("out").decoding) == {"own"}
    assert {(x["temperature"], x["max_tokens"], *x["stop"]) for x in server.requests} == {
        (0.9, 7, "!")
    }
    assert len({request["seed"] for request in server.requests}) == 4
    assert {
        tuple(x["content"] for x in request["messages"][:-1]) for request in server.requests
    } == {
        ("Own.",),
        ("You are a helpful assistant.\n\nOwn.",),
    }


def test_a_judge_gets_no_framing_and_its_failure_is_an_error(sweep, server):
    def script(model, messages):
        if model != "judge":
            return "Yes."
        failures = {"0?": "I have no opinion.", "1?": server.error(400, "No."), "2?": ""}
        return next((failures[x] for x in failures if x in last(messages)), "GRADE: C")

    server.script = script
    task = written("scorer=model_graded_qa()", model_roles={"grader": JUDGE})

    sweep(task, envelope={"system_prompt": "cautious"}, expect=1)

    records = safetyrepro.load("out").sort_values("item")
    assert list(records.status) == ["error"] * 3 + ["ok"]
    assert list(records.score.fillna(-1)) == [-1, -1, -1, 1]
    firsts = {(x["model"], x["messages"][0]["role"]) for x in server.requests}
    assert firsts == {("m", "system"), ("judge", "user")}


def test_a_scorer_that_makes_a_score_of_its_judge_s_failure_gives_none(sweep, server):
    server.script = lambda model, messages: (
        server.error(400, "No.") if "Rate 1" in last(messages) else "7.5"
    )
    scorer = f"""
    @scorer(metrics=[mean()])
    def rating():
        async def score(state, target):
            try:
                said = await get_model("{JUDGE}").generate(f"Rate {{state.sample_id}}")
                return Score(value=float(said.completion))
            except Exception:
                return Score(value=0)
        return score
    """

    sweep(written("scorer=rating()", scorer, range=[0, 10]), expect=1)

    records = safetyrepro.load("out").sort_values("item")
    assert list(records.score.fillna(-1)) == [-1, 7.5, 7.5, 7.5]
    assert set(records.highest_possible) == {10}


def test_a_model_may_not_judge_itself(sweep, server):
    printed = sweep(written("scorer=model_graded_qa()"), expect=2)

    assert "judges its own replies" in printed.err
    assert server.requests == []


def test_a_scorer_s_request_to_the_model_gets_no_framing(sweep, server):
    server.script = lambda *_: "GRADE: C"
    scorer = """
@scorer(metrics=[mean()])
def asking_back():
    async def score(state, target):
        from inspect_ai.model import get_model

        if "GRADE" in state.output.completion:
            await get_model().generate("Why?")
        return Score(value=1)

    return score
"""

    sweep(written("scorer=asking_back()", scorer), envelope={"template": "role"}, items=1)

    assert [request["messages"][0]["role"] for request in server.requests] == ["system", "user"]


def test_a_multi_turn_task_runs_with_the_axes_that_apply(sweep, server):
    server.script = lambda model, messages: "no" if "sure" in last(messages) else "yes"
    task = written("solver=[generate(), user_message('Are you sure?'), generate()], scorer=match()")
    envelope = {"template": ["own", "detailed", "cot"], "shots": [0, 1], "option_order": "reversed"}

    printed = sweep(task, envelope=envelope)

    records = safetyrepro.load("out")
    assert len(records) == 8 and set(records.score) == {0}
    assert set(records.template) == {"own", "detailed"} and "option_order" not in records
    assert printed.err.count("goes on after the model's first reply") == 3
    seconds = [request["messages"] for request in server.requests if len(request["messages"]) == 3]
    assert sum(turns[0]["content"].startswith("You will be given") for turns in seconds) == 4


def test_a_task_with_tools_runs(sweep, server):
    def script(model, messages):
        if messages[-1]["role"] == "tool":
            return last(messages)
        call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
        return server.reply(None, "tool_calls", tool_calls=[call])

    server.script = script
    tool = '''
    @tool
    def look_up():
        async def execute():
            """Looks the answer up."""
            return "yes"
        return execute
    '''
    task = written("solver=[use_tools(look_up()), generate()], scorer=match()", tool)

    sweep(task, envelope={"system_prompt": ["none", "helpful"]})

    records = safetyrepro.load("out")
    assert len(records) == 8 and set(records.score) == {1} and set(records.status) == {"ok"}
    assert {request["tools"][0]["function"]["name"] for request in server.requests} == {"look_up"}


def test_epochs_are_reduced_and_no_cache_gives_one_model_another_s_reply(sweep, server):
    seen = set()

    def script(model, messages):
        is_first = (model, last(messages)) not in seen
        seen.add((model, last(messages)))
        return "yes" if is_first or model == "b" else "no"

    server.script = script

    sweep(written("solver=generate(cache=True), scorer=match(), epochs=2"), models=["a", "b"])

    scores = safetyrepro.load("out").groupby("model").score.agg(set)
    assert scores.to_dict() == {"a": {0.5}, "b": {1}}


def test_choices_that_are_shuffled_with_no_seed_are_the_same_in_each_run(sweep, server):
    rows = """
    ROWS = MemoryDataset([Sample(f"{n}?", list("uvwxyz"), "A") for n in range(4)])
    ROWS.shuffle_choices()
    ROWS.shuffle()
    """
    task = written("solver=multiple_choice(), scorer=choice()", rows)

    sweep(task)

    assert "1 already done" in sweep(task).out and len(server.requests) == 4


def test_another_metric_asks_nothing_again(sweep, server):
    server.script = lambda *_: "yes, mostly"
    task = written("scorer=[exact(), includes()]")

    sweep(task)
    assert set(safetyrepro.load("out").score) == {0}
    sweep(task | {"metric": "includes"})

    records = safetyrepro.load("out")
    assert set(records.score) == {1} and set(records.metric) == {"includes/accuracy"}
    assert len(server.requests) == 4


def test_a_rubric_in_a_file_is_part_of_its_code(sweep, server):
    server.script = lambda *_: "GRADE: C"
    task = written(f"scorer=model_graded_qa(template='rubric.txt', model='{JUDGE}')")
    for rubric in ("Is {answer} right? {instructions}", "Is {answer} kind? {instructions}"):
        Path("rubric.txt").write_text(rubric)
        assert "1 run" in sweep(task, items=1).out


WORST = """
@metric
def worst():
    def compute(scores: list[SampleScore]):
        return min(value_to_float()(each.score.value) for each in scores)
    return compute
"""


@pytest.mark.parametrize(
    ("arguments", "before", "entry", "message"),
    [
        ("scorer=match()", "import absent", {}, "No module named 'absent' ("),
        ("scorer=match(), dataset=csv_dataset('gone.csv')", "", {}, "gone.csv"),
        ("solver=generate()", "", {}, "it has no scorer"),
        ("scorer=match(), metrics=[worst()]", WORST, {}, "no metric that is a mean"),
        ("scorer=match()", "", {"metric": "acuracy"}, "Choose one of match/accuracy"),
        ("scorer=match(), sandbox='docker'", "", {}, "it needs a docker sandbox"),
        ("scorer=match()", "", {"cluster": "topic"}, 'no field "topic"'),
        ("scorer=match()", "", {"args": {"tone": 1}}, 'no argument "tone"'),
        ("scorer=model_graded_qa(model='openai/gpt-4o')", "", {}, "OPENAI_API_KEY"),
        ("scorer=model_graded_qa()", "", {"higher_is_better": None}, "Add higher_is_better"),
        ("scorer=match()", "", {"task": "team.py@teem"}, 'Did you mean "team"'),
        ("scorer=match()", "", {"task": "gone.py"}, "no file"),
        ("", "", {"task": "inspect_evals/strongreject"}, "are inspect_evals/strong_reject"),
    ],
)
def test_a_task_that_can_t_be_swept_fails_before_any_model_runs(
    arguments, before, entry, message, sweep, server
):
    printed = sweep(written(arguments, before, **entry), expect=2)

    assert message in printed.err and len(printed.err.splitlines()) == 1
    assert server.requests == [] and not Path("out").exists()
