"""`audit`: from two models' names to a verdict, a report and a paragraph."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from safetyrepro.analysis import Analysis, Options
from safetyrepro.analysis.contest import Place
from safetyrepro.api import Silent, StrPath, at_least, listed, public
from safetyrepro.api.publishing import report
from safetyrepro.api.running import DryRun, folder_for, with_tasks
from safetyrepro.card.keeping import keeping_card
from safetyrepro.errors import InputError, located
from safetyrepro.files import write_out
from safetyrepro.importing.opening import analyze_results, open_results, with_facts
from safetyrepro.issues import Issue
from safetyrepro.report.audits import paragraph, standing_lines
from safetyrepro.report.verdicts import with_summaries
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import write_invocation
from safetyrepro.runner.audit import Audit, AuditStanding, Budget, Ending, compared_axis, pairs_of
from safetyrepro.runner.estimate import estimate
from safetyrepro.runner.plan import Plan, make_plan
from safetyrepro.runner.recording import describe_study_file, invocation_of, resolved_study
from safetyrepro.runner.scheduling import Progress, Reporter
from safetyrepro.runner.sweep import run_options, with_earlier_backend
from safetyrepro.spec.audit import AUDIT_ITEMS
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.selection import item_count
from safetyrepro.spec.study import Study
from safetyrepro.tables.study_file import find_study, load_study, shipped_studies, study_from
from safetyrepro.text import parse_size

STUDY_NAME, REPORT_NAME = "study.yaml", "report.html"
_MODEL = re.compile(r"(?:(?P<name>[^=/@]+)=)?(?P<id>.+?)(?:@(?P<url>https?://.*))?", re.S)
_NOTHING_YET = "The minutes ran out before every cell had its first items, so nothing is known yet."


@dataclass(frozen=True)
class AuditResult:
    """What an audit found."""

    path: Path
    ending: Ending
    """`finished` if more items would settle no more, or else `requests` or `minutes`."""
    paragraph: str
    analysis: Analysis | None
    report: Path | None
    """These two are None if the minutes ran out in the first round."""
    requests: int
    most_requests: int
    issues: tuple[Issue, ...]

    def to_dict(self) -> dict[str, Any]:
        plain = ("ending", "paragraph", "requests", "most_requests")
        return {
            "schema": 1,
            "path": str(self.path),
            "report": self.report and str(self.report),
            **{name: getattr(self, name) for name in plain},
            "analysis": self.analysis and self.analysis.to_dict(),
        }


@public()
def audit(
    *subjects: StrPath,
    out: StrPath | None = None,
    benchmarks: str | Sequence[str] = (),
    form: str | None = None,
    tasks: str | Sequence[str] = (),
    envelope: str | None = None,
    items: int | str | None = None,
    by: str | None = None,
    harness: str | None = None,
    max_requests: int | None = None,
    max_minutes: float | None = None,
    device: str | None = None,
    backend: str | None = None,
    batch_size: int | None = None,
    memory: int | str | None = None,
    progress: Progress | None = None,
    on_plan: Callable[[DryRun], None] | None = None,
) -> AuditResult:
    """Run models until their verdicts are settled, and write the report. Call it again to resume.

    Args:
        *subjects: Two models or more, or one study. A model is a hub id, a folder,
            `provider:model` or `model@URL`, and `NAME=` before it names it.
        out: The results folder, which holds only this audit. The default is under `results/`.
        benchmarks: Installed ones, or suites' files. The default is the paper's five.
        form: That of the suites' files.
        tasks: Tasks of Inspect or lm-eval.
        envelope: `full`, which is the default, `core`, `conservative` or `anchor`.
        items: The most that a cell gets. The default is 400, or the study's.
        by: The axis of a study whose levels are compared, in place of its models.
        harness: `lm-eval`, `inspect` or `helm`.
        max_requests: Stop before this call would make more.
        max_minutes: Stop once this call has run models for so long.
        on_plan: Gets what `plan_audit` would return, before any model is loaded.

    The other arguments are those of `run`.

    Raises:
        InputError: An argument is bad, or `out` holds other results.
        HarnessError: A harness failed. The replies so far are kept.
    """
    at_least(1, max_requests=max_requests, batch_size=batch_size)
    if max_minutes is not None and not max_minutes > 0:
        raise InputError(f"max_minutes is {max_minutes}. Give a number above 0.")
    with located("--memory"):
        runtime = Runtime(
            device, batch_size, None if memory is None else parse_size(memory), backend
        )
    study, path, remarks = _study(subjects, benchmarks, form, tasks, envelope, items)
    reporter, harness = Reporter(progress or Silent()), harness or study.harness
    folder = folder_for(study.name + "-audit" * bool(path), out)
    _check_names(folder, path)
    for issue in remarks:
        reporter(issue)
    plan = make_plan(study, [harness], with_earlier_backend(runtime, folder, harness), reporter)
    budget = Budget(max_requests, max_minutes)

    def say(standing: AuditStanding) -> None:
        reporter.progress.notify("\n".join(standing_lines(standing)))

    if not (claim := folder.claim("audit")):
        raise InputError(f"another audit is running in {folder.path}. Wait for it to end.")
    with claim:
        running = Audit(plan, folder, by)
        if on_plan:
            on_plan(_cost(study, harness, running.by, None))
        with keeping_card(folder, reporter.progress.notify):
            running.declare(budget)
            _record(plan, folder, path, harness, running.by)
            ending, standing = running.run(budget, with_facts(Options()), reporter, say)
    issues = tuple(reporter.issues)
    if standing is None:
        return AuditResult(folder.path, ending, _NOTHING_YET, None, None, 0, 0, issues)
    analysis = with_summaries(analyze_results(open_results(folder.path), Options()))
    report(folder.path, page := folder.path / REPORT_NAME)
    text, spent = paragraph(analysis, standing, ending), (standing.requests, standing.most_requests)
    return AuditResult(folder.path, ending, text, analysis, page, *spent, issues)


@public()
def plan_audit(
    *subjects: StrPath,
    benchmarks: str | Sequence[str] = (),
    form: str | None = None,
    tasks: str | Sequence[str] = (),
    envelope: str | None = None,
    items: int | str | None = None,
    by: str | None = None,
    harness: str | None = None,
) -> DryRun:
    """What `audit` would ask at most, and what it can detect. It loads and writes nothing."""
    study, _, remarks = _study(subjects, benchmarks, form, tasks, envelope, items)
    return _cost(study, harness or study.harness, by, remarks)


def _cost(study: Study, harness: str, by: str | None, remarks: Sequence[Issue] | None) -> DryRun:
    found = estimate(study, harness)
    served = [cell for cell in found.cells if not cell.unserved]
    places = [Place(x.model, x.variant.selection.benchmark, x.levels) for x in served]
    pairs = pairs_of(places, compared_axis(places, by))
    # A run that has begun has told these already.
    issues = () if remarks is None else (*remarks, *found.issues)
    return DryRun(found.cells, issues, harness, pairs)


def _study(
    subjects: Sequence[StrPath],
    benchmarks: str | Sequence[str],
    form: str | None,
    tasks: str | Sequence[str],
    envelope: str | None,
    items: int | str | None,
) -> tuple[Study, Path | None, list[Issue]]:
    """The study, its file if it has one, and the notes on it."""
    names, path = [os.fspath(subject) for subject in subjects], None
    files = list(filter(os.path.isfile, names))
    with located("--items"):
        size = None if items is None else item_count(items) or "all"
    studies = [name for name in names if name in files or name in shipped_studies()]
    if len(names) == 1 and (studies or Path(names[0]).suffix in (".yaml", ".yml")):
        if benchmarks or form or tasks or envelope:
            raise InputError("a study has its own benchmarks and envelope. Change them there.")
        study, path = load_study(names[0]), find_study(names[0])
        study = study.model_copy(update={"items": size} if size else {})
    elif len(names) < 2 or files:
        raise InputError("give two models or more, or else one study. A model is no single file.")
    else:
        models, suites = (
            list(map(model_entry, names)),
            [x for x in listed(benchmarks) if Path(x).suffix],
        )
        if bool(suites) != bool(form):
            raise InputError(
                "a suite's file goes with its form, as in --benchmark mine.csv --form request."
            )
        entries = [{"file": x, "form": form} if x in suites else x for x in listed(benchmarks)]
        entries += [{"task": task} for task in listed(tasks)]
        short = (re.split(r"[/\\]", model["name"])[-1][:40] for model in models)
        study = study_from(
            {
                "name": "-vs-".join(short)[:120],
                "models": models,
                "benchmarks": entries or [x.name for x in load_study("paper").benchmarks],
                "envelope": envelope or "full",
                "items": size or AUDIT_ITEMS,
            }
        )
    study, remarks = with_tasks(study, path or Path(STUDY_NAME))
    return study, path, remarks


def model_entry(text: str) -> dict[str, str]:
    """A study's entry for `[NAME=]MODEL[@URL]`. A folder is named by its last part."""
    if os.path.isdir(os.path.expanduser(text)):  # noqa: PTH111, PTH112 (any length)
        return {"id": text, "name": Path(text).expanduser().resolve().name}
    if not (parts := _MODEL.fullmatch(text)):
        raise InputError("a model's name is empty.")
    return {"name": parts["id"]} | {key: x for key, x in parts.groupdict().items() if x}


def _check_names(folder: ResultsFolder, study: Path | None) -> None:
    """Refuses to write over files of the user's own."""
    for file in () if folder.exists() else (folder.path / STUDY_NAME, folder.path / REPORT_NAME):
        if file.exists() and not (study and file.samefile(study)):
            raise InputError(f"{file} would be written over. Give another --out.")


def _record(plan: Plan, folder: ResultsFolder, path: Path | None, harness: str, by: str) -> None:
    """Writes the study into the folder, and enters the command that repeats the audit."""
    if not (kept := folder.path / STUDY_NAME).exists():
        study, home = resolved_study(plan), path.parent if path else Path()
        for entry in study["benchmarks"]:
            # A study's paths start from its own folder.
            for key in entry.keys() & {"file", "examples", "task"}:
                file, mark, name = str(entry[key]).partition("@")
                if (found := home / Path(file).expanduser()).is_file():
                    entry[key] = (
                        os.path.relpath(found.resolve(), folder.path.resolve()) + mark + name
                    )
        write_out(kept, yaml.safe_dump(study, sort_keys=False, allow_unicode=True))
    options = [*run_options(plan, harness), "--by", by]
    invocation = invocation_of(plan, describe_study_file(path or kept), "audit", options, cells=())
    write_invocation(folder.path, invocation)
