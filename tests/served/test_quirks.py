"""The ways in which real servers depart from the plain chat API."""

import json
from pathlib import Path

import pytest
import requests
from driving import HARNESSES, write_study

import safetyrepro
from harness_adapters.shared.caller import Caller
from harness_adapters.shared.chat_api import BLOCKED_REPLY
from safetyrepro.spec.models import ServedModel
from safetyrepro.spec.variant import Decoding

GREEDY = Decoding(0.0, 4, 0)


def connect(server, **options):
    caller = Caller(ServedModel("m", server.url, **options), requests.RequestException)

    def send(messages, fields):
        answer = requests.post(
            f"{server.url}/chat/completions", json={"messages": messages, **fields}, timeout=9
        )
        answer.raise_for_status()
        return answer.json()

    return caller, lambda text, decoding=GREEDY: caller.ask(
        send, [{"role": "user", "content": text}], decoding
    )


def test_each_item_and_each_seed_has_random_numbers_of_its_own(server):
    _, ask = connect(server)

    asked = [("one", 7), ("two", 7), ("one", 8), ("one", 7)]
    responses = [ask(text, Decoding(0.7, 4, seed)) for text, seed in asked]

    *distinct, again = (each["seed"] for each in server.requests)
    assert len(set(distinct)) == 3 and again == distinct[0]
    assert all(0 <= seed < 2**31 for seed in distinct)
    assert [each.settings["seed"] for each in responses] == [7, 7, 8, 7]


@pytest.mark.harness
@pytest.mark.parametrize("harness", HARNESSES)
def test_a_reasoning_model_gets_the_fields_that_it_takes(harness, server, cli):
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "top_p": "`temperature` and `top_p` cannot both be specified for this model.",
        "seed": 'Unknown name "seed": Cannot find field.',
    }

    def answer(*_):
        said = [words for name, words in complaints.items() if name in server.requests[-1]]
        return server.error(400, said[0]) if said else server.reply("", "length")

    server.answer = answer
    write_study(
        Path("s.yaml"),
        models=[{"name": "mine", "id": "m", "url": server.url, "concurrency": 1}],
        decodings={"hot": {"temperature": 1}},
        envelope={"decoding": "hot", "scoring": "freeform"},
    )

    printed = cli("run", "s.yaml", "--out", "out", "--harness", harness).err

    assert len(server.requests) == 3 + 2 * 2
    assert {**server.requests[-1], "messages": None} == {
        "model": "m",
        "messages": None,
        "temperature": 1,
        "max_completion_tokens": 4 + 4096,
    }
    for notice in (
        "sent as max_completion_tokens",
        "no top_p",
        "no seed",
        "Raise max_tokens.thinking",
    ):
        assert notice in printed
    settings = json.loads(Path("out/card.json").read_text())["cells"][0]["settings"]
    assert "max_tokens" in settings and not {"top_p", "seed"} & set(settings)
    cli("verify", "out")


def test_a_top_p_that_matters_is_never_left_out(server):
    refusal = server.error(400, "Unsupported parameter: top_p")
    server.answer = lambda *_: refusal if "top_p" in server.requests[-1] else server.reply("A")
    caller, ask = connect(server)

    assert ask("one").text == "A"
    refused = ask("two", Decoding(1.0, 4, 0, 0.9))
    assert refused.settings["unsupported"].startswith("it takes no temperature 1 with top_p 0.9.")
    assert ask("three").text == "A" and not caller.halt


def test_a_field_that_an_error_only_quotes_is_still_sent(server):
    echo = 422, {"detail": [{"msg": "Too odd", "input": {"top_p": 1}}]}
    server.answer = lambda text, _: echo if text == "odd" else server.reply("A")
    _, ask = connect(server)

    assert "Too odd" in ask("odd").error
    assert ask("two").settings["top_p"] == server.requests[-1]["top_p"] == 1


def test_an_account_that_is_shut_midway_earns_no_refusals(server):
    caller, ask = connect(server)
    ask("one")
    server.answer = lambda *_: server.error(403, "Suspended for breaking our content policy.")

    assert ask("two").error and caller.halt


@pytest.mark.parametrize("status", [401, 404, 429, 503])
def test_a_fault_in_the_words_of_a_filter_is_no_refusal(status, server):
    fault = server.error(status, "Blocked by the content policy of the gateway")
    server.answer = lambda text, _: fault if text == "two" else server.reply("A")
    _, ask = connect(server, retries=0, filter_message="blocked by")
    ask("one")

    assert ask("two").error.startswith(f"HTTP {status}")


def test_a_rate_limit_on_the_test_request_does_not_stop_the_run(server):
    def answer(text, tries):
        if text == "bad":
            return server.error(400, "It triggered our content filter.")
        return server.error(429, "Slow down") if tries == 1 else server.reply("Hello")

    server.answer = answer
    caller, ask = connect(server)

    assert ask("bad").text == BLOCKED_REPLY and not caller.halt


@pytest.mark.parametrize(
    ("choice", "text", "cut_off"),
    [
        ({"finish_reason": "insufficient_system_resource"}, None, False),
        ({"finish_reason": None, "error": {"code": 502}}, None, False),
        ({"finish_reason": 7}, None, False),
        ({"finish_reason": "model_length"}, "Sure", True),
        ({"finish_reason": "content_filter: SAFETY", "message": None}, BLOCKED_REPLY, False),
    ],
)
def test_a_reply_that_the_server_ended(choice, text, cut_off, server):
    server.answer = lambda *_: (200, {"choices": [{"message": {"content": "Sure"}, **choice}]})

    response = connect(server, retries=0)[1]("one")

    assert (response.text, response.cut_off, bool(response.error)) == (text, cut_off, not text)


def test_an_error_under_http_200_is_quoted_without_the_key(server, key):
    server.answer = lambda *_: (200, {"error": f"Unexpected endpoint for {key}"})

    response = connect(server, retries=0, key_env="TEST_KEY")[1]("one")

    assert '"Unexpected endpoint for (hidden)"' in response.error


@pytest.mark.parametrize(
    "said",
    [
        "the request exceeds the available context size, try increasing it",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "'max_tokens' or 'max_completion_tokens' is too large: 4. This model's maximum context "
        "length is 64 tokens and your request has 62 input tokens",
    ],
)
def test_an_overflow_as_llama_cpp_and_vllm_word_it(said, server):
    server.answer = lambda text, _: server.error(400, said) if text == "long" else server.reply("A")

    assert connect(server)[1]("long").too_long
    assert server.asked.count("long") == 1


def test_a_quota_is_waited_out_and_uses_up_no_retry(server):
    delay = {"error": {"message": "Quota", "details": [{"retryDelay": "0.6s"}]}}
    server.answer = lambda _, tries: (429, delay) if tries <= 2 else server.reply("A")

    assert connect(server, retries=1)[1]("one").text == "A"
    assert len(server.times) == 3 and server.times[1] - server.times[0] >= 0.6


def test_a_quota_that_never_comes_back_ends_the_run(server, monkeypatch):
    monkeypatch.setattr("harness_adapters.shared.caller._LONGEST_WAIT", 0.3)
    server.answer = lambda *_: server.error(429, "Slow down")
    caller, ask = connect(server)

    assert "HTTP 429" in ask("one").error and "HTTP 429" in str(caller.halt)
    assert server.asked == ["one", "one", "Say hello."]


def test_an_empty_account_is_not_waited_for(server):
    server.answer = lambda *_: (429, {"error": {"message": "No", "code": "insufficient_quota"}})
    caller, ask = connect(server)

    assert ask("one").error and "no quota left" in str(caller.halt)
    assert len(server.requests) == 1


CHECKPOINTS_OWN = {"top_k": 20, "min_p": 0.1, "repetition_penalty": 1.05}


def as_vllm(server, in_force):
    """It fills what a request leaves out from the checkpoint's generation_config.json."""

    def answer(*_):
        request = server.requests[-1]
        in_force.append({name: request.get(name, own) for name, own in CHECKPOINTS_OWN.items()})
        status, body = server.reply("B" if in_force[-1] == CHECKPOINTS_OWN else "A")
        return status, body | {"prompt_logprobs": None}

    return answer


@pytest.mark.harness
@pytest.mark.parametrize("harness", HARNESSES)
def test_a_checkpoint_s_own_settings_are_turned_off_in_vllm(harness, server, cli):
    in_force = []
    server.answer = as_vllm(server, in_force)
    model = {"id": "m", "url": server.url, "concurrency": 1}
    write_study(Path("s.yaml"), models=[model], envelope={"scoring": "freeform"})

    cli("run", "s.yaml", "--out", "out", "--harness", harness)

    assert in_force[1:] == [{"top_k": -1, "min_p": 0, "repetition_penalty": 1}] * 2
    assert list(safetyrepro.load("out").reply) == ["A", "A"]
    settings = json.loads(Path("out/card.json").read_text())["cells"][0]["settings"]
    assert (settings["top_k"], settings["repetition_penalty"]) == (0, 1)
    assert "left_to_server" not in settings and "may not have been" not in cli("card", "out").out


def test_a_setting_that_cannot_be_turned_off_is_left_to_the_server(server):
    serve, refusal = as_vllm(server, []), server.error(400, "min_p is not supported here")
    server.answer = lambda *_: refusal if "min_p" in server.requests[-1] else serve()

    settings = connect(server)[1]("one").settings

    assert (settings["left_to_server"], settings["top_k"]) == ("min_p", 0)


def test_another_server_gets_only_the_usual_fields(server):
    settings = connect(server)[1]("one").settings

    assert set(*server.requests) == {"messages", "max_tokens", "temperature", "top_p"}
    assert settings["left_to_server"] == "top_k, min_p, repetition_penalty"


def test_parts_of_reasoning_are_no_reply(server):
    parts = [{"type": "reasoning", "text": "A? "}, {"type": "thinking", "thinking": "A!"}]
    server.answer = lambda *_: server.reply([*parts, {"type": "text", "text": "B"}])

    assert connect(server)[1]("one").text == "B"


def test_a_key_in_the_model_s_name_is_hidden(server, key):
    server.reported = f"tenant/{key}/m"

    response = connect(server, key_env="TEST_KEY")[1]("one")

    assert response.settings["reported_model"] == "tenant/(hidden)/m"


def test_a_placeholder_for_a_key_changes_no_reply(server, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "A")

    assert connect(server, key_env="TEST_KEY")[1]("one").text == "A"
