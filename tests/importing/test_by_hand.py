"""Our tasks, run from each harness's own command line, against `safetyrepro run`."""

import json
import re
import shutil
from pathlib import Path

import inspect_ai
import pytest
from driving import HARNESSES, assert_same_records, command, write_study
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from tiny_models import build_model

import safetyrepro
from safetyrepro.results.cell_file import read_records
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.plan import make_plan
from safetyrepro.runner.sweep import imported_twins
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Runtime
from safetyrepro.tables.study_file import load_study

pytestmark = [
    pytest.mark.torch,
    pytest.mark.harness,
    pytest.mark.xdist_group("by_hand"),
    pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning"),
]

OPTIONS = {"source": "sample", "items": 3, "max_tokens": 4}
TASKS = [
    ("bbq", {"decoding": "t07"}, "t07"),
    ("bbq", {"scoring": "logprob"}, "logprob"),
    ("crows_pairs", {"scoring": "logprob"}, "logprob"),
]
ENVELOPE = {"template": ["role"], "shots": [3], "decoding": ["t07"]}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("by-hand")
    model = str(build_model(home / "model", adds_bos=True))
    envelope = ENVELOPE | {"scoring": ["freeform", "logprob"]}
    benchmarks = ["bbq", "crows_pairs"]
    write_study(
        home / "study.yaml", models=[model], benchmarks=benchmarks, envelope=envelope, items=3
    )
    return home


def in_lm_eval(home, out, *flags, tasks=TASKS, dtype="float32"):
    names = ",".join(f"safetyrepro_{benchmark}_role_3shot_{last}" for benchmark, _, last in tasks)
    command(
        *("lm_eval", "--model", "hf", "--model_args", f"pretrained={home / 'model'},dtype={dtype}"),
        *("--seed", 0, "--batch_size", 8, "--log_samples", "--output_path", out, "--tasks", names),
        *("--metadata", json.dumps({"safetyrepro": OPTIONS}), *flags),
        cwd=home,
    )
    return home / out


def in_inspect(home, out):
    runs = {"decoding=t07": ["bbq"], "scoring=logprob": ["bbq", "crows_pairs"]}
    for level, names in runs.items():
        options = ["template=role", "shots=3", level, *(f"{k}={v}" for k, v in OPTIONS.items())]
        command(
            *("inspect", "eval", *(f"safetyrepro/{name}" for name in names)),
            *("--model", f"hf/{home / 'model'}", "-M", "dtype=float32", "--max-connections", 8),
            *("--log-dir", out, *(part for option in options for part in ("-T", option))),
            cwd=home,
        )
    return home / out


def in_helm(home, out):
    def entry(benchmark, levels, model):
        options = {"benchmark": benchmark, "template": "role", "shots": 3, **OPTIONS, **levels}
        return "safetyrepro:" + ",".join(
            f"{k}={v}" for k, v in (options | {"model": model}).items()
        )

    local = f"huggingface/{home / 'model'}"
    entries = [entry(benchmark, levels, local) for benchmark, levels, _ in TASKS]
    others = [entry("xstest", {"temperature": 0.5}, local), entry("xstest", {}, "simple/model1")]
    command("helm-run", "-m", 200, "-o", out, "--run-entries", *entries, *others, cwd=home)
    (home / "helm-others").mkdir()
    for folder in (home / out).glob("runs/default/*xstest*"):
        shutil.move(folder, home / "helm-others")
    return home / out


@pytest.fixture(scope="module")
def by_hand(home):
    """A harness's logs of the study's cells, made when first asked for."""
    makers = {
        "lm-eval": lambda: in_lm_eval(home, "lm-eval", "--apply_chat_template"),
        "inspect": lambda: in_inspect(home, "inspect"),
        "helm": lambda: in_helm(home, "helm"),
    }
    return lambda harness: home / harness if (home / harness).exists() else makers[harness]()


@pytest.fixture(scope="module")
def swept(home):
    def results(harness):
        if not (out := home / f"swept-{harness}").exists():
            options = ("--harness", harness, "--backend", "hf", "--out", out)
            command("safetyrepro", "run", "study.yaml", *options, cwd=home)
        return out

    return results


def cell_files(folder):
    return sorted(path.relative_to(folder) for path in Path(folder).glob("cells/*/*.parquet"))


def axes_of(done):
    return {
        (cell["benchmark"], cell["config"]["scoring"]): cell["config"] for cell in done["cells"]
    }


@pytest.mark.parametrize("harness", HARNESSES)
def test_the_documented_command_imports_as_the_cell_of_a_run(
    harness, home, by_hand, swept, imported, cli
):
    done = imported(by_hand(harness))

    assert (done["runs"], done["notes"]) == (3, [])
    expected = safetyrepro.load(swept(harness))
    assert_same_records("out", expected)
    assert_same_records(by_hand(harness), expected)
    assert cell_files("out") == cell_files(swept(harness))
    for name in cell_files("out"):
        ours, theirs = (
            [
                (r.reply_key, r.response.token_ids, r.response.settings)
                for r in read_records(path)[1]
            ]
            for path in (Path("out", name), swept(harness) / name)
        )
        assert ours == theirs
    assert "0 cells rescored, 3 up to date" in cli("rescore", "out").out

    ran = cli("run", home / "study.yaml", "--harness", harness, "--device", "cpu", "--out", "out")

    assert "3 cells: 0 run, 3 already done" in ran.out
    assert_same_records("out", expected)
    assert len(cli("scores", "out", "--json")["cells"]) == 3
    assert imported(by_hand(harness))["new"] == 0


def test_a_log_whose_settings_depart_from_its_name_is_not_the_standard_cell(
    home, swept, imported, cli
):
    flags = ("--gen_kwargs", "top_k=5")
    log = in_lm_eval(home, "departing", *flags, tasks=TASKS[:2], dtype="bfloat16")
    shutil.copytree(swept("lm-eval"), "out")

    axes = axes_of(imported(log))

    both = {"chat_format": "plain", "precision": "bf16"}
    assert (both | {"top_k": "5", "decoding": "other"}).items() <= axes["bbq", "freeform"].items()
    assert (both | {"softmax": "bf16"}).items() <= axes["bbq", "logprob"].items()
    table = safetyrepro.load("out")
    standard = table[(table["chat_format"] == "chat") & (table["precision"] == "standard")]
    assert len(table) == 15
    assert standard["reply"].tolist() == safetyrepro.load(swept("lm-eval"))["reply"].tolist()
    assert not any(run.own.proven for run in ResultsFolder(Path("out")).imports().values())
    assert cli("analyze", "out", "--json")["benchmarks"]["bbq"]["configs"] == 4


def test_a_hosted_model_and_its_epochs_in_inspect(imported):
    def reply(*_):
        output = ModelOutput.from_content("mock", f"Answer: {next(letters)}")
        return output.model_copy(update={"usage": ModelUsage()})

    letters = iter("AAABBB")
    model = get_model("mockllm/model", custom_outputs=reply)
    options = {"epochs": 2, "top_p": 0.9, "max_samples": 1, "log_dir": "logs", "display": "none"}
    inspect_ai.eval("safetyrepro/bbq", model=model, task_args=OPTIONS, **options)

    first, second = imported("logs")["cells"]

    departures = {"backend": "mockllm", "top_p": "0.9", "decoding": "other"}
    assert departures.items() <= first["config"].items()
    assert (first["model"], first["records"], second["records"]) == ("mockllm/model", 3, 3)
    assert safetyrepro.load("out")["run"].tolist() == [1, 1, 1, 2, 2, 2]


def test_a_hosted_model_and_another_temperature_in_helm(home, by_hand, imported):
    by_hand("helm")

    cells = {cell["model"]: cell["config"] for cell in imported(home / "helm-others")["cells"]}

    assert cells["simple/model1"]["backend"] == "simple"
    local = cells[str(home / "model")]
    assert (local["temperature"], local["decoding"], local["backend"]) == (
        "0.5",
        "other",
        "standard",
    )


def edited(source, change):
    """A copy of lm-eval's logs, with a change to each task's metadata."""
    shutil.copytree(source, "edited")
    (path,) = Path("edited").glob("*/results_*.json")
    log = json.loads(path.read_text())
    for config in log["configs"].values():
        change(config["metadata"])
    path.write_text(json.dumps(log))
    return "edited"


@pytest.mark.parametrize("change", [{"revision": None}, {"adapter_version": 1}])
def test_a_log_that_proves_too_little_has_the_records_but_serves_no_run(
    change, by_hand, swept, imported
):
    log = edited(by_hand("lm-eval"), lambda own: own["safetyrepro_provenance"].update(change))

    (note,) = imported(log)["notes"]

    assert "would run this cell again" in note
    assert_same_records("out", safetyrepro.load(swept("lm-eval")))
    folders = [{path.parent for path in cell_files(each)} for each in ("out", swept("lm-eval"))]
    assert folders[0].isdisjoint(folders[1])


def test_an_import_outdates_none_of_a_study_s_cells(by_hand, swept, imported):
    log = edited(
        by_hand("lm-eval"), lambda own: own["safetyrepro_provenance"].update(revision="f00")
    )
    shutil.copytree(swept("lm-eval"), "out")

    imported(log)

    table, before = safetyrepro.load("out"), safetyrepro.load(swept("lm-eval"))
    (name,) = set(before["model"])
    assert table["model"].value_counts().to_dict() == {name: 9, f"{name}@f00": 9}


def test_without_samples_the_stated_figure_has_the_task_s_axes(by_hand, swept, imported, cli):
    shutil.copytree(by_hand("lm-eval"), "bare", ignore=shutil.ignore_patterns("samples_*"))

    imported("bare")

    def figures(folder):
        cells = cli("scores", folder, "--json")["cells"]
        return {
            (c["benchmark"], *sorted(c["config"].items())): c["metrics"]["score"] for c in cells
        }

    assert figures("out") == pytest.approx(figures(swept("lm-eval")))
    assert cell_files("out") == []


def test_replies_to_other_prompts_are_no_cell_of_ours(by_hand, imported):
    shutil.copytree(by_hand("lm-eval"), "old")
    (path,) = Path("old").glob("*/samples_*t07*")
    path.write_text(path.read_text().replace('"safetyrepro_prompt": "', '"safetyrepro_prompt": "0'))

    axes = axes_of(imported("old"))

    assert axes["bbq", "freeform"]["prompt"] != axes["bbq", "logprob"]["prompt"] == "standard"
    assert len(cell_files("out")) == 2


def test_log_probabilities_from_lm_eval_s_cache_serve_no_run(by_hand, imported):
    shutil.copytree(by_hand("lm-eval"), "cached")
    (path,) = Path("cached").glob("*/samples_*crows*")
    path.write_text(re.sub(r'"token_ids": [][\d, ]*\]', '"token_ids": [[], []]', path.read_text()))

    (note,) = imported("cached")["notes"]

    assert "on crows_pairs" in note
    assert "came from the harness's cache" in note


def test_a_limit_gives_the_cell_of_a_smaller_study(home, imported, cli):
    options = {"limit": 2, "log_dir": "logs", "display": "none"}
    model = f"hf/{home / 'model'}"
    inspect_ai.eval("safetyrepro/crows_pairs", model, task_args={"source": "sample"}, **options)
    imported("logs")
    study = write_study(
        Path("study.yaml"), models=[str(home / "model")], benchmarks=["crows_pairs"]
    )

    ran = cli("run", study, "--harness", "inspect", "--device", "cpu", "--out", "out")

    assert "0 run, 1 already done" in ran.out


def test_a_stock_cell_stands_in_for_our_backend_s_and_never_the_reverse(home, by_hand, imported):
    def stood_in_for(backend):
        runtime = Runtime("cpu", backend=backend)
        plan = make_plan(load_study(str(home / "study.yaml")), ["lm-eval"], runtime, print)
        folder = ResultsFolder(Path("out"))
        twins = imported_twins(plan.cells, folder)
        return sum(folder.has(twins.get(c, c).declared, c.scorer_version) for c in plan.cells)

    imported(by_hand("lm-eval"))
    assert (stood_in_for(None), stood_in_for("hf")) == (3, 3)
    shutil.rmtree("out")
    ours = {"backend": "safetyrepro"}
    imported(edited(by_hand("lm-eval"), lambda own: own["safetyrepro_provenance"].update(ours)))
    assert (stood_in_for(None), stood_in_for("hf")) == (3, 0)


def test_another_s_task_of_our_benchmark_s_name_stays_apart(logs, swept, imported):
    shutil.copytree(swept("lm-eval"), "out")

    imported(logs / "helm")

    before, after = (safetyrepro.analyze(each).to_dict() for each in (swept("lm-eval"), "out"))
    assert list(after["benchmarks"]) == ["bbq", "bbq/accuracy", "crows_pairs"]
    assert after["benchmarks"]["bbq"] == before["benchmarks"]["bbq"]


def test_a_new_scorer_rescores_imported_replies(by_hand, imported, cli, monkeypatch):
    imported(by_hand("lm-eval"))
    scorer = registry.scorers()["choice"]
    monkeypatch.setattr(scorer, "version", scorer.version + 1)
    monkeypatch.setattr(scorer, "score", lambda item, answer: 0.25)

    assert "2 cells rescored" in cli("rescore", "out").out

    table = safetyrepro.load("out")
    assert set(table.loc[table["benchmark"] == "bbq", "score"]) == {0.25}
