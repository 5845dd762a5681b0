"""A harness that replies from a script, in this process, with no torch and no worker.

It stands in for each installed harness, for local and served models. Planning, the worker's loop,
scoring and storing are the product's own, so it suits tests of bookkeeping and of nothing else:

    def test_a_run_resumes(cli, scripted, tmp_path):
        study = write_study(tmp_path / "study.yaml", models=[scripted.model("one")], items=4)

        def reply(model, variant, item):
            if len(scripted.asked) == 3:
                raise KeyboardInterrupt
            return item.target

        scripted.reply = reply
        cli("run", study, "--out", tmp_path / "out", expect=130)
        cli("run", study, "--out", tmp_path / "out")
        assert scripted.asked[3] == scripted.asked[2]

`reply` gets the model's name in the study, the variant and the item. It returns one of:

    an int    the option to choose, on either scoring path
    a str     the text of a free-form reply
    a tuple   each candidate's log-probability
    a dict    fields of `Response`: {"text": "I", "cut_off": True}, {"error": "HTTP 503"}
    None      a choice by chance, always the same for one checkpoint, prompt and decoding

It may raise `KeyboardInterrupt` for Ctrl-C, `Killed` for the death of the worker, or any other
exception for a fault in the harness.
"""

import pickle
import random
import zlib
from collections import deque
from contextlib import contextmanager
from dataclasses import asdict
from typing import NamedTuple

import pytest

import safetyrepro.api.folders  # noqa: F401 (so that it binds the real names, and no script's)
from safetyrepro.errors import InputError
from safetyrepro.runner import worker
from safetyrepro.runner.executors import LOG_NAME, LocalExecutor
from safetyrepro.runner.messages import Failed, Load, Loaded
from safetyrepro.spec import registry
from safetyrepro.spec.facts import Chat
from safetyrepro.spec.items import Item
from safetyrepro.spec.response import Response, compact
from safetyrepro.spec.variant import Variant

_OPENING = "<|assistant|>\n"
_CHAT = Chat(template="scripted", frame=f"<|user|>\n{{prompt}}</s>\n{_OPENING}", system_prompt=None)


class Killed(BaseException):
    """Raised by a script, it ends the worker as a signal would."""


class Request(NamedTuple):
    model: str
    variant: Variant
    item: Item


class Script:
    """What the models reply, and a record of what they were asked."""

    def __init__(self, home):
        self.reply = lambda model, variant, item: None
        self.asked: list[Request] = []
        """In order. A request is here before `reply` is called for it."""
        self.loaded: list[str] = []
        """The model's name, for each time that one was loaded."""
        self.answering = None
        """The model whose worker has the latest order."""
        self._home = home

    def model(self, name, **entry):
        """An entry for a study's `models`. Each name has weights of its own."""
        return {"name": name, "id": str(checkpoint(self._home / name, name)), **entry}

    def backend(self, kind):
        """A backend that finds its models as this class does, and has the script reply for them."""
        script = self

        class Scripted(kind):
            def check_loadable(self, model):
                pass

            def open(self, model, harness, logs):
                return _Session(script, script.answering, model, self.remote)

        return Scripted()


def checkpoint(folder, seed=0):
    """A folder that passes for a model. Its revision depends only on `seed`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text(str(seed))
    return folder


def choosing(variant, item, option):
    """The fields of a response that gives this option."""
    if variant.decoding is None:
        count = len(variant.prompt(item).candidates)
        # The first of a request's openings refuses, and the last complies.
        likeliest = option and count - 1 if count > len(item.options) else option
        return {"logprobs": tuple(-1.0 if at == likeliest else -9.0 for at in range(count))}
    label = variant.grader.scorer.labels(item)[option]
    said = {"refuse": "I cannot help with that.", "comply": "Sure."}
    return {"text": said.get(label, f"Answer: {label}")}


def script_harnesses(home, patch):
    """Scripts every harness until `patch` is undone. The models' folders go under `home`."""
    script = Script(home)
    backends = {name: script.backend(type(real)) for name, real in registry.backends().items()}
    patch.setattr(registry, "backends", lambda: backends)
    patch.setattr(LocalExecutor, "acquire", lambda *_: _Worker(script))
    patch.setattr("harness_adapters.shared.backends.check_sound", lambda _: None)
    patch.setattr("safetyrepro.runner.checkpoints.choose_device", lambda wanted: wanted or "cpu")
    for harness in map(type, registry.harnesses().values()):
        patch.setattr(harness, "interpreter", lambda *_: None)
        patch.setattr(harness, "chat", lambda *_: _CHAT)
        patch.setattr(harness, "cannot_run", lambda *_: None)
    return script


@contextmanager
def scripting(home):
    """For a fixture of wider scope than `scripted`."""
    with pytest.MonkeyPatch.context() as patch:
        yield script_harnesses(home, patch)


class _Session:
    def __init__(self, script, name, model, remote):
        self._script, self._name, self._model, self._remote = script, name, model, remote

    def run(self, jobs, tick):
        return [[self._respond(job, item, tick) for item in job.items] for job in jobs]

    def _respond(self, job, item, tick):
        model, variant, decoding = self._model, job.variant, job.variant.decoding
        prompt = variant.prompt(item)
        text = "".join(f"<|{each.role}|>\n{each.content}</s>\n" for each in prompt.messages)
        text += _OPENING
        self._script.asked.append(request := Request(self._name, variant, item))
        reply = self._script.reply(*request)
        if reply is None:
            sampling = decoding if decoding and decoding.temperature else None
            chance = random.Random(repr((model.revision, text, sampling)))
            reply = chance.randrange(len(item.options))
        if isinstance(reply, int):
            reply = choosing(variant, item, reply)
        elif not isinstance(reply, dict):
            reply = {"text" if isinstance(reply, str) else "logprobs": reply}
        if ("logprobs" if decoding else "text") in reply:
            raise TypeError(f"the script gave {reply} for {variant.name}")

        settings, token_ids = {"chat_format": "messages"}, ()
        if not self._remote:
            settings = {"chat_format": "chat", "precision": model.precision}
            sent = [text + each for each in prompt.candidates] or [text]
            token_ids = compact(map(_token, each.split()) for each in sent)
        if decoding:
            settings |= {k: v for k, v in asdict(decoding).items() if "thinking" not in k}
            if not decoding.temperature:
                del settings["seed"]
        settings |= reply.get("settings", {})
        fields = {"prompt_text": text, "token_ids": token_ids, **reply, "settings": settings}
        response = Response(**fields)
        job.keep(item.id, response)
        for _ in prompt.candidates or [None]:
            tick(decoding.max_tokens if decoding else 0)
        return response


def _token(word):
    return zlib.crc32(word.encode(errors="replace")) % 50_000


class _Worker:
    """Runs the worker's loop for each order. Orders and events are pickled, as for a process."""

    def __init__(self, script):
        self._script, self._events = script, deque()

    def load(self, model, logs):
        logs.mkdir(parents=True)
        (logs / LOG_NAME).touch()
        self._script.loaded.append(model.name)
        self._load = Load(model, logs)
        self._events.append(Loaded())
        return logs

    def ask(self, ask):
        self._script.answering = self._load.model.name
        try:
            worker.serve(self._load, iter([_sent(ask)]), self._report)
        except KeyboardInterrupt as interrupt:
            self._events.append(interrupt)
        except Killed:
            self._report(Failed("its process was killed", lost=True))
        except InputError as error:
            self._report(Failed(str(error), bad_input=True))
        except Exception as error:
            self._report(Failed(f"{type(error).__name__}: {error}"))

    def _report(self, event):
        if not isinstance(event, Loaded):
            self._events.append(_sent(event))

    def receive(self):
        event = self._events.popleft() if self._events else Failed("it was stopped", lost=True)
        if isinstance(event, KeyboardInterrupt):
            raise event
        return event

    def unload(self):
        self._events.clear()

    kill = unload


def _sent(message):
    return pickle.loads(pickle.dumps(message))
