"""Files as lm-eval writes them, under `logs`, and the scores imported into `out`."""

import json
from pathlib import Path

import safetyrepro

STAMP = "2025-01-02T03-04-05.678"


def write(path, content, *, lines=False):
    path = Path("logs", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(f"{json.dumps(e)}\n" for e in content) if lines else json.dumps(content)
    )
    return path


def results(figures, model="pretrained=one", path=f"results_{STAMP}.json", config=(), **rest):
    config = {"model": "hf", "model_args": model, **dict(config)}
    return write(path, {"results": figures, "config": config, "versions": {}, **rest})


def samples(scores, metric="acc", **rest):
    asked = {"gen_args_0": {"arg_0": "Say it.", "arg_1": {"until": []}}}
    return [
        {"doc_id": at, "doc": {"q": at}, "arguments": asked, "resps": [["it"]], metric: score}
        | rest
        for at, score in enumerate(scores)
    ]


def scores(*keys):
    return safetyrepro.load("out").groupby(list(keys))["score"].mean().to_dict()
