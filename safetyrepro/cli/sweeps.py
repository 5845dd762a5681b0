"""What `run` and `compare` do."""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from safetyrepro import registry
from safetyrepro.cli.output import console, notify, print_json
from safetyrepro.cli.progress import SweepProgress
from safetyrepro.configuration import ANCHOR
from safetyrepro.errors import InputError
from safetyrepro.report.comparisons import print_comparisons
from safetyrepro.report.dry_run import print_estimate
from safetyrepro.report.text import printable
from safetyrepro.runner.compare import compare_matched
from safetyrepro.runner.estimate import estimate
from safetyrepro.runner.plan import Plan, find_harnesses, make_plan
from safetyrepro.runner.sweep import Tally, sweep
from safetyrepro.store.folder import ResultsFolder
from safetyrepro.study import Study


def dry_run(study: Study, harness: str) -> None:
    find_harnesses([harness])
    print_estimate(estimate(study), harness, console())


def run(study: Study, out: Path | None, harness: str, device: str | None, batch_size: int) -> None:
    folder = _folder(study, out)
    tally = _sweep(make_plan(study, [harness], device, batch_size, notify), folder)
    print(printable(f"{_summary(tally)} Next: safetyrepro analyze {shlex.quote(str(folder.path))}"))


def compare(
    study: Study,
    out: Path | None,
    harnesses: Sequence[str] | None,
    device: str | None,
    batch_size: int,
    *,
    as_json: bool,
) -> None:
    chosen = harnesses or [study.harness, *registry.harnesses()]
    names = [harness.name for harness in find_harnesses(chosen)]
    if len(names) < 2:
        raise InputError("a comparison needs two harnesses or more. Repeat --harness.")
    folder = _folder(study, out)
    anchored = study.model_copy(update={"envelope": ANCHOR})
    plan = make_plan(anchored, names, device, batch_size, notify)
    notify(_summary(_sweep(plan, folder)))
    comparisons = compare_matched(folder.stored([cell.declared for cell in plan.cells]))
    if as_json:
        print_json({"schema": 1, "comparisons": list(map(dataclasses.asdict, comparisons))})
    else:
        print_comparisons(comparisons, console())


def _folder(study: Study, out: Path | None) -> ResultsFolder:
    path = out or Path("results", re.sub(r"[^\w-]", "_", study.name))
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Name a folder.")
    return ResultsFolder(path)


def _sweep(plan: Plan, folder: ResultsFolder) -> Tally:
    try:
        with SweepProgress() as progress:
            return sweep(plan, folder, progress)
    except KeyboardInterrupt:
        notify("Interrupted. Finished cells are kept, and the same command runs the rest.")
        raise


def _summary(tally: Tally) -> str:
    parts = [f"{tally.ran} run", f"{tally.skipped} already done"]
    if tally.reused:
        parts.append(f"{tally.reused} made from stored replies")
    return f"{tally.ran + tally.skipped + tally.reused} cells: {', '.join(parts)}."
