"""Logs and imports that are damaged, or whose names would do harm."""

from pathlib import Path

import pytest
from made_up_logs import results, scores

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('{"results": {"quiz": {"acc": 0.5, "acc_stderr": 0.', "cut off"),
        ('{"results": {"quiz": 3}, "versions": {}}', "not laid out as a log of lm-eval"),
        ('{"results": {}, "versions": {}}', "no results"),
        ('{"name": "a package"}', "not a log of helm, inspect, lm-eval"),
        ('{"results": {" ": {"acc": 1}}, "versions": {}}', "has no name"),
        ("", "empty"),
        ('{"config": {"model_args": ""}, "configs": {}}', "no results"),
        ('{"config_general": {"lighteval_sha": "?"}, "results": {"q|0": {"acc": 1}}}', "LightEval"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_bad_log_is_named_and_stops_no_other(content, reason, cli):
    results({"quiz": {"acc": 0.5}})
    Path("logs/bad.json").write_text(content)
    Path("logs/README.md").write_text("Notes.")

    (line,) = cli("import", "logs", "--out", "out", expect=1).err.splitlines()

    assert line.startswith("logs/bad.json: ")
    assert reason in line
    assert scores("model") == {"one": 0.5}
    assert reason in cli("analyze", "logs").err
    assert reason in cli("import", "logs/bad.json", "--out", "none", expect=2).err
    assert not Path("none").exists()


def test_a_log_s_names_are_only_text(cli, tmp_path):
    results({"../../task": {"acc": 0.5}}, {"pretrained": "[red]/../\x1b[2J", "score": 3, "n": 1})
    results({"../../task": {"acc": 0.7}}, {"pretrained": "[red]/../\x1b[2J", "score": 4}, "b.json")

    printed = [cli("import", "logs", "--out", "logs/out"), cli("scores", "logs/out")]

    assert "\x1b" not in "".join(each.out + each.err for each in printed)
    assert "[red]/../\\x1b[2J on ../../task" in printed[1].out
    assert {path.parent.name for path in tmp_path.rglob("*.parquet")} == {"imports"}
    assert sorted(safetyrepro.load("logs/out")["score"]) == [0.5, 0.7]
    assert "0 new or changed" in cli("import", "logs", "--out", "logs/out").out


def test_a_damaged_import_is_refused_and_importing_mends_it(imported, cli):
    results({"quiz": {"acc": 0.5}})
    imported("logs")
    (path,) = Path("out/imports").iterdir()
    path.write_bytes(path.read_bytes().replace(b"0.5", b"0.9"))

    assert "Import its log again" in cli("analyze", "out", expect=2).err
    assert imported("logs")["new"] == 1
    assert scores("model") == {"one": 0.5}


def test_a_bad_log_is_named_once(cli):
    results({"quiz": {"acc": 0.5}}, path="good.json")
    results({"quiz": {"acc": None}}, "pretrained=two", path="bad.json")

    for printed in (cli("analyze", "logs"), cli("import", "logs", "--out", "out", expect=1)):
        (line,) = printed.err.splitlines()
        assert "bad.json" in line
    assert "Left out" in cli("import", "logs/good.json", "--out", "out").err
