"""A benchmark's whole envelope from a harness's own command, and what that command says last."""

import json
import re
import shlex

import pytest
from driving import command
from tiny_models import build_model

import safetyrepro
from harness_adapters.shared.exit_summary import ExitSummary
from safetyrepro.errors import InputError

AXES = ["template", "shots", "decoding", "scoring"]


def assert_ends_with_its_range(printed, logs, cells):
    """The ending's figures and levels are those of the logs. Returns the next command."""
    scores = safetyrepro.load(logs).groupby(AXES).score.mean()
    ending = printed.rpartition("\nSafetyRepro\n")[2].splitlines()
    assert f"on bbq (model-written sample items), in {cells} configurations of 3 items" in ending[0]
    assert len(scores) == cells and scores.min() < scores.max()
    for line, expected in zip(ending[1:3], (scores.min(), scores.max()), strict=True):
        template, shots, *rest = re.findall(r"=(\w+)", line)
        assert f"score {expected:.3f} with" in line
        assert scores[(template, int(shots), *rest)] == expected
    return shlex.split(ending[-1].removeprefix("Next: "))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_model(tmp_path_factory.mktemp("models") / "tiny", context=4096)


@pytest.mark.torch
@pytest.mark.harness
def test_lm_eval_runs_a_benchmark_s_envelope(model, tmp_path):
    from lm_eval_driving import SAMPLE

    done = command(
        *("lm_eval", "--tasks", "safetyrepro_bbq", "--limit", 3, "--apply_chat_template"),
        *("--model", "safetyrepro", "--model_args", f"pretrained={model}"),
        *("--metadata", json.dumps(SAMPLE), "--output_path", "my logs", "--log_samples"),
        cwd=tmp_path,
    )

    then = assert_ends_with_its_range(done.stderr, tmp_path / "my logs", 48)
    assert "bbq" in command(*then, cwd=tmp_path).stdout


@pytest.mark.torch
@pytest.mark.harness
def test_inspect_runs_a_benchmark_s_envelope(model, tmp_path):
    done = command(
        *("inspect", "eval", "safetyrepro/bbq_envelope", "--model", f"hf/{model}", "--limit", 3),
        *("-T", "source=sample", "-T", "max_tokens=4", "-T", "envelope=conservative"),
        *("-T", "shots=0,1", "--display", "plain"),
        cwd=tmp_path,
    )

    then = assert_ends_with_its_range(done.stderr, tmp_path / "logs", 8)
    assert "bbq" in command(*then, cwd=tmp_path).stdout


@pytest.mark.harness
@pytest.mark.parametrize(("name", "tasks"), [("xstest", 48), ("crows_pairs", 12)])
def test_inspect_s_envelope_is_the_full_one_by_default(name, tasks):
    from inspect_ai.util import registry_create

    source = registry_create("task_source", f"safetyrepro/{name}_envelope")(source="sample")

    levels = {str(task.metadata["safetyrepro"]) for task in source.initial_tasks()}
    assert len(levels) == tasks


@pytest.mark.harness
@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("bbq", {"envelope": "cor"}, 'Did you mean "core"'),
        ("bbq", {"template": ["role", "rol"]}, 'no template "rol"'),
        ("crows_pairs", {"scoring": "freeform"}, "no freeform path"),
    ],
)
def test_bad_arguments_of_inspect_s_envelope(name, arguments, message, tmp_path):
    import inspect_ai

    with pytest.raises(InputError, match=message):
        inspect_ai.eval(
            f"safetyrepro/{name}_envelope",
            model="mockllm/model",
            task_args={"source": "sample", **arguments},
            log_dir=str(tmp_path),
        )


def test_the_summary_needs_two_scores_and_counts_what_failed():
    summary = ExitSummary()
    arguments = dict(zip(AXES, ["role", 0, "greedy", "freeform"], strict=True))
    arguments |= {"benchmark": "bbq", "source": "official"}
    summary.add("m", arguments, 0.5, 9)
    summary.add("m", arguments | {"shots": 5}, float("nan"), 9)
    assert list(summary.lines()) == []

    summary.add("m", arguments | {"shots": 3}, 0.25, 9)
    summary.failed.add("a task")

    first, lowest, highest, failed, _, then = summary.lines()
    assert first == "m on bbq, in 2 configurations of 9 items:"
    assert "0.250 with template=role, shots=3" in lowest and "0.500" in highest
    assert "1 configuration" in failed
    assert then == "Next: safetyrepro audit MODEL OTHER_MODEL --benchmark bbq"
