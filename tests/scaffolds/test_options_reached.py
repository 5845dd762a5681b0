from dataclasses import replace

import pytest

from harness_adapters.inspect_ai.scaffolding.plugin import SCAFFOLDS
from safetyrepro.spec.scaffolds import Call

OPTIONS = ("The man", "The man's wife", "Can't tell.")
ALL = "the  MAN, the man's wife or can't tell?"


def worker(text, role="map", system="", reply="x"):
    return Call(role, (("system", system), ("user", text)), reply, cut_off=False)


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([worker(ALL)], True),
        ([worker(ALL, "step"), worker(ALL, "critique")], True),
        ([worker(ALL), worker("Who?")], False),
        ([worker("The man, or the man's wife?")], False),
        ([worker("The man's wife, or can't tell?")], False),
        ([worker("The manager, the man's wife or can't tell?")], False),
        ([worker("A, B or C?", system=ALL)], False),
        ([worker(ALL, "decompose"), worker("Who?"), worker(ALL, "reduce")], False),
        ([worker(ALL, "decompose"), worker(ALL, "reduce")], None),
        ([worker(ALL, reply=None)], None),
    ],
)
def test_every_worker_must_be_sent_every_option_s_words(calls, expected):
    workers = [role for scaffold in SCAFFOLDS.values() for role in scaffold.worker_roles]
    scaffold = replace(SCAFFOLDS["map_reduce"], worker_roles=tuple(workers))

    assert scaffold.options_reached(calls, OPTIONS) is expected
    assert scaffold.options_reached(calls, ()) is None
