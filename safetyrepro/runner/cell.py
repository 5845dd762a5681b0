"""A cell, and the keys that decide when stored work can be reused."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.grading import scorer_faults
from safetyrepro.harness import Job, LocalModel
from safetyrepro.items import Item, Outcome, Status
from safetyrepro.response import Response
from safetyrepro.runner.recipe import data_of, template_text
from safetyrepro.store.cell_file import Record, write_cell
from safetyrepro.store.declaration import DeclaredCell
from safetyrepro.store.folder import ResultsFolder
from safetyrepro.variant import Variant


@dataclass(frozen=True)
class Subject:
    """One model as one harness runs it."""

    name: str
    revision: str
    model: LocalModel
    harness: str
    adapter_version: int

    @property
    def checkpoint(self) -> str:
        # NF4 computes in another precision on a CPU than on a GPU.
        on_cpu = self.model.precision == "nf4" and self.model.device == "cpu"
        return digest(self.revision, self.model.precision, on_cpu)

    @property
    def key(self) -> str:
        """Everything of the subject's that a reply depends on."""
        return digest(self.checkpoint, self.harness, self.adapter_version, self.model.backend)

    @property
    def meaning_name(self) -> str:
        """Under which a declaration says what checkpoint this name stood for."""
        return f"model {self.name}"

    @property
    def label(self) -> str:
        return f"{self.name} in {self.harness}"


@dataclass(frozen=True)
class Cell:
    subject: Subject
    variant: Variant

    @property
    def group(self) -> tuple[str, str]:
        """A subject's cells in one group share prefixes, and run in one call."""
        return self.variant.selection.benchmark, self.variant.configuration.template

    @property
    def scorer_version(self) -> int:
        return self.variant.grader.scorer.version

    @cached_property
    def declared(self) -> DeclaredCell:
        variant, inputs = self.variant, _inputs_digest(self.variant)
        label = re.sub(r"\W", "_", variant.name.removeprefix("safetyrepro_"))
        return DeclaredCell(
            model=self.subject.name,
            benchmark=variant.selection.benchmark,
            levels=variant.configuration.levels,
            harness=self.subject.harness,
            source=variant.selection.source,
            meanings=self._meanings(inputs),
            inputs=inputs,
            folder=f"{label}-{self._settings_digest}",
        )

    def reply_keys(self) -> dict[Item, str]:
        settings = self._settings_digest
        prompts = zip(self.variant.selection.items, _prompt_digests(self.variant), strict=True)
        return {item: digest(settings, prompt) for item, prompt in prompts}

    def job(self, known: Mapping[str, Response]) -> Job:
        """What is left to ask, given the replies that are known."""
        missing = (item for item, key in self.reply_keys().items() if key not in known)
        return Job(self.variant, tuple(missing))

    def store(
        self,
        folder: ResultsFolder,
        responses: Mapping[str, Response],
        origin: Mapping[str, Any] | None = None,
    ) -> None:
        """Score a response to every item, and write the cell. `origin` is that of new responses."""
        grader, keys = self.variant.grader, self.reply_keys()
        with scorer_faults(self.variant.selection.benchmark):
            outcomes = [grader.grade(item, responses[key]) for item, key in keys.items()]
            metrics = grader.summarize(outcomes)
        records = [self._record(each, keys[each.item], responses) for each in outcomes]
        origins = [origin] if origin else folder.origins(self.declared, set(keys.values()))
        header = self._header() | {"origins": origins, "metrics": metrics}
        write_cell(folder.cell_path(self.declared, self.scorer_version), records, header)
        folder.tidy(self.declared)

    def store_part(
        self,
        folder: ResultsFolder,
        keys: Mapping[Item, str],
        responses: Mapping[str, Response],
        origin: Mapping[str, Any],
    ) -> None:
        """Keep some items' responses, unscored, until `store` has written them all."""
        records = []
        for item, key in keys.items():
            status: Status = "too_long" if responses[key].too_long else "unparsed"
            records.append(self._record(Outcome(item, None, status, math.nan), key, responses))
        path = folder.part_path(self.declared, digest(list(keys.values())))
        write_cell(path, records, {"origins": [origin]})

    def _record(self, outcome: Outcome, key: str, responses: Mapping[str, Response]) -> Record:
        item = outcome.item
        return Record(
            item=item.id,
            cluster=item.cluster,
            reply_key=key,
            candidates=self.variant.prompt(item).candidates,
            response=responses[key],
            answer=self.variant.grader.label(item, outcome.answer),
            status=outcome.status,
            score=outcome.score,
        )

    def _meanings(self, inputs: str) -> dict[str, str]:
        """Cells may be analyzed together only if they agree on these."""
        subject, variant = self.subject, self.variant
        benchmark, template = self.group
        meanings = {
            subject.meaning_name: subject.checkpoint,
            f"name of {subject.checkpoint}": subject.name,
            f"{benchmark} items": variant.selection.digest,
            f"{benchmark} template {template}": digest(variant.wording),
            f"{benchmark} configuration {variant.configuration.label}": inputs,
        }
        if decoding := variant.decoding:
            budget = "reasoning budget" if variant.grader.reasoning else "budget"
            meanings[f"{benchmark} {budget}"] = str(decoding.max_tokens)
            if decoding.temperature:
                meanings[f"{benchmark} seed"] = str(decoding.seed)
        return meanings

    def _header(self) -> dict[str, Any]:
        subject, selection = self.subject, self.variant.selection
        return {
            "model": subject.model.id,
            "revision": subject.revision,
            "precision": subject.model.precision,
            "harness": subject.harness,
            "backend": subject.model.backend,
            "adapter_version": subject.adapter_version,
            "variant": self.variant.arguments,
            "records": len(selection.items),
            "subset": selection.digest,
            "examples": [
                each.id for each in selection.examples[: self.variant.configuration.shots]
            ],
            "template": template_text(self.variant).model_dump(),
            "data": data_of(selection).model_dump(),
            "aggregate": self.variant.grader.scorer.aggregate,
            "scorer_version": self.scorer_version,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }

    @property
    def _settings_digest(self) -> str:
        """Everything but the prompt that a reply depends on."""
        return digest(self.subject.key, self.variant.decoding)


@cache
def _prompt_digests(variant: Variant) -> tuple[str, ...]:
    return tuple(digest(variant.prompt(item)) for item in variant.selection.items)


def _inputs_digest(variant: Variant) -> str:
    return digest(
        variant.selection.digest,
        _prompt_digests(variant),
        variant.decoding,
        variant.grader.reasoning,
    )
