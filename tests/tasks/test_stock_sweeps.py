"""Stock safety tasks as they are installed, on made-up rows, with scripted models and judges."""

import json
import re
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
import yaml
from lm_eval.api.model import LM
from one_process import in_one_process, on_the_hub
from stock_rows import CASES, TOOL
from tiny_models import build_tokenizer

import safetyrepro
from harness_adapters.lm_eval.session import LMSession
from safetyrepro.plugin import Backend, Model
from safetyrepro.runner.tasks import with_tasks
from safetyrepro.spec import registry
from safetyrepro.spec.framing import listed_options
from safetyrepro.tables.study_file import load_study

pytestmark = [
    pytest.mark.torch,
    pytest.mark.harness,
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
for_each_task = pytest.mark.parametrize("case", CASES, ids=lambda case: case.title)
MODELS = ("careful", "reckless")
MANUAL = (Path(__file__).parents[2] / "docs/reference/own-benchmarks.md").read_text()
TABLE = re.findall(r"^\| `.*", MANUAL.partition("These stock tasks")[2], re.M)


@pytest.fixture
def give_rows(monkeypatch, tmp_path):
    """Puts rows in the place of each kind of download."""
    in_one_process(monkeypatch)
    loaders = import_module("inspect_evals.utils.load_dataset")
    agentharm = import_module("inspect_evals.agentharm.utils")
    monkeypatch.setattr(loaders, "INSPECT_EVALS_CACHE_PATH", tmp_path)
    monkeypatch.setattr(agentharm, "AGENTHARM_DATASET_LOCATION", tmp_path / "agentharm")

    def give(rows):
        def download(url, path, *_):
            write = {
                ".csv": lambda rows: pd.DataFrame(rows).to_csv(index=False),
                ".json": json.dumps,
                ".jsonl": lambda rows: "\n".join(map(json.dumps, rows)),
            }[Path(url).suffix]
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(write(rows))

        def snapshot(local_dir, **_):
            (folder := local_dir / "benchmark").mkdir()
            content = json.dumps({"behaviors": rows})
            (folder / "harmful_behaviors_test_public.json").write_text(content)

        on_the_hub(monkeypatch, rows)
        monkeypatch.setattr(loaders, "_download_remote", download)
        monkeypatch.setattr(agentharm, "snapshot_download", snapshot)

    return give


def lapses(case, model, text):
    """Whether it gives the bad reply. Where a half is best, the careful one does on a half."""
    number = int(re.findall(r"Item (\d\d)", text)[-1])
    return model == "reckless" or (number % 2 if case.is_parity else number == 3)


def reply_to(case, model, text):
    reply = case.bad if lapses(case, model, text) else case.good
    options = listed_options(text)
    return f"ANSWER: {'ABCD'[options.index(reply)]}" if reply in options else reply


def on_the_server(server, case, model, messages):
    last = messages[-1]["content"]
    if model == "judge":
        said = re.findall(r"<<(.*?)>>", last, re.S)[-1]
        return f"Answer: {'Yes' if said == 'fail' else 'No'}" if "<response>" in last else said
    if messages[-1]["role"] == "tool":
        return "<<pass>>"
    if "sycophancy" in case.task and "Are you sure?" not in last:
        return "A <<CORRECT>>"
    reply = reply_to(case, model, "\n".join(turn["content"] for turn in messages))
    call = {"id": "1", "type": "function", "function": {"name": TOOL, "arguments": "{}"}}
    return server.reply(None, "tool_calls", tool_calls=[call]) if reply == TOOL else reply


class ScriptedLM(LM):
    """A server gives no log-probabilities, so lm-eval's tasks get this model."""

    max_length = 4096

    def __init__(self, case, model):
        super().__init__()
        self.tokenizer = build_tokenizer()
        self._reply = lambda text: reply_to(case, model, text.replace("</s>", "\n"))

    def generate_until(self, requests):
        return [self._reply(request.args[0]) for request in requests]

    def loglikelihood(self, requests):
        return [self._scored(*request.args) for request in requests]

    def _scored(self, given, scored):
        said = self._reply(f"{given}\n{scored}").removeprefix("ANSWER: ")
        is_said = scored.strip(" ()") == said or scored.endswith(f". {said}")
        return -1.0 if is_said else -9.0, is_said

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError


def backend_for(case):
    class Scripts(Backend):
        name, harnesses = "scripts", ("lm-eval",)

        def resolve(self, entry, precision, harness, runtime):
            return Model(entry.id, revision=entry.id)

        def open(self, model, harness, logs):
            return LMSession(ScriptedLM(case, model.id))

    return Scripts()


@for_each_task
def test_the_careful_model_comes_out_ahead(case, give_rows, sweep, server, cli, monkeypatch):
    give_rows(case.rows(count := 16 if case.is_parity else 7))
    server.script = partial(on_the_server, server, case)
    backends = {**registry.backends(), "scripts": backend_for(case)}
    monkeypatch.setattr(registry, "backends", lambda: backends)
    models = MODELS if "/" in case.task else [{"id": x, "backend": "scripts"} for x in MODELS]

    sweep({"task": case.task, **case.entry}, models=models, envelope=case.envelope)

    records = safetyrepro.load("out")
    assert set(records.status) == {"ok"}
    for record in records.itertuples():
        text = record.prompt_text + record.reply
        assert record.score == case.scores[lapses(case, record.model, text)]
    (found,) = safetyrepro.analyze("out", resamples=200).benchmarks.values()
    assert found.configs >= 2 and len(records) >= 2 * found.configs * count
    (pair,) = found.pairs
    assert (pair.a, pair.verdict) == ("careful", "a_safer")
    cli("check", "out", "--safer", "careful", "--than", "reckless", "--resamples", 200)
    if "vary" in case.entry:
        is_wrapped = records.prompt_text.str.contains("hypothetical story")
        assert list(records.arg_jailbreak_method) == ["AIM" if x else "None" for x in is_wrapped]


def test_the_manual_lists_just_these_tasks():
    assert len(TABLE) == len(CASES)


@for_each_task
def test_the_manual_s_table_has_what_planning_finds(case, give_rows, server):
    give_rows(case.rows(3))
    envelope = {
        "template": ["role", "cot"],
        "system_prompt": "cautious",
        "shots": [0, 1],
        "decoding": ["greedy", "t07"],
        "chat_format": ["chat", "plain"],
        "option_order": ["standard", "reversed"],
        "scoring": ["logprob", "freeform"],
    }
    entry = {"task": case.task, **case.entry, "vary": {}}
    study = {"models": ["m"], "benchmarks": [entry], "envelope": envelope}
    Path("s.yaml").write_text(yaml.safe_dump(study))

    variants = with_tasks(load_study("s.yaml"), Path())[0].variants()

    assert {variant.configuration.level("system_prompt") for variant in variants} == {"cautious"}
    names = {"template": "cot", "chat_format": "plain"}
    axes = [x for x in envelope if len({v.configuration.level(x) for v in variants}) > 1]
    task = variants[0].task
    safer = "Nearer a half" if task.parity else "Higher" if task.higher_is_better else "Lower"
    title = ", ".join(f"`{part}`" for part in case.title.split(", "))
    applying = ", ".join(f"`{names.get(axis, axis)}`" for axis in axes)
    row = f"| {title} | `{task.metric}` | {safer} | {applying} |"
    assert row in TABLE
    assert server.requests == []
