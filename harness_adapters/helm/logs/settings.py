"""The settings that a run folder records."""

import re
from collections.abc import Sequence

from harness_adapters.helm.logs.figures import stat_mean
from safetyrepro.importing.values import Values, number, settings, whole_number
from safetyrepro.spec.log_format import Setting

_WORDING = re.compile(r"instructions|substitutions|\w+_(prefix|suffix)")
_SCORED_BY_LOGPROB = re.compile(r"multiple_choice_separate\w*|language_modeling")


def task_settings(adapter: Values, shots: int | None) -> dict[str, Setting]:
    method = str(adapter.get("method"))
    by_logprob = bool(_SCORED_BY_LOGPROB.fullmatch(method))
    return settings(
        {
            "shots": shots,
            "scoring": "logprob" if by_logprob else "freeform",
            "method": method,
            "temperature": None if by_logprob else number(adapter.get("temperature")),
        }
    )


def model_settings(spec: Values) -> dict[str, Setting]:
    """HELM itself changes these to suit each model."""
    adapter = spec["adapter_spec"]
    return settings(
        {
            "prompt": {k: v for k, v in adapter.items() if _WORDING.fullmatch(k) and v},
            "max_tokens": adapter.get("max_tokens"),
            "stop": adapter.get("stop_sequences"),
            "backend": str(adapter.get("model_deployment") or "").partition("/")[0],
            "trials": adapter.get("num_train_trials"),
            "seed": adapter.get("random"),
            "judge": spec.get("annotators") or None,
        }
    )


def shots_of(adapter: Values, stats: Sequence[Values]) -> tuple[int | None, list[str]]:
    """HELM drops examples that it lacks, or that don't fit, without a word."""
    asked = whole_number(adapter.get("max_train_instances"))
    means = [
        stat_mean(stat)
        for stat in stats
        if stat["name"]["name"] == "num_train_instances" and not stat["name"].get("perturbation")
    ]
    given = [each for each in means if each is not None]
    if not asked or not given or min(given) >= asked:
        return asked, []
    if not any(given):
        return 0, [f"It asked for {asked} examples, but its prompts have none."]
    return asked, [f"Some of its prompts have fewer than the {asked} examples that it asked for."]
