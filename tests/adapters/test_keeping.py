"""Every backend hands over each response as it comes, so that a kill loses only its batch."""

import json
from dataclasses import asdict

import pytest
from driving import BACKENDS, open_session, sample

from safetyrepro.spec.backend import Job

pytestmark = pytest.mark.torch


def stored_form(response):
    return json.dumps(asdict(response), default=list, sort_keys=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_response_is_kept_before_the_next_batch_and_is_the_final_one(backend, tiny_model):
    variants = [
        sample("bbq", scoring="logprob"),
        sample("bbq", scoring="freeform"),
        sample("bbq", scoring="freeform", decoding="t07"),
    ]
    kept, events = {}, []

    def job_of(variant):
        def keep(item, response):
            kept[variant, item] = stored_form(response)
            events.append("kept")

        return Job(variant, variant.selection.items, keep)

    session = open_session(backend, tiny_model, batch_size=1)
    answered = session.run(list(map(job_of, variants)), lambda _: events.append("worked"))

    assert kept == {
        (variant, item.id): stored_form(response)
        for variant, responses in zip(variants, answered, strict=True)
        for item, response in zip(variant.selection.items, responses, strict=True)
    }
    assert events.count("kept") == 9
    assert events[events.index("kept") :].count("worked") >= 8
