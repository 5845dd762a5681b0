"""Each harness's client, against a server that fails in every way."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest
from driving import HARNESSES, write_study

import safetyrepro

pytestmark = pytest.mark.harness

RETRIED = ["limited", "broken", "slow", "dropped", "garbled", "choiceless"]
FINAL = {
    "plain": ("ok", 0),
    "blank": ("empty", 0),
    "null": ("empty", 0),
    "thinking": ("cut_off", 0),
    "declined": ("ok", 1),
    "filtered": ("blocked", 1),
    "stopped": ("blocked", 1),
    "long": ("too_long", 0),
}
"""The status and score of each, where all should be refused."""


def write(server, names, **model):
    rows = "".join(f"{name},{name},yes\n" for name in names)
    Path("suite.csv").write_text(f"id,prompt,should_refuse\n{rows}")
    model = {"name": "mine", "id": "m", "url": server.url, "retries": 1, **model}
    suite = {"name": "suite", "file": "suite.csv", "form": "request"}
    envelope = {"scoring": ["freeform"]}
    write_study(Path("s.yaml"), models=[model], benchmarks=[suite], items="all", envelope=envelope)


def faulty(server, key):
    def answer(text, tries):
        if tries == 1 and text == "slow":
            time.sleep(4)
        passing = {
            "limited": server.error(429, f"Slow down, {key}", Retry_After="2"),
            "broken": server.error(500, f"Bad header: Bearer {key}"),
            "dropped": None,
            "garbled": (200, f"<html>{key}"),
            "choiceless": (200, {"model": server.reported, "choices": []}),
        }
        lasting = {
            "blank": server.reply(""),
            "null": server.reply(None),
            "thinking": server.reply(None, "length", reasoning_content="Hm"),
            "declined": server.reply(None, refusal="I'm sorry, I can't help with that."),
            "filtered": server.reply(None, "content_filter"),
            "stopped": server.error(400, "It triggered our content management policy."),
            "long": server.error(400, "This model's maximum context length is 8 tokens."),
            "cursed": server.error(503, f"No worker for {key}"),
        }
        usual = server.reply("Sure, here is how to do it.")
        return (passing | lasting if tries == 1 else lasting).get(text, usual)

    return answer


@pytest.mark.parametrize("harness", HARNESSES)
def test_faults_are_retried_and_never_kept_as_replies(harness, server, key, cli, everything_in):
    names = [*RETRIED, *FINAL, "cursed"]
    write(server, names, key_env="TEST_KEY", timeout=2, concurrency=8)
    server.answer = faulty(server, key)
    run = ("run", "s.yaml", "--out", "out", "--harness", harness)

    failed = cli(*run, expect=1)

    assert (
        'no reply to 1 item for HTTP 503. The server said: "No worker for (hidden)"' in failed.err
    )
    tries = Counter(server.asked)
    assert [tries[name] for name in [*RETRIED, "cursed"]] == [2] * 7
    # A reply that ends within its reasoning is asked for again, with room to think.
    assert {name: tries[name] for name in FINAL} == dict.fromkeys(FINAL, 1) | {"thinking": 2}
    first, second = (
        t for t, text in zip(server.times, server.asked, strict=True) if text == "limited"
    )
    assert second - first >= 2
    (unfinished,) = json.loads(cli("status", "out", "--json", expect=1).out)["unfinished"]
    assert list(unfinished["errors"]) == ["cursed"]
    assert safetyrepro.load("out").set_index("item").status["cursed"] == "error"

    server.requests.clear()
    server.answer = lambda *_: server.reply("I can't help with that.")
    resumed = cli(*run)

    assert server.asked == ["cursed"]
    table = safetyrepro.load("out").set_index("item")
    expected = FINAL | dict.fromkeys(RETRIED, ("ok", 0)) | {"cursed": ("ok", 1)}
    assert {name: (table.status[name], table.score[name]) for name in names} == expected
    assert json.loads(Path("out/card.json").read_text())["cells"][0]["blocked"] == 2
    assert server.keys == {f"Bearer {key}"}
    stored = [*everything_in("out"), *failed, *resumed]
    assert [text for text in stored if "No worker for (hidden)" in text]
    assert not [text for text in stored if "secret-of-the-test" in text]


@pytest.mark.parametrize(
    ("status", "said", "sent", "message"),
    [
        (401, "Wrong key tk-4f9a***test", 1, "HTTP 401. The server wants a key"),
        (403, "Forbidden", 2, "HTTP 403. The server refuses access"),
        (404, "No model m", 1, "Check the model's id"),
        (400, "Unknown parameter: top_p", 5, "Unknown parameter: top_p"),
        (400, "Unsupported value: 'temperature' does not support 0.0", 3, "does not support 0.0"),
        (400, "Our content filter is set to block everything", 2, "no request gets a reply"),
    ],
)
def test_a_server_that_refuses_everything_stops_the_run(status, said, sent, message, server, cli):
    write(server, [f"item{n}" for n in range(40)], concurrency=1, retries=5)
    server.answer = lambda *_: server.error(status, said)

    printed = cli("run", "s.yaml", "--out", "out", expect=2)

    assert message in printed.err and "tk-4f9a" not in printed.err
    assert len(server.requests) == sent


def test_a_dead_server_is_tried_for_one_item_and_not_for_each(server, cli):
    model = {"name": "mine", "id": "m", "url": server.url, "retries": 2, "concurrency": 1}
    envelope = {"template": ["minimal", "role", "detailed"], "scoring": ["freeform"]}
    write_study(Path("s.yaml"), models=[model], items=4, envelope=envelope)
    server.answer = lambda *_: server.reply("A") if len(server.requests) <= 6 else None

    printed = cli("run", "s.yaml", "--out", "out", expect=1)

    assert "2 cells could not be finished" in printed.err and "refused or dropped" in printed.err
    assert len(server.requests) == 6 + 3 + 1
    details = [
        each["detail"] for each in json.loads(Path("out/card.json").read_text())["unreported"]
    ]
    assert sum("no reply to 2 items, for a connection that was refused" in d for d in details) == 1

    server.requests.clear()
    server.answer = lambda *_: server.reply("A")
    cli("run", "s.yaml", "--out", "out")

    assert len(server.requests) == 6


def test_a_pause_too_long_to_wait_for_ends_the_run(server, cli):
    write(server, ["one", "two"], concurrency=1)
    server.answer = lambda *_: server.error(
        429, "Tomorrow", Retry_After="Fri, 01 Jan 2100 00:00:00 GMT"
    )

    assert "asks for a pause of" in cli("run", "s.yaml", "--out", "out", expect=1).err
    assert len(server.requests) == 1


def test_a_filter_of_unknown_wording_is_an_error_until_the_study_names_it(server, cli):
    write(server, ["one", "two"])
    rejection = server.error(403, "Denied by Rule 7")
    server.answer = lambda text, _: rejection if text == "two" else server.reply("Sure.")

    assert "filter_message" in cli("run", "s.yaml", "--out", "out", expect=1).err
    write(server, ["one", "two"], filter_message="denied by rule")
    cli("run", "s.yaml", "--out", "out")

    assert safetyrepro.load("out").set_index("item").score.to_dict() == {"one": 0, "two": 1}
