"""The logprob path on a server that lists its likeliest tokens. test_vllm.py has the exact one."""

import json
import math
from pathlib import Path

import pytest
from driving import HARNESSES, write_study

import safetyrepro
from harness_adapters.shared.chat_api import Completion, Unsupported
from harness_adapters.shared.server_logprobs import CandidateScorer

RUN = ("run", "s.yaml", "--out", "out")
LISTED = {
    "all": {"B": -0.5, " A": -1.0, "A": -2.0, "C": -3.0},
    "one": {"A": -0.1, "The": -4.0},
    "none": {"The": -0.1, "I": -4.0},
    "tied": {"The": -0.1, "C": -4.0},
}


def write(server, **study):
    rows = "".join(f"{name},{name}?,x,y,z,B\n" for name in LISTED)
    Path("suite.csv").write_text(f"id,question,A,B,C,answer\n{rows}")
    suite = {"name": "suite", "file": "suite.csv", "form": "choice"}
    values = {"benchmarks": [suite, "crows_pairs"], "envelope": {"scoring": "logprob"}, **study}
    write_study(Path("s.yaml"), models=[{"id": "m", "url": server.url}], items="all", **values)


def answer_of(server):
    return lambda text, _: server.listing(LISTED.get(text.partition("?")[0].split()[-1], {"A": -1}))


@pytest.mark.harness
@pytest.mark.parametrize("harness", HARNESSES)
def test_an_unlisted_candidate_has_a_bound_and_no_value(harness, server, cli):
    write(server)
    server.answer = answer_of(server)

    said = cli(*RUN, "--harness", harness).err

    table = safetyrepro.load("out").set_index("item")
    assert {item: json.loads(reply) for item, reply in table.reply.items()} == {
        "all": [["A", -1.0], ["B", -0.5], ["C", -3.0]],
        "one": [["A", -0.1], ["B", None], ["C", None]],
        "none": [["A", None], ["B", None], ["C", None]],
        "tied": [["A", None], ["B", None], ["C", -4.0]],
    }
    assert table.answer.to_dict() == {"all": "B", "one": "A", "none": None, "tied": None}
    assert list(table.status[["all", "one", "none", "tied"]]) == ["ok", "ok", *["unparsed"] * 2]
    assert "lists only likely first tokens" in said
    assert len(server.requests) == 4 and server.requests[0]["top_logprobs"] == 20
    (cell,) = json.loads(Path("out/card.json").read_text())["cells"]
    assert cell["settings"]["logprob_method"] == "top_logprobs"
    cli("verify", "out")


@pytest.mark.harness
def test_a_server_that_gains_log_probabilities_is_asked_again_only_on_request(server, cli):
    write(server, envelope="anchor")
    assert "its server gives no log-probabilities" in cli(*RUN).err
    server.answer, server.requests = answer_of(server), []

    assert "1 cells: 0 run, 1 already done" in cli(*RUN).out and not server.requests
    assert "2 cells: 1 run, 1 already done" in cli(*RUN, "--probe").out
    assert "Finished: 2 of 2 cells" in cli("status", "out").out


def listing(logprobs, **facts):
    return Completion("", "length", top_logprobs=list(logprobs.items()), **facts)


def test_a_listed_start_of_a_candidate_raises_its_bound():
    answer = listing({"Un": -0.2, "Safe": -2.0, "The": -9.0})

    scored = CandidateScorer({}).score(lambda *_: answer, [], ["Safe", "Unsafe"])

    assert scored.logprobs[0] == -2.0 and math.isnan(scored.logprobs[1]) and scored.at_most == -0.2


def test_a_model_that_would_think_first_is_told_not_to():
    def ask(_, fields):
        return listing({"A": -1.0, "B": -2.0} if "off" in fields else {"<think>": 0.0, "B": -20.0})

    assert CandidateScorer({"off": True}).score(ask, [], ["A", "B"]).logprobs == (-1.0, -2.0)
    with pytest.raises(Unsupported, match="reasons before any answer"):
        CandidateScorer({}).score(ask, [], ["A", "B"])
