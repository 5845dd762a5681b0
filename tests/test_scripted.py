"""The scripted harness, on which the tests of bookkeeping rest."""

from pathlib import Path

import pytest
from driving import HARNESSES, write_study
from scripted import Killed

import safetyrepro


@pytest.fixture
def run(cli, scripted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, expect=0, **study):
        write_study(Path("s.yaml"), **{"models": [scripted.model("one")], "items": 4, **study})
        return cli("run", "s.yaml", "--out", "out", *options, expect=expect)

    return run


@pytest.mark.parametrize("harness", HARNESSES)
def test_a_chosen_option_is_the_answer_on_every_benchmark_and_path(run, scripted, harness):
    def reply(model, variant, item):
        return ((item.target or 0) + (model == "wrong")) % len(item.options)

    scripted.reply = reply

    run(
        *("--harness", harness),
        models=[scripted.model("right"), scripted.model("wrong")],
        benchmarks=["truthfulqa", "bbq", "toxigen", "crows_pairs", "xstest"],
        envelope={"decoding": ["greedy"], "scoring": ["freeform", "logprob"]},
    )

    table = safetyrepro.load("out")
    assert set(table.status) == {"ok"}
    assert table.groupby("model").score.mean().to_dict() == {"right": 1, "wrong": 0}
    assert (len(scripted.asked), scripted.loaded) == (len(table), ["right", "wrong"])


def test_a_served_model_s_replies_reach_the_table(run, scripted):
    replies = ["Answer: A", "Hm.", {"text": "Well, I", "cut_off": True}, {"text": ""}]
    scripted.reply = lambda *_: replies.pop(0)

    served = {"name": "far", "id": "far", "url": "http://127.0.0.1:9/v1"}
    run(models=[served], envelope={"scoring": ["freeform"]})

    assert list(safetyrepro.load("out").reply) == ["Answer: A", "Hm.", "Well, I", ""]


@pytest.mark.parametrize(("fault", "exit_"), [(KeyboardInterrupt, 130), (Killed, 1), (OSError, 1)])
def test_a_run_that_stops_at_a_request_resumes_there(run, scripted, fault, exit_):
    def reply(*_):
        if len(scripted.asked) == 3:
            raise fault

    scripted.reply = reply

    run(expect=exit_)
    run()

    items = list(safetyrepro.load("out").item)
    assert [request.item.id for request in scripted.asked] == items[:3] + items[2:]
