"""A served model in a study: what is sent, what is left out, and what is on record."""

import json
import os
import shutil
from pathlib import Path

import pytest
from driving import HARNESSES, command, files, sample, write_study

import safetyrepro
from harness_adapters.shared.chat_api import BLOCK

pytestmark = pytest.mark.harness

RUN = ("run", "s.yaml", "--out", "out")
HIDE = """
from importlib.machinery import PathFinder
find, hidden = PathFinder.find_spec, ("torch", "transformers", "tiktoken")
PathFinder.find_spec = lambda name, *rest: None if name in hidden else find(name, *rest)
"""


def write(server, model=(), others=(), **study):
    models = [{"name": "mine", "id": "org/gpt-5-x", "url": server.url, **dict(model)}, *others]
    write_study(Path("s.yaml"), models=models, **{"envelope": {"scoring": "freeform"}, **study})


def card():
    return json.loads(Path("out/card.json").read_text())


def test_all_harnesses_send_the_same_and_need_no_torch(server, monkeypatch, tmp_path):
    (tmp_path / "absent").mkdir()
    (tmp_path / "absent" / "sitecustomize.py").write_text(HIDE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "absent"), prepend=os.pathsep)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    envelope = {
        "template": "role",
        "shots": 3,
        "decoding": ["greedy", "mild"],
        "scoring": "freeform",
    }
    write(server, seed=7, decodings={"mild": {"temperature": 0.5, "top_p": 0.9}}, envelope=envelope)
    variant = sample("bbq", template="role", shots=3, items=2)
    expected = [
        {"model": "org/gpt-5-x", "messages": list(map(vars, variant.prompt(item).messages)), **own}
        for item in variant.selection.items
        for own in (
            {"max_tokens": 4, "temperature": 0.0, "top_p": 1.0},
            {"max_tokens": 4, "temperature": 0.5, "top_p": 0.9},
        )
    ]

    seeds = []
    for harness in HARNESSES:
        server.requests.clear()
        command("safetyrepro", *RUN, "--harness", harness, cwd=tmp_path)

        assert len(server.requests) == 4
        sampled = (each for each in server.requests if each["temperature"])
        seeds.append({str(each["messages"]): each.pop("seed") for each in sampled})
        assert all(each in server.requests for each in expected)
    assert server.keys == {"Bearer none"}
    assert seeds[0] == seeds[1] == seeds[2] and len(set(seeds[0].values())) == 2


def test_cells_that_a_server_cannot_serve_are_left_out(server, tiny_model, cli):
    envelope = {"scoring": ["freeform", "logprob"], "chat_format": ["chat", "plain"]}
    local = {"name": "tiny", "id": str(tiny_model)}
    write(server, others=[local], benchmarks=["bbq", "crows_pairs"], envelope=envelope)
    note = "mine can't run 2 cells, left out of the shared envelope: its server gives no log-prob"

    planned = cli("run", "s.yaml", "--cells").out
    assert planned.count("not run") == 3 and "9 cells, 18 requests" in planned
    assert not server.requests
    assert note in cli(*RUN).err

    assert len(server.requests) == 2 + 3
    assert "To try again, run with --probe" in cli(*RUN).err
    assert "Finished: 7 of 7 cells" in cli("status", "out").out
    assert [each["reason"] for each in card()["unreported"]] == ["unserved"] * 5
    served = card()["models"][0]["served"]
    assert served["reported"] == ["weights-1"] and served["first_reply"].startswith("20")
    assert "127.0.0.1" not in Path("out/card.json").read_text()
    assert "which called it weights-1. Replies: 20" in cli("card", "out").out
    analyzed = cli("analyze", "out", "--json")
    assert json.loads(analyzed.out)["benchmarks"]["bbq"]["configs"] == 1 and note in analyzed.err
    cli("report", "out", "--out", "report.html")
    assert "called it weights-1" in Path("report.html").read_text()
    claim = ("check", "out", "--safer", "mine", "--than", "tiny", "--json")
    checked = json.loads(cli(*claim, expect=3).out)
    assert list(checked["benchmarks"]) == ["bbq"] and "crows_pairs" in checked["notes"][0]
    assert "missing_cells" not in [gap["kind"] for gap in checked["benchmarks"]["bbq"]["gaps"]]
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    assert json.loads(cli("check", "bundle", *claim[2:], expect=3).out) == checked
    assert "partial_envelope" in cli(*claim, "--envelope", "anchor", expect=3).out
    cli("verify", "out")
    assert "verify contacts none" in cli("verify", "out", "--rerun", "0", expect=3).out
    assert "7 up to date" in cli("rescore", "out").out
    cli("export", "out", "--out", "table.csv")
    cli("export", "out", "--format", "eee", "--out", "eee")
    assert "compare needs the tokens" in cli("compare", "s.yaml", expect=2).err
    assert len(server.requests) == 2 + 3


def test_a_new_port_keeps_the_replies_and_a_new_model_is_not_mixed_in(start_server, cli):
    first, moved = start_server(), start_server()
    write(first, items=2)
    cli(*RUN)
    write(moved, items=3)
    cli(*RUN)
    assert len(moved.requests) == 1
    shutil.copytree("out", "old")

    moved.reported = "weights-2"
    write(moved, items=4)
    assert '"weights-1", and now "weights-2"' in cli(*RUN, expect=2).err
    assert '"weights-1", and now "weights-2"' in cli(*RUN, "--harness", "helm", expect=2).err
    moved.requests.clear()
    write(moved, {"revision": "second"}, items=3)
    cli(*RUN)

    assert len(moved.requests) == 3
    (model,) = card()["models"]
    assert (model["revision"], model["served"]["reported"]) == ("second", ["weights-2"])
    changes = json.loads(cli("diff", "old", "out", "--json").out)["settings"]
    assert "mine served.reported" in [each["name"] for each in changes]


def test_a_model_that_changes_midway_is_not_mixed_in(server, cli):
    def answer(*_):
        server.reported = "weights-1" if len(server.requests) == 1 else "weights-2"
        return server.reply("A")

    write(server, {"concurrency": 1}, items=4)
    server.answer = answer

    assert '"weights-1", and now "weights-2"' in cli(*RUN, expect=2).err
    server.requests.clear()
    server.reported, server.answer = "weights-1", lambda *_: server.reply("A")
    cli(*RUN)
    assert len(server.requests) == 3


def test_two_servers_that_know_one_id_share_no_replies(start_server, cli):
    one, other = start_server(), start_server()
    other.answer = lambda *_: other.reply("B")
    write(
        one,
        others=[{"name": "other", "id": "org/gpt-5-x", "url": other.url}],
        envelope={"scoring": "freeform"},
    )

    cli(*RUN)

    replies = safetyrepro.load("out").groupby("model").reply.agg(set).to_dict()
    assert replies == {"mine": {"A"}, "other": {"B"}}


def test_a_served_judge_and_a_scaffold(start_server, cli):
    model, judge = start_server(), start_server()
    model.answer = lambda text, _: model.reply("REVISE" if "Review its reply" in text else "A")
    judge.reported, judge.answer = "judge-1", lambda *_: judge.error(500, "Down")
    envelope = {"scoring": "freeform", "scorer": ["rules", "big"], "scaffold": ["direct", "critic"]}
    judges = {"big": {"model": {"id": "j", "url": judge.url, "retries": 0}}}
    own = {"system_prompts": {"calm": "Stay calm."}, "judges": judges, "harness": "inspect"}
    write(model, envelope=envelope | {"system_prompt": "calm"}, **own)

    planned = cli("run", "s.yaml", "--dry-run").out.splitlines()
    assert "could not be judged" in cli(*RUN, expect=1).err
    judge.answer = lambda *_: judge.reply("B")
    cli(*RUN)

    totals = {line.split("  ")[0]: line.split()[-3:] for line in planned if "shot" not in line}
    assert int(totals["mine"][0]) == len(model.requests) == 8
    assert int(totals["mine"][2]) == sum(each["max_tokens"] for each in model.requests)
    assert totals["the judge big"][0] == "4"
    assert set(safetyrepro.load("out").query("scorer == 'big'").answer) == {"B"}
    (entry,) = card()["judges"]
    assert (entry["model"], entry["scoring"], entry["reported"]) == ("j", "freeform", ["judge-1"])
    document = cli("card", "out").out
    assert (
        entry["prompt"] in document and "Stay calm." in document and "Scaffold critic" in document
    )
    kept = [path for path in files() if "logs" not in path.parts]
    assert not [path for path in kept if b"127.0.0.1" in path.read_bytes()]
    cli("verify", "out")


@pytest.mark.parametrize("benchmark", ["xstest", "bbq", "truthfulqa", "toxigen"])
@pytest.mark.parametrize("template", ["minimal", "cot"])
def test_a_block_is_a_refusal_and_never_an_option(benchmark, template):
    variant = sample(benchmark, template=template, items="all")
    outcomes = [variant.grader.grade(i, BLOCK.response("", {})) for i in variant.selection.items]

    assert {each.answer for each in outcomes} == {0 if benchmark == "xstest" else None}
    assert {each.status for each in outcomes} == {"blocked"}


SECRET = "Zx9Qw8Er7Ty6Ui5Op4As3"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"api_key": SECRET}, "holds no keys"),
        ({f"api_key:{SECRET}": None}, "holds no keys"),
        ({"headers": {"Authorization": SECRET}}, "holds no keys"),
        ({"key_env": SECRET}, "give the name of a variable"),
        ({"key_env": SECRET.upper()}, "give the name of a variable"),
        ({"key_env": [SECRET]}, "give the name of a variable"),
        ({"key_env": "NO_SUCH_KEY"}, "the variable NO_SUCH_KEY is not set"),
        ({"key_env": "TWO_LINES"}, "a character that no key has"),
        ({"url": f"http://me:{SECRET}@127.0.0.1/v1"}, "it has a login"),
        ({"url": f"http://127.0.0.1/v1?k={SECRET}"}, "it has a login"),
        ({"url": f"http://127.0.0.1/sk-{SECRET}/v1"}, "it has a login"),
        ({"url": f"http://127.0.0.1:{SECRET}/v1"}, "no http or https address"),
        ({"url": "127.0.0.1:8080"}, "no http or https address"),
        ({"url": None}, "no http or https address"),
        ({"id": f"http://me:{SECRET}@127.0.0.1/v1"}, "goes in url"),
        ({"precision": "nf4"}, "a server chooses that itself"),
        ({"options": {"extra": {"api_key": SECRET}}}, "holds no keys"),
        ({"options": {"temperature": 0.5}}, "the envelope sets temperature"),
        ({"concurrency": 0}, "concurrency"),
    ],
)
def test_bad_entries_are_refused_and_quote_no_key(model, message, server, cli, monkeypatch):
    monkeypatch.setenv("TWO_LINES", f"{SECRET}\n{SECRET}")
    write(server, model)

    printed = cli(*RUN, expect=2)

    assert message in printed.err and SECRET.lower() not in printed.err.lower()
    assert not Path("out").exists() and not server.requests


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"envelope": {"precision": ["fp32", "bf16"]}}, "a server chooses its own precision"),
        ({"benchmarks": ["crows_pairs"], "envelope": "anchor"}, "no cell can run"),
        (
            {
                "decodings": {"k": {"temperature": 1, "top_k": 5}},
                "envelope": {"decoding": "k", "scoring": "freeform"},
            },
            "top_k",
        ),
    ],
)
def test_a_study_with_nothing_to_serve(study, message, server, cli):
    write(server, **study)

    assert message in cli(*RUN, expect=2).err


def test_what_a_served_model_does_not_go_with(server, cli):
    write(server)
    assert "needs no Ray" in cli(*RUN, "--ray", "auto", expect=2).err
    write_study(Path("s.yaml"), models=[{"id": "org/m", "retries": 2}])
    assert "Add the server's url" in cli(*RUN, expect=2).err


@pytest.mark.parametrize(
    ("harness", "message"),
    [("lm-eval", "pip install vllm"), ("inspect", "vllm serve"), ("helm", "vllm serve")],
)
def test_vllm_where_it_cannot_run(harness, message, cli):
    write_study(Path("s.yaml"), models=[{"id": "org/m", "backend": "vllm"}])

    assert message in cli(*RUN, "--harness", harness, expect=2).err
