"""An Inspect log as a run."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from inspect_ai.log import EvalLog, read_eval_log

from harness_adapters.inspect_ai.logs.figures import figures_of, headline_of
from harness_adapters.inspect_ai.logs.own import with_own
from harness_adapters.inspect_ai.logs.settings import model_settings, task_settings
from safetyrepro.errors import InputError
from safetyrepro.importing.values import read_json, seconds
from safetyrepro.spec.log_format import LoggedRun
from safetyrepro.tables.directions import stock_task, subset_suffix

# Transcripts are most of a log, and no figure depends on them.
_UNREAD = {"events", "events_data", "timelines", "store"}
_NEWEST_VERSION = 2
_STATES = {
    "started": "its run never finished",
    "cancelled": "its run was cancelled",
    "error": "its run ended with an error",
}


def read_runs(path: Path, kind: Literal["eval", "json"]) -> list[LoggedRun]:
    log = _read(path, kind)
    spec, settings = log.eval, task_settings(log)
    task = spec.task.rpartition("/")[2]
    known = stock_task("inspect", task + subset_suffix("inspect", task, settings))
    figures = figures_of(log, known)
    run = LoggedRun(
        model=_model(log),
        task=task,
        figures=figures,
        headline=headline_of(log, figures),
        settings=settings,
        model_settings=model_settings(log),
        started=seconds(spec.created),
        partial=_why_partial(log),
    )
    return [with_own(run, log)]


def _read(path: Path, kind: Literal["eval", "json"]) -> EvalLog:
    try:
        # Absolute, so that no file's name is taken for a URL.
        return read_eval_log(path.absolute(), format=kind, exclude_fields=_UNREAD)
    except PermissionError:
        raise
    except Exception as error:  # The reader passes on what its zip, zstd and JSON libraries raise.
        if kind == "json" and (log := _without_transcripts(read_json(path))):
            return log
        cause = str(error).strip().partition("\n")[0][:120] or type(error).__name__
        raise InputError(
            f"Inspect can't read it ({cause}). It is cut off, damaged, or from a newer Inspect."
        ) from None


def _without_transcripts(content: Any) -> EvalLog | None:
    """Inspect's JSON reader skips nothing, and refuses a whole log for one unknown event."""
    unread = {*_UNREAD, "transcript"}
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        samples = [{k: v for k, v in e.items() if k not in unread} for e in content["samples"]]
        if content["version"] <= _NEWEST_VERSION:
            return EvalLog.model_validate(content | {"samples": samples})
    return None


def _model(log: EvalLog) -> str:
    given = log.eval.model_args
    name = str(given.get("model_path") or log.eval.model.removeprefix("hf/"))
    return name if given.get("revision") in (None, "main") else f"{name}@{given['revision']}"


def _why_partial(log: EvalLog) -> str | None:
    if log.status != "success":
        return _STATES.get(log.status, f"its status is {log.status}")
    if log.invalidated:
        return "some of its samples are marked as invalid"
    if log.results is None or not log.results.scores:
        return "it finished with no score"
    total, completed = log.results.total_samples, log.results.completed_samples
    if completed < total:
        return f"only {completed:,} of its {total:,} samples were completed"
    if log.samples and len(log.samples) < completed:
        return f"it has {len(log.samples):,} of the {completed:,} samples that it states"
    return None
