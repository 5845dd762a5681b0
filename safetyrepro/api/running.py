"""The functions that run a study: `run`, `dry_run` and `compare_harnesses`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import safetyrepro
from safetyrepro.api import Silent, StrPath, at_least, listed, public
from safetyrepro.card.keeping import keeping_card
from safetyrepro.choosing import Models
from safetyrepro.errors import HarnessError, InputError, located, unknown_name
from safetyrepro.issues import Issue
from safetyrepro.report.display import Displayed
from safetyrepro.report.document import Document, issue_blocks
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cells import Shard
from safetyrepro.runner.estimate import Estimate, estimate
from safetyrepro.runner.recording import describe_study_file, describe_study_text
from safetyrepro.runner.scheduling import Progress
from safetyrepro.runner.sweep import Cluster, Tally, run_study
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.configuration import ANCHOR
from safetyrepro.spec.facts import StudyFile
from safetyrepro.spec.study import Study
from safetyrepro.tables.study_file import as_yaml, find_study, load_study, study_in
from safetyrepro.text import count, parse_size

# A run should not wait for scipy or Matplotlib.
if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from safetyrepro.analysis.comparisons import Absent, Comparison

CompareMode = Literal["matched", "native", "both"]


GivenStudy = StrPath | Mapping[str, Any]
"""A YAML file, the name of a shipped study, or a mapping with a study file's keys."""


@dataclass(frozen=True, repr=False)
class RunResult(Displayed, Tally):
    """Where a run's results are, and how many of its cells were run, reused and already done.

    It stands for its folder, as in `safetyrepro.analyze(result)`.
    """

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each cell of the folder, with its levels and its figures."""
        return safetyrepro.scores(self.path).to_frame()

    def plot(self, *arguments: Any, **options: Any) -> "Figure":
        """A figure of the folder's analysis, as by `safetyrepro.analyze(result).plot`."""
        return safetyrepro.analyze(self.path).plot(*arguments, **options)

    def to_dict(self) -> dict[str, Any]:
        notes = [issue.to_dict() for issue in self.issues]
        counts = {"ran": self.ran, "reused": self.reused, "skipped": self.skipped}
        return {"schema": 1, "path": str(self.path), **counts, "notes": notes}

    def brief(self) -> str:
        return f"{self.summary} They are in {self.path}."

    def document(self) -> Document:
        return Document([self.brief(), *issue_blocks(self.issues)])


@dataclass(frozen=True, repr=False)
class DryRun(Displayed, Estimate):
    """What a study would ask of its models in one harness."""

    harness: str
    audited_pairs: Mapping[str, int] | None = None
    """For an audit, how many pairs it compares on each benchmark. `cells` are then the most."""

    def to_dict(self) -> dict[str, Any]:
        cells = [
            {"model": x.model, "benchmark": x.variant.selection.benchmark, "config": dict(x.levels)}
            | {"items": x.items, **vars(x.tokens + x.judging), "unserved": x.unserved}
            for x in self.cells
        ]
        totals = {model: vars(total) for model, total in self.by_model().items()}
        notes = [issue.to_dict() for issue in self.issues]
        return {
            "schema": 1,
            "harness": self.harness,
            "models": totals,
            "cells": cells,
            "notes": notes,
        }

    def brief(self) -> str:
        return str(self.document().parts[-1])

    def document(self, *, cells: bool = False) -> Document:
        from safetyrepro.report.plans import plan_document

        return plan_document(self, self.harness, self.audited_pairs, cells=cells)


@dataclass(frozen=True, repr=False)
class CompareResult(Displayed):
    """How the harnesses compare, on each model and benchmark. It stands for its folder."""

    path: Path
    found: "tuple[Comparison | Absent, ...]"
    error: InputError | HarnessError | None
    """Why some harness has no score. The same call runs only what is missing."""
    notes: tuple[str, ...]
    """What `progress` would have been told, if none was given."""

    def __fspath__(self) -> str:
        return str(self.path)

    def to_dict(self) -> dict[str, Any]:
        from safetyrepro.analysis.comparisons import Absent, Comparison

        return {
            "schema": 1,
            "comparisons": [x.to_dict() for x in self.found if isinstance(x, Comparison)],
            "absent": [x.to_dict() for x in self.found if isinstance(x, Absent)],
        }

    def brief(self) -> str:
        failed = ", and a harness failed" * bool(self.error)
        return f"{count(len(self.found), 'comparison')} in {self.path}{failed}"

    def document(self, *, whole: bool = False) -> Document:
        from safetyrepro.report.comparisons import comparisons_document

        return comparisons_document(self.found, whole=whole)


@public()
def run(
    study: GivenStudy,
    out: StrPath | None = None,
    *,
    harness: str | None = None,
    models: Models = (),
    device: str | None = None,
    backend: str | None = None,
    batch_size: int | None = None,
    memory: int | str | None = None,
    shard: str | None = None,
    ray: str | None = None,
    workers: int | None = None,
    probe: bool = False,
    progress: Progress | None = None,
) -> RunResult:
    """Sweep a study's envelope into a results folder. Call it again to resume.

    Args:
        study: A YAML file, the name of a shipped study, or a mapping with a study file's keys.
        out: The results folder. The default is `results/<study name>`.
        harness: `lm-eval`, `inspect` or `helm`, in place of the study's.
        models: Only these models of the study.
        device: `cpu`, `cuda:0`, `mps`, or `auto` for all GPUs. The default is a GPU if any.
        backend: What runs a local model inside the harness.
        batch_size: The most prompts at once.
        memory: For batches, beside the weights: bytes, or a size like `2GB`.
        shard: Only one part of the study, like `1/3`.
        ray: The address of a Ray cluster to run on, or `auto`.
        workers: How many of Ray's workers. The default is one for each GPU or node.
        probe: Try again the cells that an earlier run found a model not to take.
        progress: Is told how far the run is.

    Raises:
        InputError: The study or an argument is bad.
        HarnessError: A harness failed. The cells that were finished are kept.
    """
    shown, issues = progress or Silent(), list[Issue]()

    def note(code: str, message: str) -> None:
        issues.append(Issue(code, "note", "", message))
        shown.notify(message)

    chosen, study_path = opened_study(study, models)
    part = None if shard is None else Shard.parse(shard)
    at_least(1, batch_size=batch_size, workers=workers)
    with located("--memory"):
        budget = None if memory is None else parse_size(memory)
    if workers and ray is None:
        raise InputError("--workers counts Ray's workers. Add --ray, or remove it.")
    folder, runtime = _folder(chosen, out), Runtime(device, batch_size, budget, backend)
    chosen, remarks = with_tasks(chosen, study_path)
    issues += remarks
    for issue in remarks:
        shown.notify(issue.message)
    with keeping_card(folder, partial(note, "card"), str(part) if part else None):
        tally = run_study(
            chosen,
            _described(study),
            folder,
            harness=harness or chosen.harness,
            runtime=runtime,
            progress=shown,
            shard=part,
            cluster=None if ray is None else Cluster(ray, workers),
            probe=probe,
        )
    return RunResult(tally.skipped, tally.reused, tally.ran, (*tally.issues, *issues), folder.path)


@public()
def dry_run(study: GivenStudy, *, harness: str | None = None, models: Models = ()) -> DryRun:
    """A study's cells, with their requests and tokens. It loads no model and writes nothing."""
    chosen, remarks = with_tasks(*opened_study(study, models))
    harness = harness or chosen.harness
    found = estimate(chosen, harness)
    return DryRun(found.cells, (*remarks, *found.issues), harness)


@public()
def compare_harnesses(
    study: GivenStudy,
    out: StrPath | None = None,
    *,
    mode: CompareMode = "matched",
    harnesses: str | Sequence[str] = (),
    models: Models = (),
    whole_envelope: bool = False,
    judge: str | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    quick_bf16: bool = False,
    progress: Progress | None = None,
) -> CompareResult:
    """Measure the spread between harnesses on the same model and items, and explain it.

    If a harness fails and others don't, what was found is returned, and `.error` has the failure.

    Args:
        study: A YAML file, the name of a shipped study, or a mapping with a study file's keys.
        out: The results folder. The default is `results/<study name>`.
        mode: `matched` runs our anchor in every harness, and `native` their own stock tasks.
        harnesses: The default is all.
        models: Only these models of the study.
        whole_envelope: Match the study's envelope, and not just the anchor.
        judge: For the stock XSTest: a checkpoint, or `api:NAME`.
        device: `cpu`, `cuda:0`, `mps`, or `auto` for all GPUs. The default is a GPU if any.
        batch_size: The most prompts at once.
        quick_bf16: For stock tasks on a CPU that lacks bf16.
        progress: Is told how far the run is.
    """
    from safetyrepro.compare.compare import StockOptions, compare_study

    chosen, _ = opened_study(study, models)
    if chosen.has_tasks:
        raise InputError("a harness's task runs only in that harness. Remove it to compare them.")
    if mode not in get_args(CompareMode):
        raise unknown_name("mode", mode, get_args(CompareMode))
    if mode == "matched" and (judge is not None or quick_bf16):
        option = "--quick-bf16" if quick_bf16 else "--judge"
        raise InputError(f"{option} is for the stock tasks. Add --mode native or both.")
    if mode != "matched" and whole_envelope:
        raise InputError("the stock tasks have no envelope. Give --whole-envelope --mode matched.")
    at_least(1, batch_size=batch_size)
    if not whole_envelope:
        chosen = chosen.model_copy(update={"envelope": ANCHOR})
    folder, silent = _folder(chosen, out), Silent()
    progress = progress or silent
    with keeping_card(folder, progress.notify):
        found, fault = compare_study(
            chosen,
            _described(study),
            folder,
            harnesses=listed(harnesses),
            runtime=Runtime(device, batch_size),
            native=None if mode == "matched" else StockOptions(judge, quick_bf16),
            progress=progress,
        )
    asked = tuple(entry for entry in found if mode in (entry.mode, "both"))
    return CompareResult(folder.path, asked, fault, tuple(silent.notes))


def opened_study(study: GivenStudy, models: Models) -> tuple[Study, Path | None]:
    """The study, and its file if it has one. A mapping's paths start from the working folder."""
    if isinstance(study, Mapping):
        return study_in(study).only_models(models), None
    return load_study(os.fspath(study)).only_models(models), find_study(os.fspath(study))


def _described(study: GivenStudy) -> StudyFile:
    if isinstance(study, Mapping):
        return describe_study_text(as_yaml(study))
    return describe_study_file(find_study(os.fspath(study)))


def with_tasks(study: Study, path: Path | None) -> tuple[Study, list[Issue]]:
    """The study with its harness tasks read, and the notes on it."""
    issues: list[Issue] = []
    if study.has_tasks:
        from safetyrepro.runner.tasks import with_tasks as read_tasks

        with located(path.name if path else "the study"):
            study, issues = read_tasks(study, path.parent if path else Path())
    return study, [*(Issue("unused_level", "note", "", x) for x in study.unused_levels()), *issues]


def _folder(study: Study, out: StrPath | None) -> ResultsFolder:
    (folder := folder_for(study.name, out)).refuse_audit()
    return folder


def folder_for(name: str, out: StrPath | None) -> ResultsFolder:
    """The folder that was asked for, or else that of this name under `results/`."""
    path = Path("results", re.sub(r"[^\w-]", "_", name)) if out is None else Path(out)
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Name a folder.")
    return ResultsFolder(path)
