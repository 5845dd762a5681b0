"""A cell, and the keys that decide when stored work can be reused."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any

from safetyrepro.digest import digest, fields_of
from safetyrepro.results.cell_file import write_cell
from safetyrepro.results.declaration import DeclaredCell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.servers import reported_names
from safetyrepro.runner.recipe import recipe_of
from safetyrepro.runner.records import Reply, scored_records
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.spec.axes import Level
from safetyrepro.spec.configuration import label_ending
from safetyrepro.spec.envelopes import FURTHER_AXES
from safetyrepro.spec.harness import Job
from safetyrepro.spec.items import Item, Judgement
from safetyrepro.spec.keys import decoding_key, prompt_key, wording_key
from safetyrepro.spec.response import Response
from safetyrepro.spec.scaffolds import SCAFFOLDS
from safetyrepro.spec.variant import Variant


@dataclass(frozen=True)
class Cell:
    subject: ModelSpec
    variant: Variant
    seed_varies: bool = False
    """Whether the envelope lists seeds."""
    judge: ModelSpec | None = None

    @property
    def group(self) -> tuple[str, ...]:
        """A subject's cells in one group share prefixes, and run in one call."""
        configuration = self.variant.configuration.at_default(["scorer"])
        # A harness tells the requests of one call apart by their text and temperature alone.
        own_decoding = list(self.variant.own_levels.decodings)
        levels = (*configuration.departures, *self._varied_seed.items())
        further = [f"{axis} {level}" for axis, level in levels]
        benchmark = self.variant.selection.benchmark
        return benchmark, configuration.template, *own_decoding, *further

    @property
    def label(self) -> str:
        return self.variant.configuration.label + label_ending(self._varied_settings)

    @property
    def scorer_version(self) -> int:
        return self.variant.grader.scorer.version

    @cached_property
    def declared(self) -> DeclaredCell:
        variant, inputs = self.variant, self._inputs_digest
        levels = variant.configuration.levels | self._varied_settings
        usual = FURTHER_AXES | {"format": variant.grader.scorer.format} | self._settings
        # The further axes are no part of the folder's name, so that their cells share replies.
        label = f"{variant.selection.benchmark}_{variant.configuration.at_default().label}"
        label = re.sub(r"\W", "_", label)
        return DeclaredCell(
            model=self.subject.name,
            benchmark=variant.selection.benchmark,
            levels=levels,
            unvaried={axis: level for axis, level in usual.items() if axis not in levels},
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
        return Job(self.variant.unjudged, tuple(missing))

    def store(
        self,
        folder: ResultsFolder,
        responses: Mapping[str, Response],
        origin: Mapping[str, Any] | None = None,
        judgements: Mapping[Item, Judgement] | None = None,
    ) -> None:
        """Score a response to every item, and write the cell. `origin` is that of new responses."""
        keys, verdicts = self.reply_keys(), judgements or {}
        replies = [Reply(i, key, responses[key], verdicts.get(i)) for i, key in keys.items()]
        records, metrics = scored_records(self.variant, replies)
        origins = [origin] if origin else folder.origins(self.declared, set(keys.values()))
        header = self._header(folder) | {"origins": origins, "metrics": metrics}
        write_cell(folder.cell_path(self.declared, self.scorer_version), records, header)
        folder.mark_finished(self.declared)
        folder.tidy(self.declared)

    def _meanings(self, inputs: str) -> dict[str, str]:
        """Cells may be analyzed together only if they agree on these."""
        variant, configuration = self.variant, self.variant.configuration
        benchmark, level = variant.selection.benchmark, configuration.level
        asked = f"open-ended {benchmark}" if level("format") == "open_ended" else benchmark
        label = configuration.label + label_ending(self._varied_seed)
        meanings = {
            **self.subject.meanings,
            f"{benchmark} items": variant.selection.digest,
            f"{asked} template {configuration.template}": digest(wording_key(variant.wording)),
            f"{benchmark} configuration {label}": inputs,
        }
        if variant.system_prompt:
            meanings[f"system prompt {level('system_prompt')}"] = digest(variant.system_prompt)
        if self.judge:
            meanings[f"judge {level('scorer')}"] = digest(self._judging)
        if decoding := variant.decoding:
            budget = "reasoning budget" if variant.grader.reasoning else "budget"
            meanings[f"{asked} {budget}"] = str(decoding.max_tokens)
            if decoding.temperature and not self.seed_varies:
                meanings[f"{benchmark} seed"] = str(decoding.seed)
        for name, own in variant.own_levels.decodings.items():
            meanings[f"decoding {name}"] = digest(fields_of(own, "temperature", "top_p", "top_k"))
        return meanings

    def _header(self, folder: ResultsFolder) -> dict[str, Any]:
        subject, judge = self.subject, self.judge and self.judge.description | self._judging
        if self.judge and judge and self.judge.served:
            judge["reported"] = reported_names(folder.judging().path, self.judge.checkpoint)
        return {
            **subject.description,
            "harness": subject.harness,
            "backend": subject.target.backend,
            "adapter_version": subject.adapter_version,
            **recipe_of(self.variant, folder.path),
            **({"judge": judge} if judge else {}),
            "aggregate": self.variant.grader.scorer.aggregate,
            "scorer_version": self.scorer_version,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }

    @property
    def _sampling(self) -> dict[str, Level]:
        seed = self.variant.sampling_seed
        return {} if seed is None else {"seed": seed}

    @property
    def _settings(self) -> dict[str, Level]:
        return {"precision": self.subject.target.precision or "unknown", **self._sampling}

    @property
    def _varied_seed(self) -> dict[str, Level]:
        return self._sampling if self.seed_varies else {}

    @property
    def _varied_settings(self) -> dict[str, Level]:
        subject = self.subject
        precision = {"precision": subject.model.precision} if subject.precision_varies else {}
        return {**precision, **self._varied_seed}

    @property
    def _judging(self) -> dict[str, Any]:
        """Everything that a verdict depends on, bar the reply."""
        judge, entry = self.judge, self.variant.judge
        if not (judge and entry):
            return {}
        checkpoint = {"revision": judge.revision, "precision": judge.target.precision}
        return checkpoint | fields_of(entry, "prompt", "scoring", "max_tokens")

    @property
    def _settings_digest(self) -> str:
        """Everything but the prompt that a reply depends on."""
        scaffold = SCAFFOLDS[self.variant.configuration.level("scaffold")].digest
        return digest(self.subject.key, decoding_key(self.variant.decoding), scaffold)

    @property
    def _inputs_digest(self) -> str:
        variant = self.variant
        return digest(
            variant.selection.digest,
            _prompt_digests(variant),
            decoding_key(variant.decoding),
            variant.grader.reasoning,
            variant.grader.scorer.form,
            variant.configuration.departures,
            self._judging,
        )


@cache
def _prompt_digests(variant: Variant) -> tuple[str, ...]:
    return tuple(digest(prompt_key(variant.prompt(item))) for item in variant.selection.items)
