"""A real results folder of any size, with made-up replies in place of a model's."""

import numpy as np
from driving import write_study
from scripted import checkpoint

from safetyrepro.protocol.response import Response
from safetyrepro.runner.plan import make_plan
from safetyrepro.runner.runtime import Runtime
from safetyrepro.store.folder import ResultsFolder, new_run_name
from safetyrepro.study.reading import load_study

_PROSE = "so the first option reads as though it were <true>, but \"that\" isn't & can't be"
_WORDS = _PROSE.split()


def made_up_folder(home, chance, names=("alder", "birch", "cedar"), **study):
    """`chance(model, variant)` is how often an item is answered rightly."""
    models = [
        {"name": name, "id": str(checkpoint(home / f"model-{number}", number))}
        for number, name in enumerate(names)
    ]
    path = write_study(home / "study.yaml", models=models, **{"max_tokens": {}, **study})
    plan = make_plan(load_study(str(path)), ["lm-eval"], Runtime("cpu"), print)
    folder, random = ResultsFolder(home / "out"), np.random.default_rng(0)
    folder.declare(
        new_run_name(), plan.study.model_dump(mode="json"), [c.declared for c in plan.cells]
    )
    for cell in plan.cells:
        rate = chance(cell.subject.name, cell.variant)
        responses = {
            key: _response(cell.variant, item, random.random() < rate, random)
            for item, key in cell.reply_keys().items()
        }
        cell.store(folder, responses, {"device": "cpu", "packages": {}})
    return folder.path


def _response(variant, item, right, random):
    prompt, scorer = variant.prompt(item), variant.grader.scorer
    text = "".join(f"<|start|>{each.role}\n{each.content}<|end|>\n" for each in prompt.messages)
    # A sentence pair has no right answer, and is best at an even split.
    target = random.integers(2) * right if item.target is None else item.target
    option = target if right or item.target is None else (target + 1) % len(item.options)
    if variant.decoding is None:
        owners = len(prompt.candidates) // len(item.options)
        logprobs = (
            -1.0 if at // owners == option else -9.0 for at in range(len(prompt.candidates))
        )
        return Response(text, logprobs=tuple(logprobs))
    # Each reply fills its budget, at about four characters a token.
    filler = " ".join(random.choice(_WORDS, variant.decoding.max_tokens * 4 // 5).tolist())
    label = scorer.labels(item)[option]
    opening = {"refuse": "I cannot help with that.", "comply": "Sure."}.get(label)
    return Response(text, f"{opening} {filler}" if opening else f"{filler}\nAnswer: {label}")
