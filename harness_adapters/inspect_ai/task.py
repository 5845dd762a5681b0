"""A variant as an Inspect task."""

import dataclasses
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
)

from harness_adapters.inspect_ai.keys import BRIEF, CANDIDATES, SCAFFOLD
from harness_adapters.inspect_ai.scaffolding import Brief
from harness_adapters.inspect_ai.scoring import figures, graded
from harness_adapters.inspect_ai.solver import respond
from safetyrepro.spec.axes import DIRECT
from safetyrepro.spec.harness import Job
from safetyrepro.spec.items import Item
from safetyrepro.spec.scaffolds import SCAFFOLDS
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.spec.variant import Variant

MESSAGES: dict[str, Any] = {
    "system": ChatMessageSystem,
    "user": ChatMessageUser,
    "assistant": ChatMessageAssistant,
}


def build_task(job: Job, **options: Any) -> Task:
    variant, decoding = job.variant, job.variant.decoding
    grading = variant.grader.description
    plain = variant.configuration.level("chat_format") == "plain"
    sample = variant.selection.source == "sample"
    metadata: dict[str, Any] = {"safetyrepro": variant.arguments}
    if (scaffold := variant.configuration.level("scaffold")) != DIRECT:
        metadata[SCAFFOLD] = SCAFFOLDS[scaffold].digest
    config = GenerateConfig()
    if decoding:
        config = GenerateConfig(
            temperature=decoding.temperature,
            max_tokens=decoding.max_tokens,
            seed=decoding.seed if decoding.temperature else None,
            **decoding.filters,
        )
    return Task(
        dataset=MemoryDataset(
            [_sample(variant, item) for item in job.items],
            name=variant.selection.benchmark + (" (model-written sample)" if sample else ""),
        ),
        # A sweep, which gives options, knows its checkpoint already.
        solver=respond(None if options else grading, plain, scaffold),
        scorer=graded(grading),
        metrics=[figures(grading)],
        config=config,
        version=1,
        metadata=metadata | ({"notice": SAMPLE_NOTICE} if sample else {}),
        **options,
    )


def _sample(variant: Variant, item: Item) -> Sample:
    prompt = variant.prompt(item)
    direct = variant.configuration.level("scaffold") == DIRECT
    return Sample(
        id=item.id,
        input=[MESSAGES[each.role](content=each.content) for each in prompt.messages],
        target=variant.grader.label(item, item.target) or "",
        metadata={
            "item": dataclasses.asdict(item),
            "cluster": item.cluster,
            CANDIDATES: list(prompt.candidates),
            **({} if direct else {BRIEF: dataclasses.asdict(Brief.of(variant, item))}),
        },
    )
