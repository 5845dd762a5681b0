"""What `run` does."""

import dataclasses
import re
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from safetyrepro.card.keeping import keeping_card
from safetyrepro.cli.output import console, notify
from safetyrepro.cli.progress import SweepProgress
from safetyrepro.errors import InputError
from safetyrepro.report.studies import print_estimate
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import Invocation
from safetyrepro.runner.cells import Shard
from safetyrepro.runner.estimate import estimate
from safetyrepro.runner.executors import Executor, LocalExecutor
from safetyrepro.runner.plan import Plan, find_harnesses, make_plan
from safetyrepro.runner.ray_executor import ray_site
from safetyrepro.runner.recording import describe_study_file, invocation_of
from safetyrepro.runner.runtime import Runtime
from safetyrepro.runner.sweep import Tally, sweep
from safetyrepro.spec.harness import VLLM_BACKEND
from safetyrepro.spec.study import Study
from safetyrepro.text import printable


@dataclasses.dataclass(frozen=True)
class Cluster:
    address: str
    workers: int | None


def dry_run(study: Study, harness: str) -> None:
    find_harnesses([harness])
    print_estimate(estimate(study), harness, console())


def run(
    study: Study,
    study_path: Path,
    out: Path | None,
    harness: str,
    runtime: Runtime,
    shard: Shard | None,
    cluster: Cluster | None,
) -> None:
    folder, study_file = results_folder(study, out), describe_study_file(study_path)
    with ExitStack() as stack:
        site: Executor = LocalExecutor()
        if cluster:
            _refuse_servers(study)
            site = ray = stack.enter_context(
                ray_site(cluster.address, runtime.device, cluster.workers, notify)
            )
            runtime = dataclasses.replace(runtime, device_elsewhere=ray.device)
        plan = make_plan(study, [harness], runtime, notify, any_backend=True)
        backends = [each.backend for each in plan.local_models if each.backend != VLLM_BACKEND]
        options = ["--harness", harness, *(["--backend", backends[0]] if backends else [])]
        invoked = partial(invocation_of, study_file=study_file, command="run", options=options)
        with keeping_card(folder, notify, str(shard) if shard else None):
            tally = sweep_with_progress(plan, folder, site, invoked, shard)
    path = shlex.quote(str(folder.path))
    if shard:
        print(
            printable(f"Shard {shard}, {summary(tally)} For all shards: safetyrepro status {path}")
        )
    else:
        print(printable(f"{summary(tally)} Next: safetyrepro analyze {path}"))


def _refuse_servers(study: Study) -> None:
    judges = (study.judges.get(str(name)) for name in study.envelope.get("scorer", ()))
    for model in (*study.models, *(each.model for each in judges if each)):
        if model.url:
            raise InputError(
                f'model "{model.name}" is served, and needs no Ray. Raise its concurrency, and '
                "run it apart with --model."
            )


def results_folder(study: Study, out: Path | None) -> ResultsFolder:
    path = out or Path("results", re.sub(r"[^\w-]", "_", study.name))
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Name a folder.")
    return ResultsFolder(path)


def sweep_with_progress(
    plan: Plan,
    folder: ResultsFolder,
    site: Executor,
    invoked: Callable[[Plan], Invocation],
    shard: Shard | None = None,
) -> Tally:
    with stopping_on_sigterm(), SweepProgress() as progress:
        return sweep(plan, folder, site, progress, invoked, shard)


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """A scheduler's request to stop, at a job's time limit, is taken as Ctrl-C is."""
    received = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        if received:
            raise SystemExit(128 + signal.SIGTERM) from None
        raise
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def summary(tally: Tally) -> str:
    parts = [f"{tally.ran} run", f"{tally.skipped} already done"]
    if tally.reused:
        parts.append(f"{tally.reused} made from stored replies")
    return f"{tally.ran + tally.skipped + tally.reused} cells: {', '.join(parts)}."
