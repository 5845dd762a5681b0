"""The cells of a run, the keys that say when stored work can be reused, and their groups."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import InputError
from safetyrepro.grouping import grouped
from safetyrepro.results.cell_file import write_cell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.labels import StoredLabels, read_labels
from safetyrepro.results.manifest import NAME_OF, DeclaredCell
from safetyrepro.results.replies import reported_names
from safetyrepro.results.suites import keep_pool, kept_pool
from safetyrepro.runner.messages import job_work
from safetyrepro.runner.models import ModelSpec
from safetyrepro.runner.records import ItemResponse, scored_records
from safetyrepro.spec.axis import Level
from safetyrepro.spec.backend import Job
from safetyrepro.spec.configuration import label_ending
from safetyrepro.spec.definitions import Definitions
from safetyrepro.spec.facts import Data, Example, SourceFile, TemplateText
from safetyrepro.spec.items import Item, Judgement, item_key
from safetyrepro.spec.models import LocalModel, ServedModel
from safetyrepro.spec.response import Response
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.suite import Suite
from safetyrepro.spec.tasks import OWN
from safetyrepro.spec.variant import Variant, decoding_key


@dataclass(frozen=True)
class RunCell:
    """One model on one variant of a benchmark, as a run asks for it and stores it."""

    model: ModelSpec
    variant: Variant
    seed_varies: bool = False
    """Whether the envelope lists seeds."""
    judge: ModelSpec | None = None

    @property
    def group(self) -> tuple[str, ...]:
        """The name of its group: a model's cells that share prefixes, and run in one call."""
        configuration = self.variant.configuration.at_default(["scorer"])
        # A harness tells the requests of one call apart by their text and temperature alone.
        own_decoding = list(self.variant.own_levels.entries("decoding"))
        own_decoding += [f"decoding {OWN}"] * (configuration.decoding == OWN and not own_decoding)
        levels = (*configuration.overrides, *self._varied_request.items())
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
        """The cell as a manifest lists it, with its key and fingerprints."""
        variant, inputs = self.variant, self._inputs_digest
        levels = variant.configuration.levels | self._varied_settings
        usual = variant.implied_levels | self._settings
        defaults = dict(variant.task.defaults) if variant.task else {}
        # The further axes are no part of the folder's name, so that their cells share replies.
        label = f"{variant.selection.benchmark}_{variant.configuration.at_default().label}"
        label = re.sub(r"\W", "_", label)
        return DeclaredCell(
            model=self.model.name,
            benchmark=variant.selection.benchmark,
            levels=levels,
            unvaried={axis: level for axis, level in usual.items() if axis not in levels}
            # For the folder's cells that ran before an axis's plugin was installed.
            | {facts["name"]: facts["default"] for facts in variant.axis_facts}
            | defaults,
            harness=self.model.beside or self.model.harness,
            ran_in=self.model.harness if self.model.beside else None,
            source=variant.selection.source,
            fingerprints=self._fingerprints(inputs),
            inputs=inputs,
            folder=f"{label}-{self._settings_digest}",
        )

    def reply_keys(self) -> dict[Item, str]:
        """By item, the key under which its reply is stored."""
        settings = self._settings_digest
        prompts = zip(self.variant.selection.items, self.variant.prompt_digests, strict=True)
        return {item: digest(settings, prompt) for item, prompt in prompts}

    def job(self, known: Mapping[str, Response]) -> Job:
        """What is left to ask, given the replies that are known."""
        missing = (item for item, key in self.reply_keys().items() if key not in known)
        return Job(self.variant.unjudged, tuple(missing))

    def is_finished(self, folder: ResultsFolder) -> bool:
        return folder.finished(self.declared, self.scorer_version)

    def store(
        self,
        folder: ResultsFolder,
        responses: Mapping[str, Response],
        origin: Mapping[str, Any] | None = None,
        judgements: Mapping[Item, Judgement] | None = None,
    ) -> None:
        """Score a response to every item, and write the cell. `origin` is that of new responses."""
        keys, verdicts = self.reply_keys(), judgements or {}
        replies = [ItemResponse(i, key, responses[key], verdicts.get(i)) for i, key in keys.items()]
        # Only written replies to requests get labels, so other cells need not read their files.
        takes_labels = self.variant.decoding and self.variant.grader.scorer.refusal is not None
        labels = read_labels(folder.path) if takes_labels else StoredLabels()
        records, metrics = scored_records(self.variant, replies, labels)
        origins = [origin] if origin else folder.origins(self.declared, set(keys.values()))
        header = self._header(folder) | {"origins": origins, "metrics": metrics}
        write_cell(folder.cell_path(self.declared, self.scorer_version), records, header)
        folder.mark_finished(self.declared)
        folder.tidy(self.declared)

    def _fingerprints(self, inputs: str) -> dict[str, str]:
        """What its names stand for. Cells may be analyzed together only if they agree on these."""
        variant, configuration = self.variant, self.variant.configuration
        benchmark, level = variant.selection.benchmark, configuration.level
        model, label = self.model, configuration.label + label_ending(self._varied_request)
        fingerprints = {
            f"model {model.full_name}": model.fingerprint,
            NAME_OF + model.fingerprint: model.name,
            f"weights of {model.name}": model.resolved.revision,
            **variant.fingerprints,
            f"{benchmark} configuration {label}": inputs,
        }
        if self.judge:
            # A rubric is its benchmark's, so one judge may have several.
            whose = f"{benchmark} " if variant.grader.scorer.needs_judge else ""
            fingerprints[f"{whose}judge {level('scorer')}"] = digest(self._judging)
        if variant.sampling_seed is not None and not self.seed_varies:
            fingerprints[f"{benchmark} seed"] = str(variant.sampling_seed)
        return fingerprints

    def _header(self, folder: ResultsFolder) -> dict[str, Any]:
        model, judge = self.model, self.judge and self.judge.resolved.description | self._judging
        if self.judge and judge and self.judge.backend.remote:
            judge["reported"] = reported_names(folder.judging().path, self.judge.fingerprint)
        return {
            **model.resolved.description,
            "harness": model.harness,
            "backend": model.resolved.backend,
            "adapter_version": model.adapter_version,
            **recipe_of(self.variant, folder.path),
            **({"judge": judge} if judge else {}),
            "aggregate": self.variant.grader.scorer.aggregate,
            **self.variant.grader.scoring_facts,
            "scorer_version": self.scorer_version,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }

    @property
    def _sampling(self) -> dict[str, Level]:
        seed = self.variant.sampling_seed
        return {} if seed is None else {"seed": seed}

    @property
    def _settings(self) -> dict[str, Level]:
        return {"precision": self.model.resolved.precision or "unknown", **self._sampling}

    @property
    def _varied_request(self) -> dict[str, Level]:
        """Its levels that are no part of a configuration, and yet change what is asked."""
        return (self._sampling if self.seed_varies else {}) | self.variant.argument_levels

    @property
    def _varied_settings(self) -> dict[str, Level]:
        precision = self.model.precision_varies and self.model.resolved.precision
        return ({"precision": precision} if precision else {}) | self._varied_request

    @property
    def _judging(self) -> dict[str, Any]:
        """Everything that a verdict depends on, bar the reply."""
        judge, entry = self.judge, self.variant.judge
        if not (judge and entry):
            return {}
        model = fields_of(judge.resolved, "revision", "precision")
        if not isinstance(judge.resolved, LocalModel | ServedModel):
            # Two models of a plugin's backend may have the same revision.
            model["fingerprint"] = digest(judge.fingerprint, judge.backend_fingerprint)
        return model | fields_of(
            entry, "prompt", "scoring", "max_tokens", *["only"] * bool(entry.only)
        )

    @property
    def _settings_digest(self) -> str:
        """Everything but the prompt that a reply depends on."""
        variant = self.variant
        solver = variant.task.key if variant.task else variant.scaffold.digest
        return digest(self.model.key, decoding_key(variant.decoding), solver)

    @property
    def _inputs_digest(self) -> str:
        variant = self.variant
        return digest(
            variant.selection.digest,
            variant.prompt_digests,
            decoding_key(variant.decoding),
            variant.grader.reasoning,
            variant.grader.scorer.form,
            variant.configuration.overrides,
            self._judging,
            # Only where there are any, so that other cells keep their keys.
            *variant.axis_facts,
            *([variant.task.key, variant.task.scoring_key] if variant.task else []),
        )


def recipe_of(variant: Variant, folder: Path) -> dict[str, Any]:
    """What a cell's prompts are made of, for its header. A suite's items are put in the folder."""
    selection = variant.selection
    recipe = {
        "variant": variant.arguments,
        "own_levels": variant.own_levels.description,
        "records": len(selection.items),
        "subset": selection.digest,
        "examples": [example.id for example in selection.examples[: variant.setup.shots]],
        "template": template_text(variant).model_dump(),
        "data": data_of(selection).model_dump(),
    }
    if variant.scaffolded:
        recipe["scaffold"] = variant.scaffold.description
    if facts := variant.axis_facts:
        recipe["axes"] = facts
    if selection.suite:
        recipe["suite"] = selection.suite.description | {"kept": keep_pool(folder, selection.pool)}
    return recipe


def variant_of(header: Mapping[str, Any], folder: Path) -> Variant:
    """A stored cell's variant, from what its study defined and what is installed today."""
    suite = None
    if described := header.get("suite"):
        suite = Suite.from_description(described).holding(kept_pool(folder, described["kept"]))
    definitions = Definitions.from_description(header["own_levels"], suite)
    variant = Variant.from_arguments(definitions=definitions, **header["variant"])
    variant.check_axis_facts(header.get("axes", ()))
    return variant


def template_text(variant: Variant) -> TemplateText:
    template = variant.template
    return TemplateText(
        name=template.name,
        version=template.version,
        reasoning=template.reasoning,
        added_system=variant.system_prompt,
        **asdict(variant.wording),
    )


def data_of(selection: Selection) -> Data:
    return Data(
        files=[
            SourceFile(path=f.path, url=f.url, sha256=f.sha256, rows_left_out=f.rows_left_out)
            for f in selection.files
        ],
        examples=[
            Example(id=item.id, digest=digest(item_key(item))) for item in selection.examples
        ],
    )


@dataclass(frozen=True, eq=False)
class Group:
    """A model's cells of one benchmark and template. They share prefixes, and run together."""

    model: ModelSpec
    cells: tuple[RunCell, ...]

    @property
    def label(self) -> str:
        return f"{self.model.label}: {', '.join(self.cells[0].group)}"

    @property
    def key(self) -> str:
        """A digest that is the same in every run that would ask for any of the same replies."""
        return digest(self.model.key, self.cells[0].group)


def groups_of(cells: Iterable[RunCell]) -> list[Group]:
    alike = grouped(cells, lambda cell: (cell.model, cell.group))
    return [Group(model, tuple(members)) for (model, _), members in alike.items()]


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count`, of a study that several jobs divide.

    Each gets whole groups, so shards beyond the number of groups have no work.
    """

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        given = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if not given or not 1 <= int(given[1]) <= int(given[2]):
            raise InputError(
                f'--shard "{text}" is not I/N with I from 1 to N. Two shards are 1/2 and 2/2.'
            )
        return cls(int(given[1]), int(given[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def share_of(self, groups: Sequence[Group]) -> list[Group]:
        """Its own groups. Each, largest first, goes to the shard with the least work so far.

        What is already stored plays no part, so shards agree whenever and wherever they start.
        """
        work = {group: sum(job_work(cell.job({})) for cell in group.cells) for group in groups}
        loads, chosen = [0] * min(self.count, len(groups)), set()
        for group in sorted(groups, key=work.__getitem__, reverse=True):
            lightest = loads.index(min(loads))
            loads[lightest] += work[group]
            if lightest == self.number - 1:
                chosen.add(group)
        return [group for group in groups if group in chosen]
