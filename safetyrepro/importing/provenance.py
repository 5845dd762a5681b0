"""What our tasks add to a harness's log, so that an import can prove which cell it is."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.runner.checkpoints import find_checkpoint
from safetyrepro.runner.models import stock_backend
from safetyrepro.spec import registry
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.log_format import LoggedRun, OwnRun
from safetyrepro.spec.prompts import Message, Prompt, messages_key

PROVENANCE = "safetyrepro_provenance"
RESPONSE = "safetyrepro_response"
PROMPT = "safetyrepro_prompt"


def describe(
    harness: str,
    grader: Grader,
    checkpoint: dict[str, Any],
    *,
    device: str,
    backend: str | None = None,
) -> dict[str, Any]:
    """The provenance that a task writes into its log. `checkpoint` is what `identify` gave."""
    return {
        **checkpoint,
        "device": "cpu" if device.startswith("cpu") else device,
        "backend": backend or stock_backend(),
        "adapter_version": registry.harnesses()[harness].version,
        "scorer_version": grader.scorer.version,
    }


def identify(model: str, revision: str | None) -> dict[str, Any]:
    """A model's id and revision. It reads all of a local folder's weights, so ask only once."""
    # A model that `run` could not name must still be evaluated. Its log just proves less.
    with suppress(InputError, OSError):
        found = find_checkpoint(model, None if revision == "main" else revision)
        return {"model": model, "revision": found.revision}
    return {"model": model}


def as_own(run: LoggedRun, own: OwnRun) -> LoggedRun:
    """The run as one of our tasks', with the model that the task noted."""
    model, revision = own.provenance.get("model"), own.provenance.get("revision")
    return replace(run, model=model or run.model, revision=revision or run.revision, own=own)


def prompt_digest(turns: Iterable[tuple[Any, str]], candidates: Iterable[str]) -> str:
    """The `wording_digest` of a logged prompt, whose `turns` are roles and texts."""
    return wording_digest(Prompt(tuple(Message(*turn) for turn in turns), tuple(candidates)))


def wording_digest(prompt: Prompt) -> str:
    """A digest of what a log shows of a prompt: its messages and its candidates."""
    return digest(messages_key(prompt.messages), prompt.candidates)
