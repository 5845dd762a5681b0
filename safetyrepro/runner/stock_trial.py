"""A worker's part in a native comparison: one stock task with one model, and then its steps."""

import gc
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.runner.ablation import climb
from safetyrepro.runner.messages import Notice
from safetyrepro.runner.origin import origin_here
from safetyrepro.spec import registry
from safetyrepro.spec.stock import Rung, StockJob, StockResult
from safetyrepro.spec.variant import Variant
from safetyrepro.tokenizer import load_tokenizer


@dataclass(frozen=True)
class Trial:
    harness: str
    job: StockJob
    anchors: Mapping[str, Variant]
    """By scoring path."""
    quick_bf16: bool
    logs: Path


@dataclass(frozen=True)
class Ran:
    """Reported before the steps, so that a fault in them can't lose it."""

    result: StockResult
    origin: Mapping[str, Any]


@dataclass(frozen=True)
class Finished:
    """All steps have been reported."""


def carry_out(trial: Trial, report: Callable[[Ran | Rung | Finished | Notice], None]) -> None:
    import transformers

    from safetyrepro.runner.quick_bf16 import bf16_is_slow, quick_bf16

    def shorten(text: str, tokens: int) -> str:
        ids = tokenizer.encode(text, add_special_tokens=False)
        return text if len(ids) <= tokens else str(tokenizer.decode(ids[:tokens]))

    harness, job = registry.harnesses()[trial.harness], trial.job
    tokenizer = load_tokenizer(job.model.folder)
    saved = transformers.AutoConfig.from_pretrained(job.model.folder).dtype
    in_bf16 = (
        str(saved).endswith("bfloat16") if job.own_precision else job.model.precision == "bf16"
    )
    if in_bf16 and not trial.quick_bf16 and bf16_is_slow(job.model.device):
        report(Notice("The stock tasks run in bf16, which is slow on this CPU. See --quick-bf16."))
    # The stock tasks that sample set no seed of their own.
    transformers.set_seed(job.seed)
    run = harness.open_stock(job, trial.logs)
    with quick_bf16() if trial.quick_bf16 else nullcontext():
        result = run.run()
    if not result.records:
        raise InputError(f"{job.task.name} has none of the study's items. Raise items.")
    report(Ran(result, origin_here(harness, job.model, stock=True)))
    gc.collect()
    for rung in climb(run, result.records, trial.anchors[result.scoring], shorten):
        report(rung)
    report(Finished())
