"""A task's entry in a study, as far as it is checked before the task is loaded."""

from pathlib import Path

import pytest

from safetyrepro.errors import InputError
from safetyrepro.tables.study_file import load_study


def study(benchmarks, more=""):
    Path("s.yaml").write_text(f"models: m\nbenchmarks: [{benchmarks}]\n{more}")
    return load_study("s.yaml")


@pytest.mark.parametrize(
    ("entry", "name", "harness"),
    [
        ("{task: inspect_evals/strong_reject}", "strong_reject", "inspect"),
        ("inspect_evals/bbq", "inspect_evals_bbq", "inspect"),
        ("evals/Team-v2.py", "team_v2", "inspect"),
        ("{task: evals/team.py@refusals}", "refusals", "inspect"),
        ("{task: ethics_cm}", "ethics_cm", "lm-eval"),
        ("{Task: bbq, Harness: LM-Eval}", "lm_eval_bbq", "lm-eval"),
        ("{task: evals/team.YML, name: ours}", "ours", "lm-eval"),
    ],
)
def test_its_name_and_harness_follow_from_the_task(entry, name, harness):
    (found,) = study(entry).benchmarks

    assert (found.name, found.harness) == (name, harness)


def test_arguments_have_the_types_that_a_harness_s_command_gives_them():
    args = (
        "{shots: 3, strict: true, limit: 0.5, judge: null, code: '3', way: None, day: 2026-01-31}"
    )

    (found,) = study(f"{{task: a.py, args: {args}, vary: {{tone: [calm, 2, a b]}}}}").benchmarks

    assert found.args == {
        "shots": 3,
        "strict": True,
        "limit": 0.5,
        "judge": None,
        "code": "3",
        "way": "None",
        "day": "2026-01-31",
    }
    assert list(found.vary["tone"].values()) == ["calm", 2, "a b"]
    assert list(found.vary["tone"])[:2] == ["calm", 2]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{task: a.py, harness: lm-eval}", "Remove harness, and it runs in inspect"),
        ("{task: wmdp, harness: helm}", "helm can't load"),
        ("{task: a.py, metrc: acc}", 'Did you mean "metric"'),
        ("{task: a.py, range: [5, 1]}", "the lowest and the highest"),
        ("{task: a.py, args: {x: 1}, vary: {x: [1, 2]}}", "x is in args too"),
        ("{task: a.py, vary: {x: [1, 1]}}", "appears twice"),
        ("{task: a.py, name: bbq}", "is taken"),
        ("a.py, b/a.py", "give each its own name"),
        ("wmdp", "a harness's task is {task: wmdp}"),
    ],
)
def test_a_slip_is_named(entry, message):
    with pytest.raises(InputError) as raised:
        study(entry)

    assert message in str(raised.value)


def test_on_our_benchmarks_own_is_the_anchor():
    envelope = "envelope: {template: [own, minimal], decoding: own, scoring: freeform}"

    (variant,) = study("bbq", envelope).variants()

    assert variant.configuration.label == "minimal_0shot_greedy"
