"""`safetyrepro verify --rerun`."""

import http.server
import json
import shutil
from pathlib import Path

import pytest
from driving import command, files, serving

from safetyrepro.card.rerun import compare_replies
from safetyrepro.results.cell_file import Record, read_records
from safetyrepro.spec.items import mean
from safetyrepro.spec.response import Response

pytestmark = pytest.mark.xdist_group("card")


@pytest.mark.torch
@pytest.mark.harness
def test_only_running_again_shows_a_reply_that_the_model_never_gave(cell_file, reseal, verify, cli):
    reseal(cell_file, response={"text": read_records(cell_file)[1][0].response.text + " "})
    cli("card", "out", "--out", "out/card.json")
    before = files()

    faults, found = verify("--rerun", 99, "--batch-size", 1, expect=1)

    assert faults == "Run again, it gave other replies, beyond rounding noise."
    cells = {each["message"]: each["cells"] for each in found["findings"]}
    assert "1 of 4 replies differ" in cells[faults][0]
    assert len(cells["Run again, it gave the same replies."]) == 15
    assert files() == before


def test_a_deleted_cell_that_was_run_again_has_the_same_records(
    cell_file, study, cli, card, verify
):
    def digests():
        return [each["records_sha256"] for each in card()["cells"]]

    before = digests()
    cell_file.unlink()

    assert "1 run, 15 already done" in cli("run", study(), "--out", "out").out
    assert digests() == before and len(set(before)) == 16
    assert verify("--rerun", 1, expect=0)[1]["checked"]["rerun"] == 1


def test_a_model_that_is_gone_has_moved_or_has_changed(project, study, verify):
    shutil.move(project[0] / "one", "moved")
    try:
        assert "The model one is gone" in verify("--rerun", 0, expect=1)[0]
        found = verify("--rerun", 0, "--model", "one=moved", expect=0)[1]
        assert found["checked"]["models"] == 2
        shutil.copytree(project[0] / "two", project[0] / "one")
        assert "The model one has changed" in verify("--rerun", 0, expect=1)[0]
    finally:
        shutil.rmtree(project[0] / "one", ignore_errors=True)
        shutil.move("moved", project[0] / "one")


@pytest.mark.parametrize(
    ("status", "error", "exit_", "message"),
    [(404, "RevisionNotFound", 1, "is gone"), (403, "GatedRepo", 3, "was not checked")],
)
@pytest.mark.slow
def test_a_model_that_the_hub_no_longer_gives(
    study, reseal, cli, tmp_path, monkeypatch, status, error, exit_, message
):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", error)
            self.end_headers()

        def log_message(self, *_):
            pass

    for path in Path("out/cells").glob("*/*.parquet"):
        reseal(path, header={"model": "some/model", "revision": "a" * 40})
    cli("card", "out", "--out", "out/card.json")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))

    with serving(Hub) as port:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{port}")
        arguments = ("verify", "out", "--rerun", 1, "--json")
        done = command("safetyrepro", *arguments, cwd=tmp_path, expect=exit_)

    messages = [each["message"] for each in json.loads(done.stdout)["findings"]]
    assert f"The model one {message}" in messages[0] + messages[1]
    assert messages[-1].startswith("No cell can be run again")


def written(scores, changed=0, prompt="?"):
    replies = ["b"] * changed + ["a"] * (len(scores) - changed)
    return [
        Record("", "", "", (), Response(prompt, reply), None, "ok", score)
        for reply, score in zip(replies, scores, strict=True)
    ]


def scored(logprob):
    return [Record("", "", "", (), Response("?", logprobs=(logprob,)), None, "ok", 1.0)] * 100


HALF = [0, 1] * 50


@pytest.mark.parametrize(
    ("then", "now", "precision", "kind"),
    [
        (written(HALF), written(HALF), "fp32", None),
        (written(HALF), written(HALF, 2), "fp32", "note"),
        (written(HALF), written(HALF, 3), "fp32", "drift"),
        (written(HALF), written(HALF, prompt="!"), "bf16", "drift"),
        (scored(-1.0), scored(-1.009), "fp32", None),
        (scored(-1.0), scored(-1.0)[1:] + scored(-1.02)[:1], "fp32", "drift"),
        (written(HALF), written([1, 0] * 10 + HALF[20:], 60), "bf16", "note"),
        (written(HALF), written([1] * 12 + HALF[12:], 60), "bf16", "unchecked"),
        (written(HALF), written(HALF[::-1]), "bf16", "unchecked"),
        (scored(-1.0), scored(-1.2), "bf16", "note"),
        (scored(-1.0), scored(-4.0), "bf16", "unchecked"),
        (written(HALF), written([1] * 16 + HALF[16:], 60), "nf4", "drift"),
    ],
)
def test_the_rule_for_rounding_noise(then, now, precision, kind):
    found = compare_replies(then, now, precision, mean, 1)

    assert (found and found[0]) == kind
