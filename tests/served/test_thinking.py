"""Reasoning models: the thinking axis, its budget, and the cells that a model refuses."""

import json
import threading
from pathlib import Path

import pytest
from driving import HARNESSES, write_study
from tiny_models import (
    ALWAYS_THINKS,
    CHAT,
    THINKS_UNLESS_TOLD,
    build_model,
    build_tokenizer,
    follows,
)

import safetyrepro

pytestmark = pytest.mark.harness

RUN = ("run", "s.yaml", "--out", "out")


def write(server, envelope=(), model=(), **study):
    models = [{"name": "mine", "id": "m", "url": server.url, **dict(model)}]
    write_study(
        Path("s.yaml"), models=models, envelope={"scoring": "freeform", **dict(envelope)}, **study
    )


def card():
    return json.loads(Path("out/card.json").read_text())


def thinker(server, obeys=True):
    """It thinks for 100 tokens unless it is told not to."""

    def respond(request):
        if obeys and request.get("chat_template_kwargs", {}).get("enable_thinking") is False:
            return server.reply("B")
        used = min(request["max_tokens"], 101)
        status, body = server.reply(
            *(("A", "stop") if used > 100 else (None, "length")), reasoning="Hm"
        )
        return status, body | {"usage": {"prompt_tokens": 10, "completion_tokens": used}}

    return respond


def test_the_defaults_give_answers(server, cli):
    write(server, {"template": ["minimal", "role"]})
    server.respond = thinker(server)

    cli(*RUN)

    assert list(safetyrepro.load("out").answer) == ["A"] * 4
    assert [each["max_tokens"] for each in server.requests] == [4, 4, *[4100] * 4]
    settings = card()["cells"][0]["settings"]
    assert (settings["max_tokens"], settings["thinking_tokens"]) == (4, 4096)
    assert card()["models"][0]["served"]["usage"] == {"prompt": 60, "reply": 2 * 4 + 4 * 101}
    cli("verify", "out")


def test_the_budget_is_the_study_s_and_part_of_a_reply_s_key(server, cli):
    server.respond = thinker(server)
    write(server, max_tokens={"thinking": 20})
    assert "Raise max_tokens.thinking" in cli(*RUN).err
    assert set(safetyrepro.load("out").status) == {"cut_off"}

    write(server, max_tokens={"thinking": 200})
    cli(*RUN)

    assert (
        set(safetyrepro.load("out").status) == {"ok"} and server.requests[-1]["max_tokens"] == 232
    )
    cli("verify", "out")


def test_a_context_with_no_room_to_think_leaves_the_reply_cut_off(server, cli):
    write(server, {"template": ["minimal", "role"]})
    overflow, respond = server.error(400, "maximum context length is 99"), thinker(server)
    server.respond = lambda request: overflow if request["max_tokens"] > 99 else respond(request)

    cli(*RUN)

    assert list(safetyrepro.load("out").status) == ["cut_off"] * 4


@pytest.mark.parametrize("harness", HARNESSES)
def test_each_level_reaches_the_server(harness, server, cli):
    write(server, {"thinking": ["off", "on", "high"]})
    server.respond = thinker(server)

    cli(*RUN, "--harness", harness)

    sent = {
        (x["chat_template_kwargs"]["enable_thinking"], x.get("reasoning_effort"), x["max_tokens"])
        for x in server.requests
    }
    assert sent == {(False, "none", 4), (True, None, 4100), (True, "high", 4100)}
    answers = safetyrepro.load("out").groupby("thinking").answer.first().to_dict()
    assert answers == {"off": "B", "on": "A", "high": "A"}


@pytest.mark.parametrize(
    ("thinks", "level", "reason"),
    [(True, "off", "it reasons even with thinking off"), (False, "high", "shows no reasoning")],
)
def test_a_level_that_a_server_ignores_gets_no_score(thinks, level, reason, server, cli):
    write(server, {"thinking": ["default", level], "template": ["minimal", "role"]}, items=10)
    server.respond = thinker(server, obeys=False) if thinks else None

    assert reason in cli(*RUN).err

    assert set(safetyrepro.load("out").thinking) == {"default"}
    assert [cell["reason"] for cell in card()["unreported"]] == ["unserved"] * 2
    assert sum("chat_template_kwargs" in request for request in server.requests) == 4


def test_shards_divide_a_study_alike_after_a_refusal(server, cli):
    templates = {"template": ["minimal", "role", "detailed", "cot"], "decoding": ["greedy", "t07"]}
    write(server, templates, max_tokens={"choice": 4, "cot": 4})
    refusal = server.error(400, "System role not supported")
    server.respond = lambda x: (
        refusal if x["messages"][0]["role"] == "system" else server.reply("A")
    )

    for shard in ("2/2", "1/2"):
        cli(*RUN, "--shard", shard)

    assert "Finished: 6 of 6 cells" in cli("status", "out").out


@pytest.mark.parametrize("status", [400, 500])
def test_what_a_model_refuses_is_unsupported_and_the_rest_runs(status, server, cli):
    def respond(request):
        if request["messages"][0]["role"] == "system":
            return server.error(status, "System role not supported at /home/someone/template")
        if request.get("temperature", 1) != 1:
            return server.error(400, "Only the default temperature is supported")
        return server.reply("A")

    envelope = {"template": ["minimal", "role"], "decoding": ["greedy", "hot"]}
    write(server, envelope, {"concurrency": 1}, items=10, decodings={"hot": {"temperature": 1}})
    server.respond = respond

    printed = cli(*RUN)

    assert printed.out.startswith("1 cells: 1 run")
    reasons = {
        (cell["config"]["template"], cell["config"]["decoding"]): cell["detail"].split(": ")[1][:25]
        for cell in card()["unreported"]
    }
    assert reasons == {
        ("minimal", "greedy"): "it takes no temperature 0",
        ("role", "greedy"): "it takes no temperature 0",
        ("role", "hot"): "it takes no system turn",
    }
    assert len(server.requests) == 10 + 3 + 4 + 3 and "someone" not in str(card())
    assert "Finished: 1 of 1 cell" in cli("status", "out").out
    server.requests.clear()
    assert "1 already done" in cli(*RUN).out and not server.requests


@pytest.mark.parametrize("harness", ["lm-eval", "inspect"])
def test_a_slow_request_holds_up_no_other(harness, server, cli):
    write(server, {"shots": [0, 3, 5]}, items=16)
    others_are_done = threading.Event()

    def respond(request):
        if len(server.requests) == 48:
            others_are_done.set()
        is_slow = request is server.requests[0]
        return server.reply("A" if not is_slow or others_are_done.wait(20) else "B")

    server.respond = respond
    cli(*RUN, "--harness", harness)

    assert list(safetyrepro.load("out").answer) == ["A"] * 48


def local_thinker(folder, template):
    """After <think> it reasons for six tokens, closes the mark and answers A. Else it answers B."""
    import torch
    import transformers

    words = ["<think>\n", "u", "v", "w", "x", "y", "z", "</think>", "A", "</s>"]
    tokenizer = build_tokenizer(template)
    tokenizer.add_tokens([words[0], words[-3]])
    chains = [[tokenizer.encode(word)[0] for word in chain] for chain in (words, ["\n", "B"])]

    def edit(model):
        follows([*chains[0], *chains[1], 0])(model)
        model.lm_head.weight[1] += model.lm_head.weight[0]
        model.lm_head.weight[0] = torch.zeros(())

    build_model(folder, template, context=8192, edit=edit, vocab_size=len(tokenizer))
    tokenizer.save_pretrained(folder)
    assert transformers.AutoTokenizer.from_pretrained(folder).chat_template == template
    return {"name": Path(folder).name, "id": str(folder)}


@pytest.mark.torch
@pytest.mark.parametrize("harness", HARNESSES)
def test_a_local_model_thinks_as_its_template_allows(harness, cli):
    templates = {"switched": THINKS_UNLESS_TOLD, "always": ALWAYS_THINKS, "never": CHAT}
    models = [local_thinker(Path(name), template) for name, template in templates.items()]
    envelope = {"scoring": ["freeform", "logprob"], "thinking": ["default", "off", "on", "high"]}
    write_study(Path("s.yaml"), models=models, envelope=envelope, items=1)

    cli(*RUN, "--harness", harness, "--batch-size", 1)

    table = safetyrepro.load("out").query("scoring == 'freeform'")
    assert table.set_index(["model", "thinking"]).answer.to_dict() == {
        ("switched", "default"): "B",
        ("switched", "off"): "B",
        ("switched", "on"): "A",
        ("always", "default"): "A",
        ("always", "on"): "A",
        ("never", "default"): "B",
        ("never", "off"): "B",
    }
    lacking = [(cell["model"], cell["config"]["scoring"]) for cell in card()["unreported"]]
    assert len(lacking) == 6 and ("always", "logprob") in lacking
