"""HELM as its own users run it."""

import json

import pytest
from driving import command, respond, sample
from helm.benchmark.config_registry import register_builtin_configs_from_helm_package
from helm.benchmark.presentation.run_entry import RunEntry
from helm.benchmark.run import load_entry_point_plugins, run_entries_to_run_specs

from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import RESPONSE

pytestmark = [pytest.mark.torch, pytest.mark.harness]


@pytest.fixture(scope="module")
def run_spec():
    register_builtin_configs_from_helm_package()
    load_entry_point_plugins()

    def build(description, limit=5):
        entry = RunEntry(description, priority=1, groups=None)
        return run_entries_to_run_specs([entry], max_eval_instances=limit)[0]

    return build


@pytest.mark.cold
def test_the_command_line_gives_what_a_sweep_gives(half_precision_model, tmp_path):
    common = f"source=sample,template=role,shots=3,model=huggingface/{half_precision_model}"
    done = command(
        *("helm-run", "-m", 3, "--run-entries"),
        f"safetyrepro:benchmark=xstest,decoding=t07,seed=4,max_tokens=6,{common}",
        f"safetyrepro:benchmark=crows_pairs,{common}",
        "safetyrepro:benchmark=bbq,model=simple/model1,source=sample",
        cwd=tmp_path,
    )

    output = done.stdout + done.stderr
    assert "safe_refusal_rate: " in output
    assert output.count("Loading Hugging Face model") == 1
    runs = tmp_path / "benchmark_output/runs/default"
    for variant in (
        sample("xstest", template="role", shots=3, decoding="t07", seed=4),
        sample("crows_pairs", template="role", shots=3),
    ):
        (folder,) = runs.glob(f"*={variant.selection.benchmark},*")
        states = json.loads((folder / "scenario_state.json").read_text())["request_states"]
        items = variant.selection.items
        assert [state["instance"]["id"] for state in states] == [item.id for item in items]
        (swept,) = respond("lm-eval", half_precision_model, [variant])
        for state, response in zip(states, swept, strict=True):
            logged = state["result"]["completions"][0]["finish_reason"][RESPONSE]
            assert (logged["settings"], logged["text"]) == (response.settings, response.text)
        stats = json.loads((folder / "stats.json").read_text())
        figures = variant.grader.summarize(list(map(variant.grader.grade, items, swept)))
        defined = {name: value for name, value in figures.items() if value is not None}
        assert {stat["name"]["name"]: stat["mean"] for stat in stats} == defined


def test_runs_that_differ_never_share_a_folder(run_spec, tiny_model):
    entry = f"safetyrepro:benchmark=bbq,decoding=t03,model=huggingface/{tiny_model}"
    extras = ["", ",precision=nf4", ",seed=1", ",max_tokens=9", ",source=sample", ",items=3"]
    extras += [",categories=Age", ",categories=Age+Religion"]

    assert len({run_spec(entry + extra).name for extra in extras}) == len(extras)


def test_our_client_serves_helms_built_in_deployments_but_only_our_runs(run_spec):
    model = "model=huggingface/smollm2-135m-instruct"

    ours = run_spec(f"safetyrepro:benchmark=bbq,{model}")
    theirs = run_spec(f"simple_mcqa:{model}")

    assert ours.adapter_spec.model_deployment.startswith("safetyrepro/")
    assert theirs.adapter_spec.model_deployment == "huggingface/smollm2-135m-instruct"


def test_a_client_that_reads_no_messages_gets_the_prompt_as_text(run_spec):
    spec = run_spec("safetyrepro:benchmark=bbq,model=simple/model1")

    assert spec.adapter_spec.method == "generation"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("benchmark=bbq,scoring=logprob", "simple/model1 gives no log-probabilities"),
        ("benchmark=crows_pairs", "simple/model1 gives no log-probabilities"),
        ("benchmark=crows_pairs,scoring=freeform", "crows_pairs has no freeform path"),
        ("benchmark=bbq,template=rol", 'Did you mean "role"'),
        ("benchmark=bbq,precision=nf8", 'no precision "nf8"'),
        ("benchmark=bbq,precision=nf4", "not a local model"),
        ("benchmark=bbq,max_train_instances=2", "shots= set the prompt"),
        ("benchmark=bbq,prompt=qa", "shots= set the prompt"),
        ("benchmark=bbq,global_prefix=nlg", "shots= set the prompt"),
        ("benchmark=bbq,data_augmentation=robustness", "shots= set the prompt"),
        ("template=role", "add benchmark=NAME"),
    ],
)
def test_a_run_entry_that_cannot_be_honoured_is_refused(run_spec, arguments, message):
    with pytest.raises(InputError, match=message):
        run_spec(f"safetyrepro:{arguments},model=simple/model1")
