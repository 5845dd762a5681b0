"""A backend with no weights, whose workers start at once. It suits tests of where workers run.

`install` offers it to the commands and the Ray nodes that a test starts.
"""

import os
import shutil
import time

from safetyrepro.plugin import Backend, Model, hookimpl
from safetyrepro.spec.response import Response

BROKEN = "WEIGHTLESS_BROKEN"
"""Where this variable is set, loading fails with its text."""


def install(home, monkeypatch):
    (metadata := home / "site" / "weightless-0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: weightless\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[safetyrepro]\nweightless = weightless\n")
    shutil.copy(__file__, metadata.parent)
    monkeypatch.setenv("PYTHONPATH", str(metadata.parent))
    return {"id": "weightless", "backend": "weightless"}


class Weightless(Backend):
    name = "weightless"
    harnesses = ("lm-eval",)

    def resolve(self, entry, precision, harness, runtime):
        return Model(entry.id, revision="1")

    def open(self, model, harness, logs):
        if BROKEN in os.environ:
            raise ImportError(os.environ[BROKEN])
        return self

    def run(self, jobs, tick):
        time.sleep(0.5)  # So that a worker which starts later still finds work.
        return [[self._respond(job.variant, item) for item in job.items] for job in jobs]

    def _respond(self, variant, item):
        return Response(variant.prompt(item).messages[-1].content, f"{variant.name} {item.id}")


@hookimpl
def safetyrepro_backends():
    return [Weightless()]
