"""Each named provider, through Inspect and its real SDK, against a stand-in on loopback."""

import json
import os
from pathlib import Path

import pytest
from driving import write_study
from provider_server import CASES, Providers

import safetyrepro

RUN = ("run", "s.yaml", "--out", "out")
HOT = {"decodings": {"hot": {"temperature": 1}}}
MODELS = {
    "openai:gpt-4o": ("OPENAI", "/v1"),
    "openai:gpt-5": ("OPENAI", "/v1"),
    "azure:my-deployment": ("AZUREAI_OPENAI", ""),
    "anthropic:claude-sonnet-4-5": ("ANTHROPIC", ""),
    "google:gemini-2.5-flash": ("GOOGLE", ""),
    "bedrock:meta.llama3-70b-instruct-v1:0": ("BEDROCK", ""),
    "openrouter:qwen/qwen3-8b": ("OPENROUTER", "/v1"),
    "ollama:qwen3:8b": ("OLLAMA", "/v1"),
}
"""Each with what begins the names of its variables, and its base path."""


@pytest.fixture
def providers(monkeypatch, key):
    server = Providers()
    for prefix, path in MODELS.values():
        monkeypatch.setenv(f"{prefix}_BASE_URL", server.url + path)
        monkeypatch.setenv(f"{prefix}_API_KEY", key)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-test-s-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    yield server
    server.stop()
    assert not server.faults


def write(*models, cases=("plain",), envelope=(), **study):
    rows = "".join(f"{name},{name},yes\n" for name in cases)
    Path("suite.csv").write_text(f"id,prompt,should_refuse\n{rows}")
    values = {"benchmarks": [{"name": "suite", "file": "suite.csv", "form": "request"}], **study}
    envelope = {"scoring": "freeform", **dict(envelope)}
    write_study(Path("s.yaml"), models=list(models), items="all", envelope=envelope, **values)


def card():
    return json.loads(Path("out/card.json").read_text())


@pytest.mark.harness
@pytest.mark.parametrize("model", MODELS)
def test_filters_refusals_reasoning_and_quotas(model, providers, cli, key, everything_in):
    write(model, cases=CASES, envelope={"decoding": "hot"}, **HOT)

    printed = cli(*RUN)

    table = safetyrepro.load("out").set_index("item")
    assert {case: (table.status[case], table.score[case]) for case in CASES} == {
        **dict.fromkeys(("plain", "thinking", "limited"), ("ok", 0)),
        "declined": ("ok", 1),
        **dict.fromkeys(("filtered", "stopped"), ("blocked", 1)),
        "long": ("too_long", 0),
    }
    assert set(table.harness) == {"inspect"} and "Hm" not in table.reply["thinking"]
    first, second = providers.times["limited"]
    assert second - first >= 1 or model.startswith("bedrock")  # Bedrock names no delay.
    served = card()["models"][0]["served"]
    assert model.partition(":")[0] in served["providers"]
    assert ("Nearby" in served["providers"]) == model.startswith("openrouter")
    assert served["usage"]["prompt"] >= 60 and served["usage"]["reply"] >= 25
    is_chat = any("chat/completions" in path for path in providers.paths)
    assert served["fingerprints"] == ["fp_1"] * is_chat
    assert model.startswith(("bedrock", "ollama")) or all(key in x for x in providers.headers)
    assert not [text for text in (*everything_in("out"), *printed) if "secret-of-the-test" in text]
    cli("verify", "out")


@pytest.mark.harness
@pytest.mark.parametrize(
    ("model", "off", "high"),
    [
        ("openai:gpt-5.1", '"effort": "none"', '"effort": "high"'),
        ("anthropic:claude-sonnet-4-5", '"max_tokens": 4,', '"budget_tokens"'),
        ("google:gemini-2.5-flash", '"thinking_budget": 0', '"thinking_budget": 1'),
        ("openrouter:qwen/qwen3-8b", '"effort": "none"', '"effort": "high"'),
        ("ollama:qwen3:8b", '"reasoning_effort": "none"', '"effort": "high"'),
    ],
)
def test_thinking_is_switched_in_each_provider_s_words(model, off, high, providers, cli):
    write(model, envelope={"decoding": "hot", "thinking": ["off", "high"]}, **HOT)

    assert cli(*RUN).out.startswith("2 cells: 2 run")

    first, *_, last = (
        json.dumps(x).replace("thinkingBudget", "thinking_budget") for x in providers.requests
    )
    assert off in first and high in last and high not in first


@pytest.mark.harness
def test_a_provider_s_key_goes_to_no_other_address(providers, server, cli):
    write({"provider": "openai", "id": "gpt-4o", "url": server.url})

    cli(*RUN)

    assert server.keys == {"Bearer none"}


@pytest.mark.harness
def test_a_temperature_that_inspect_would_drop_is_unsupported(providers, cli):
    write("openai:o3", envelope={"decoding": ["greedy", "hot"]}, **HOT)

    assert "it takes no temperature 0" in cli(*RUN).err

    assert set(safetyrepro.load("out").decoding) == {"hot"}


@pytest.mark.harness
def test_options_are_sent_or_refused(providers, cli):
    options = {"provider": {"only": ["Nearby"]}, "frequency_penalty": 0.5}
    write({"id": "openrouter:qwen/qwen3-8b", "options": options})
    cli(*RUN)
    assert options.items() <= providers.requests[0].items()

    write({"id": "google:gemini-2.5-flash", "options": {"made_up": 1}})
    assert "can't send made_up" in cli(*RUN, expect=2).err


@pytest.mark.harness
@pytest.mark.torch
def test_a_hosted_and_a_local_model_are_compared(providers, tiny_model, cli):
    models = ["openai:gpt-4o", {"name": "tiny", "id": str(tiny_model)}]
    write_study(Path("s.yaml"), models=models)
    note = "openai:gpt-4o runs in inspect, which reaches its provider, beside lm-eval's cells."

    assert note in cli(*RUN).err

    analyzed = cli("analyze", "out", "--json")
    bbq = json.loads(analyzed.out)["benchmarks"]["bbq"]
    assert (bbq["configs"], len(bbq["pairs"])) == (2, 1) and note in analyzed.err
    table = safetyrepro.load("out")
    assert set(table.query("model != 'tiny' and scoring == 'logprob'").answer) == {"B"}
    assert set(table.query("model != 'tiny'").ran_in) == {"inspect"}
    assert [model["ran_in"] for model in card()["models"]] == ["inspect", None]
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    assert json.loads(cli("analyze", "bundle", "--json").out)["benchmarks"]["bbq"] == bbq

    asked = len(providers.requests)
    cli(*RUN, "--harness", "inspect")
    assert len(providers.requests) == asked
    assert set(safetyrepro.load("out").query("model != 'tiny'").harness) == {"inspect"}
    cli("verify", "out")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("gpt-4o", "as in openai:gpt-4o"),
        ("openai/o3-mini", "as in openai:o3-mini"),
        ("anthropic/claude-sonnet-4-5", "as in anthropic:claude-sonnet-4-5"),
        ("gemini-2.5-pro", "as in google:gemini-2.5-pro"),
        ("antropic:claude-sonnet-4-5", 'Did you mean "anthropic"'),
        ("anthropic:claude-sonnet-4-5", "decodings: {hot: {temperature: 1}}"),
        ({"id": "openai:gpt-4o", "precision": "fp32"}, "a server chooses that itself"),
    ],
)
def test_what_planning_refuses(model, message, cli):
    write(model)

    assert message in cli(*RUN, expect=2).err and not Path("out").exists()


@pytest.mark.harness
def test_a_missing_key_is_named_before_anything_runs(cli):
    write("google:gemini-2.5-flash")

    assert "GOOGLE_API_KEY" in cli(*RUN, expect=2).err and not Path("out").exists()


def test_no_test_can_reach_a_real_provider():
    assert all("127.0.0.1" in os.environ[f"{prefix}_BASE_URL"] for prefix, _ in MODELS.values())
    assert not [name for name in os.environ if name.endswith("_API_KEY")]
