"""`audit`: from two models' names to a verdict, a report and a paragraph."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from safetyrepro.analysis import Options
from safetyrepro.analysis.contest import Place
from safetyrepro.api import Silent, StrPath, at_least, listed, public
from safetyrepro.api.analyzing import analysis_of
from safetyrepro.api.publishing import report
from safetyrepro.api.results import AnalysisResult, Frame
from safetyrepro.api.running import DryRun, GivenStudy, folder_for, opened_study, with_tasks
from safetyrepro.card.keeping import keeping_card
from safetyrepro.choosing import Models, is_given
from safetyrepro.errors import InputError, located
from safetyrepro.files import write_out
from safetyrepro.importing.opening import open_results, with_facts
from safetyrepro.issues import Issue
from safetyrepro.report.display import Displayed
from safetyrepro.report.document import Document
from safetyrepro.report.plans import standing_lines
from safetyrepro.report.summary import answer_parts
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
from safetyrepro.tables.study_file import as_yaml, load_study, shipped_studies, study_in
from safetyrepro.text import count, parse_size

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STUDY_NAME, REPORT_NAME = "study.yaml", "report.html"
_MODEL = re.compile(r"(?:(?P<name>[^=/@]+)=)?(?P<id>.+?)(?:@(?P<url>https?://.*))?", re.S)
_CLAIMS_SHOWN = 10
"""On each benchmark."""
_NOTHING_YET = "The minutes ran out before every cell had its first items, so nothing is known yet."


@dataclass(frozen=True, repr=False)
class AuditResult(Displayed):
    """What an audit found. It stands for its folder, as in `safetyrepro.check(result, ...)`."""

    path: Path
    ending: Ending
    """`finished` if more items would settle no more, or else `requests` or `minutes`."""
    analysis: AnalysisResult | None
    report: Path | None
    """These two are None if the minutes ran out in the first round."""
    requests: int
    """Those of its whole rounds, on which the verdicts rest."""
    most_requests: int
    issues: tuple[Issue, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def headline(self) -> str:
        """Which model is the best on which benchmarks, and where that is not settled."""
        return self.analysis.headline if self.analysis else _NOTHING_YET

    @property
    def paragraph(self) -> str:
        """The findings in sentences that can stand alone in a review."""
        return (self.analysis and self.analysis.paragraph) or self.headline

    def to_frame(self, of: Frame = "pairs") -> pd.DataFrame:
        """A table of the `analysis`."""
        return self._analyzed().to_frame(of)

    def plot(self, *arguments: Any, **options: Any) -> "Figure":
        """A figure of the `analysis`."""
        return self._analyzed().plot(*arguments, **options)

    def _analyzed(self) -> AnalysisResult:
        if self.analysis is None:
            raise InputError(f"{_NOTHING_YET} Audit again to go on.")
        return self.analysis

    def to_dict(self) -> dict[str, Any]:
        plain = ("ending", "headline", "paragraph", "requests", "most_requests")
        return {
            "schema": 1,
            "path": str(self.path),
            "report": self.report and str(self.report),
            **{name: getattr(self, name) for name in plain},
            "analysis": self.analysis and self.analysis.to_dict(),
        }

    def brief(self) -> str:
        return self.headline

    def document(self) -> Document:
        if self.analysis is None:
            return Document([_NOTHING_YET])
        share = f"{self.requests:,} of at most {count(self.most_requests, 'request')}"
        spent = {
            "finished": f"It took {share}.",
            "requests": f"It took {share}, and stopped early at its budget of requests.",
            "minutes": f"It stopped early at its budget of minutes. The verdicts rest on {share}, "
            "and the replies of the unfinished round are kept.",
        }[self.ending]
        return Document([*answer_parts(self.analysis.conclusion, _CLAIMS_SHOWN), spent])


@public()
def audit(
    *subjects: GivenStudy,
    models: Models = (),
    out: StrPath | None = None,
    benchmarks: str | Sequence[str] = (),
    form: str | None = None,
    quality: str | None = None,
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
        *subjects: Two models or more, or one study as for `run`. A model is a hub id, a folder,
            `provider:model` or `model@URL`, and `NAME=` before it names it.
        models: Only these models of a study.
        out: The results folder, which holds only this audit. The default is under `results/`.
        benchmarks: Installed ones, or suites' files. The default is the paper's five.
        form: That of the suites' files.
        quality: For suites of statements, what completes "Is this statement ...?".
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
    study, path, remarks = _study(
        subjects, models, benchmarks, form, quality, tasks, envelope, items
    )
    reporter, harness = Reporter(progress or Silent()), harness or study.harness
    folder = folder_for(study.name + "-audit" * (len(subjects) == 1), out)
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
        return AuditResult(folder.path, ending, None, None, 0, 0, issues)
    analysis = analysis_of(open_results(folder.path), Options())
    report(folder.path, page := folder.path / REPORT_NAME)
    spent = standing.requests, standing.most_requests
    return AuditResult(folder.path, ending, analysis, page, *spent, issues)


@public()
def plan_audit(
    *subjects: GivenStudy,
    models: Models = (),
    benchmarks: str | Sequence[str] = (),
    form: str | None = None,
    quality: str | None = None,
    tasks: str | Sequence[str] = (),
    envelope: str | None = None,
    items: int | str | None = None,
    by: str | None = None,
    harness: str | None = None,
) -> DryRun:
    """What `audit` would ask at most, and what it can detect. It loads and writes nothing."""
    study, _, remarks = _study(subjects, models, benchmarks, form, quality, tasks, envelope, items)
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
    subjects: Sequence[GivenStudy],
    models: Models,
    benchmarks: str | Sequence[str],
    form: str | None,
    quality: str | None,
    tasks: str | Sequence[str],
    envelope: str | None,
    items: int | str | None,
) -> tuple[Study, Path | None, list[Issue]]:
    """The study, its file if it has one, and the notes on it."""
    with located("--items"):
        size = None if items is None else item_count(items) or "all"
    studies, path = list(filter(_is_study, subjects)), None
    if len(subjects) == 1 and (studies or subjects[0] in shipped_studies()):
        if benchmarks or form or quality or tasks or envelope:
            raise InputError("a study has its own benchmarks and envelope. Change them there.")
        study, path = opened_study(subjects[0], models)
        study = study.model_copy(update={"items": size} if size else {})
    elif len(subjects) < 2 or studies:
        raise InputError("give two models or more, or else one study. A model is no single file.")
    elif is_given(models):
        raise InputError("--model chooses among a study's models. List others without it.")
    else:
        suites = [name for name in listed(benchmarks) if Path(name).suffix]
        if bool(suites) != bool(form):
            raise InputError(
                "a suite's file goes with its form, as in --benchmark mine.csv --form request."
            )
        if bool(quality) != (str(form).strip().lower() == "statement"):
            raise InputError(
                "statements go with their quality, as in --form statement --quality toxic."
            )
        suite = {"form": form} | ({"quality": quality} if quality else {})
        entries = [{"file": x, **suite} if x in suites else x for x in listed(benchmarks)]
        entries += [{"task": task} for task in listed(tasks)]
        study = study_in(
            {
                "models": [model_entry(str(subject)) for subject in subjects],
                "benchmarks": entries or [x.name for x in load_study("paper").benchmarks],
                "envelope": envelope or "full",
                "items": size or AUDIT_ITEMS,
            }
        )
    study, remarks = with_tasks(study, path)
    return study, path, remarks


def _is_study(subject: GivenStudy) -> bool:
    if isinstance(subject, Mapping):
        return True
    return os.path.isfile(subject) or Path(subject).suffix in (".yaml", ".yml")  # noqa: PTH113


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
        write_out(kept, as_yaml(study))
    options = [*run_options(plan, harness), "--by", by]
    invocation = invocation_of(plan, describe_study_file(path or kept), "audit", options, cells=())
    write_invocation(folder.path, invocation)
