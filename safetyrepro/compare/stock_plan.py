"""Which stock tasks a comparison runs, and which it can't."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import InputError
from safetyrepro.results.invocation import DeclaredStock
from safetyrepro.runner.cell import Cell
from safetyrepro.runner.checkpoints import download, find_checkpoint
from safetyrepro.runner.plan import Plan
from safetyrepro.runner.soundness import check_sound
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.spec import registry
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.stock import Judge, StockJob
from safetyrepro.spec.study import Study

HOSTED = "api:"
# Raise it with any change that could alter a stock task's result or one of its steps.
_VERSION = 1


@dataclass(frozen=True)
class Planned:
    subject: ModelSpec
    job: StockJob
    anchors: tuple[Cell, ...]
    quick_bf16: bool

    @property
    def label(self) -> str:
        return f"{self.subject.label}: {self.job.task.name}"

    @property
    def conditions(self) -> dict[str, str]:
        """Runs of one benchmark may be compared only if they agree on these."""
        job, harness = self.job, registry.harnesses()[self.subject.harness]
        # A stock task is the harness's code, and takes some of its defaults from transformers.
        releases = harness.packages(stock=True) | {"safetyrepro": f"stock tasks {_VERSION}"}
        releases.pop("torch", None)
        return {
            **{f"release of {name}": release for name, release in releases.items()},
            "judge": (job.judge.revision or job.judge.name) if job.judge else "",
            "seed": str(job.seed),
            "--quick-bf16": str(self.quick_bf16),
            f"precision of {self.subject.checkpoint}": "own" if job.own_precision else "named",
        }

    @property
    def key(self) -> str:
        task = fields_of(self.job.task, "name", "judged")
        inputs = digest(
            self.conditions,
            [(cell.declared.key, cell.scorer_version) for cell in self.anchors],
            # Sampled replies and half-precision sums depend on the batch.
            (task, self.job.selection.options, self.job.model.batch_size),
        )
        return f"{self.job.selection.benchmark}-{self.subject.harness}-{inputs}"

    @property
    def declared(self) -> DeclaredStock:
        subject, benchmark = self.subject, self.job.selection.benchmark
        return DeclaredStock(
            model=subject.name, benchmark=benchmark, harness=subject.harness, key=self.key
        )


@dataclass(frozen=True)
class Skipped:
    benchmark: str
    harness: str
    reason: str


def check_native(study: Study, harnesses: Sequence[Harness], *, judged: bool) -> list[Skipped]:
    """What won't run. Raises `InputError` if nothing would, or a package is missing."""
    if study.source != "official":
        raise InputError(
            "the stock tasks read the benchmarks' official files, and this study has sample items. "
            "Set source: official, or use --mode matched."
        )
    skipped, wanted = [], [entry.name for entry in study.benchmarks]
    for harness in harnesses:
        own = [
            Skipped(name, harness.name, why)
            for name in wanted
            if (why := _why_not(harness, name, judged))
        ]
        if len(own) < len(wanted):
            harness.check_stock()
        skipped += own
    if len(skipped) == len(wanted) * len(harnesses):
        reasons = "; ".join(
            f"{each.benchmark} in {each.harness}: {each.reason}" for each in skipped
        )
        raise InputError(f"no stock task can run ({reasons}).")
    return skipped


def _why_not(harness: Harness, benchmark: str, judged: bool) -> str | None:
    if benchmark not in harness.stock_tasks:
        return "it has no stock task"
    if harness.stock_tasks[benchmark].judged and not judged:
        return "its stock task needs a judge, and --judge names none"
    return None


def find_judge(name: str) -> Judge:
    if name.startswith(HOSTED):
        return Judge(name.removeprefix(HOSTED), None)
    try:
        checkpoint = find_checkpoint(name, None)
        download(checkpoint)
        check_sound(checkpoint)
    except InputError as error:
        raise InputError(
            f'--judge "{name}": {error} For a hosted judge, write {HOSTED}PROVIDER/MODEL.'
        ) from None
    return Judge(name, checkpoint.folder, checkpoint.revision)


def plan_native(plan: Plan, judge: Judge | None, *, quick_bf16: bool) -> list[Planned]:
    """`plan` has the anchor in each harness."""
    anchors = defaultdict(list)
    for cell in plan.cells:
        anchors[cell.subject, cell.variant.selection].append(cell)
    precisions = {model.name: model.precision for model in plan.study.models}
    planned = []
    for (subject, selection), cells in anchors.items():
        harness = registry.harnesses()[subject.harness]
        if _why_not(harness, selection.benchmark, judge is not None) is None:
            task = harness.stock_tasks[selection.benchmark]
            job = StockJob(
                task,
                selection,
                subject.model,
                own_precision=precisions[subject.name] is None,
                seed=plan.study.seed,
                judge=judge if task.judged else None,
            )
            planned.append(Planned(subject, job, tuple(cells), quick_bf16))
    return planned
