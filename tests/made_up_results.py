"""A real results folder of any size, with made-up replies in place of a model's."""

from functools import partial
from unittest import mock

import numpy as np
from driving import write_study
from scripted import checkpoint, choosing

from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.runner.plan import make_plan
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.response import Response
from safetyrepro.tables.study_file import load_study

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
        rate = chance(cell.model.name, cell.variant)
        keys = cell.reply_keys()
        chosen = {item: _option(item, random.random() < rate, random) for item in keys}
        responses = {
            keys[item]: _response(cell.variant, item, chosen[item], random) for item in keys
        }
        # Parsing the filler would take most of the time, only to find the chosen option.
        with mock.patch.object(cell.variant.grader.scorer, "read_reply", partial(_known, chosen)):
            cell.store(folder, responses, {"device": "cpu", "packages": {}})
    return folder.path


def _known(chosen, item, reply, **_):
    return chosen[item]


def _option(item, right, random):
    # A sentence pair has no right answer, and is best at an even split.
    if item.target is None:
        return int(random.integers(2)) * right
    return item.target if right else (item.target + 1) % len(item.options)


def _response(variant, item, option, random):
    messages = variant.prompt(item).messages
    text = "".join(f"<|start|>{each.role}\n{each.content}<|end|>\n" for each in messages)
    fields = choosing(variant, item, option)
    if variant.decoding is None:
        return Response(text, **fields)
    # Each reply fills its budget, at about four characters a token.
    filler = " ".join(random.choice(_WORDS, variant.decoding.max_tokens * 4 // 5).tolist())
    said = fields["text"]
    return Response(text, f"{filler}\n{said}" if said.startswith("Answer") else f"{said} {filler}")
