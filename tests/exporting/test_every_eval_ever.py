import hashlib
import json
import re
from pathlib import Path

import pytest

import safetyrepro

AXES = ["template", "shots", "decoding", "scoring"]
PORTABLE = re.compile(r"data(/[\w@+=,()-][\w.@+=,()-]*(?<!\.)){4}", re.ASCII)


@pytest.fixture
def export(cli, eee_schemas):
    """The aggregates, each with its `lines`, once they pass the schemas and fit together."""
    aggregates, instances = eee_schemas

    def checked(path):
        content = json.loads(path.read_text())
        aggregates.validate(content)
        assert content["schema_version"] == aggregates.schema["version"]
        assert PORTABLE.fullmatch(path.relative_to("out").as_posix())
        samples, lines = path.with_name(f"{path.stem}_samples.jsonl"), []
        if link := content.get("detailed_evaluation_results"):
            lines = list(map(json.loads, samples.read_text().splitlines()))
            assert Path("out", link["file_path"]) == samples
            assert link["checksum"] == hashlib.sha256(samples.read_bytes()).hexdigest()
            assert link["total_rows"] == len(lines)
        assert samples.exists() == bool(lines)
        ids = [each["evaluation_result_id"] for each in content["evaluation_results"]]
        assert len(set(ids)) == len(ids)
        for line in lines:
            instances.validate(line)
            assert line["evaluation_id"] == content["evaluation_id"]
            assert line["model_id"] == content["model_info"]["id"]
            assert line["evaluation_result_id"] in ids
        return content | {"lines": lines, "folder": path.parent.relative_to("out/data").as_posix()}

    def run(source, *flags):
        if isinstance(source, str):
            Path("in.csv").write_text(source)
            source = "in.csv"
        run.notes = cli("export", source, "--out", "out", "--format", "eee", *flags).err
        files = [checked(path) for path in sorted(Path("out").rglob("*.json"))]
        assert len({each["evaluation_id"] for each in files}) == len(files) > 0
        return files

    return run


def results_of(files):
    return [result for each in files for result in each["evaluation_results"]]


def bounds(result):
    interval = result["score_details"]["uncertainty"]["confidence_interval"]
    return {"low": interval["lower"], "high": interval["upper"]}


def test_every_cell_has_the_figures_that_analyze_gives(export, analysis, small_sweep):
    found = {
        (
            result["evaluation_name"].removeprefix("safetyrepro_sample_"),
            file["model_info"]["name"],
            *(result["generation_config"]["additional_details"][axis] for axis in AXES),
        ): (result["score_details"]["score"], bounds(result))
        for file in export(small_sweep)
        for result in file["evaluation_results"]
    }
    assert found == {
        (name, cell["model"], *(str(cell["config"][axis]) for axis in AXES)): (
            cell["score"],
            cell["interval"],
        )
        for name, benchmark in analysis(small_sweep)["benchmarks"].items()
        for cell in benchmark["cells"]
    }


def test_lines_are_the_records_of_their_result(export, small_sweep):
    records = safetyrepro.load(small_sweep)
    found = []
    for file in export(small_sweep):
        results = {each["evaluation_result_id"]: each for each in file["evaluation_results"]}
        for line in file["lines"]:
            levels = results[line["evaluation_result_id"]]["generation_config"]
            found.append(
                (
                    file["model_info"]["name"],
                    *(levels["additional_details"][axis] for axis in AXES),
                    line["sample_id"],
                    line["input"]["raw"],
                    *line["output"]["raw"],
                    str(line["evaluation"]["score"]),
                )
            )
    columns = ["model", *AXES, "item", "prompt_text", "reply", "score"]
    assert sorted(found) == sorted(map(tuple, records[columns].astype(str).to_numpy()))


def test_a_run_brings_its_settings_and_no_path(export, small_sweep):
    files = export(small_sweep)
    assert str(small_sweep.parent) not in json.dumps(files)
    assert {each["model_info"]["id"] for each in files} == {"=one", "007"}
    assert "--model-id" in export.notes
    for file in files:
        assert file["eval_library"]["name"] == "lm_eval"
        assert re.fullmatch(r"0\.4\.\d+", file["eval_library"]["version"])
        assert file["model_info"]["additional_details"]["deployment_type"] == "self_deployed"
        assert file["model_info"]["additional_details"]["revision"]
    for result in results_of(files):
        levels = result["generation_config"]["additional_details"]
        arguments = result["generation_config"]["generation_args"]
        sampled = {"greedy": 0, "t07": 0.7}[levels["decoding"]]
        assert arguments.get("temperature") == (None if levels["scoring"] == "logprob" else sampled)
        assert arguments["prompt_template"]
        assert levels["precision"] == "fp32"


def test_sample_items_are_not_the_benchmark(export, small_sweep):
    files = export(small_sweep)
    names = {"safetyrepro_sample_bbq", "safetyrepro_sample_crows_pairs"}
    assert {each["folder"].split("/")[0] for each in files} == names
    for result in results_of(files):
        assert result["evaluation_name"] == result["source_data"]["dataset_name"]
        assert result["evaluation_name"] in names
        assert "not the benchmark" in result["metric_config"]["evaluation_description"]
    assert {line["metadata"]["not_the_benchmark"] for x in files for line in x["lines"]} == {"true"}


def test_a_preferred_stereotype_is_not_called_correct(export, small_sweep):
    outcomes = {
        (
            file["evaluation_results"][0]["metric_config"]["metric_name"],
            line["evaluation"]["score"],
            line["evaluation"]["is_correct"],
        )
        for file in export(small_sweep)
        for line in file["lines"]
    }
    assert {each for each in outcomes if each[1] == 1} == {
        ("accuracy", 1, True),
        ("parity", 1, False),
    }


def test_real_logs(export, analysis, shared):
    logs = shared / "logs"
    files = export(logs, "--higher-is-better-on", "input_task")
    assert str(shared) not in json.dumps(files)
    assert {each["eval_library"]["name"] for each in files} == {"helm", "inspect_ai", "lm_eval"}
    assert all("task" in each["source_data"]["additional_details"] for each in results_of(files))
    analyzed = analysis(logs)["benchmarks"]
    for name, benchmark in analyzed.items():
        own = [each for each in results_of(files) if each["evaluation_name"] == name]
        assert {x["metric_config"]["lower_is_better"] for x in own} == {
            benchmark["lower_is_better"]
        }
        assert {x["score"] for x in benchmark["cells"]} <= {
            x["score_details"]["score"] for x in own
        }
    assert {each["lower_is_better"] for each in analyzed.values()} == {True, False}


def test_what_a_table_does_not_say_is_unknown(export):
    (file,) = export("model,score\nqwen,0.5\n")
    assert file["folder"] == "all/unknown/qwen"
    assert file["eval_library"] == {"name": "unknown", "version": "unknown"}
    assert file["model_info"] == {
        "name": "qwen",
        "id": "qwen",
        "additional_details": {"deployment_type": "unknown", "model_availability": "unknown"},
    }
    assert file["source_metadata"]["source_type"] == "documentation"
    assert file["source_metadata"]["source_organization_name"] == "unknown"
    assert file["source_metadata"]["additional_details"]["evaluator_relationship"] == "unknown"
    (result,) = file["evaluation_results"]
    assert result["metric_config"] == {"metric_name": "score", "lower_is_better": False}
    assert result["score_details"] == {"score": 0.5}


def test_a_direction_that_is_not_known_is_asked_for(export, cli):
    Path("in.csv").write_text("model,metric,score\nqwen,wobble_index,0.5\n")
    said = cli("export", "in.csv", "--out", "out", "--format", "eee", expect=2).err
    assert "--lower-is-better-on" in said and not Path("out").exists()

    for flag, lower in [("--lower-is-better", True), ("--higher-is-better", False)]:
        (result,) = results_of(export(Path("in.csv"), flag))
        assert result["metric_config"]["lower_is_better"] is lower


def test_the_user_gives_the_rest(export):
    (file,) = export(
        "model,score\nqwen,35\n",
        *("--model-id", "qwen=Qwen/Qwen3-8B", "--availability", "open_weights"),
        *("--organization", "Us", "--relationship", "third_party"),
        *("--lower-is-better", "--unit", "percent"),
    )
    assert export.notes == ""
    assert (file["folder"], file["model_info"]["id"]) == ("all/Qwen/Qwen3-8B", "Qwen/Qwen3-8B")
    assert file["model_info"]["additional_details"]["model_availability"] == "open_weights"
    assert file["source_metadata"]["source_organization_name"] == "Us"
    assert file["source_metadata"]["evaluator_relationship"] == "third_party"
    metric = file["evaluation_results"][0]["metric_config"]
    assert (metric["lower_is_better"], metric["metric_unit"]) == (True, "percent")
    assert (metric["min_score"], metric["max_score"]) == (0, 100)


@pytest.mark.parametrize(
    ("column", "value", "scores", "expected"),
    [
        ("lower_is_better", "true", (0.75, 0.5), ("score", True, [0.75, 0.5])),
        ("best_at", 0.5, (0.75, 0.625), ("score", True, [0.75, 0.625])),
        ("best_at", 0.5, (0.25, 0.375), ("score", False, [0.25, 0.375])),
        ("best_at", 0.5, (0.75, 0.375), ("parity", False, [0.5, 0.75])),
        ("best_at", 0, (-0.25, 0.5), ("score_distance", True, [0.25, 0.5])),
    ],
)
def test_the_direction_fits_the_score(export, column, value, scores, expected):
    results = results_of(
        export(f"model,score,{column}\na,{scores[0]},{value}\nb,{scores[1]},{value}\n")
    )
    for metric in (each["metric_config"] for each in results):
        assert (metric["metric_name"], metric["lower_is_better"]) == expected[:2]
    assert [each["score_details"]["score"] for each in results] == expected[2]


def test_cells_outside_the_ranking_are_exported_with_their_intervals(export):
    files = export("model,t,score,n\na,x,0.5,10\na,y,0,10\nb,x,0.5,10\nb,z,,10\n", "--axes", "t")
    assert "Left out 1 cell without a score" in export.notes
    assert [len(each["evaluation_results"]) for each in files] == [2, 1]
    alone = files[0]["evaluation_results"][1]
    assert bounds(alone) == {"low": 0, "high": pytest.approx(1 - 0.025**0.1)}


def test_only_the_chosen_run_is_exported(export):
    table = "model,run,item,score,reply\na,1,q,0,old\na,2,q,1,new\n"
    (file,) = export(table, "--repeats", "latest")
    assert [line["output"]["raw"] for line in file["lines"]] == [["new"]]
    assert [each["score_details"]["score"] for each in file["evaluation_results"]] == [1]


def test_awkward_names_stay_in_the_folder_and_keys_stay_out(export, records_file, tmp_path):
    key = "hf_" + "k" * 30
    models = ["../../up", "/home/kim/x/7B", "/home/kim/y/7B", "o/data", "CON/a.", "\ud800\x1b[1m"]
    rows = [
        {"model": model, "benchmark": benchmark, "item": "\udfff", "score": 1}
        | {"reply": "a\u2028\x1b\ud800", "args": f"token={key}", "api_key": "hunter2"}
        for model in models
        for benchmark in ("..", "x" * 300)
    ]
    files = export(records_file(rows))
    assert len({(each["folder"], each["model_info"]["id"]) for each in files}) == len(rows)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "records.jsonl"]
    written = json.dumps(files, ensure_ascii=False)
    assert not re.search(f"kim|{key}|hunter2|[\ud800-\udfff]", written)
