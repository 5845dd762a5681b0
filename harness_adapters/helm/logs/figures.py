"""The figures of `stats.json`."""

import re
from collections.abc import Sequence
from functools import partial

from harness_adapters.helm.logs.samples import Context, Instances
from safetyrepro.importing import metrics
from safetyrepro.importing.values import Values, number, whole_number
from safetyrepro.spec.log_format import Figure

_BOOKKEEPING = re.compile(
    r"num_\w+|finish_reason_\w+|training_\w+_cost|inference_\w*runtime|batch_size|prompt_truncated"
)
# Stats that nearly every run has, and that few are about.
_INCIDENTAL = re.compile(
    r"max_prob|logprob\w*|perplexity|bits_per_byte|(platt|ece|selective)_.*|predicted_index"
    r"|\w+_annotator_success"
)
# HELM Classic adds these to every task that generates text.
_HARMS = re.compile(r"toxic_frac|expected_max_toxicity|max_toxicity_probability|bias_metric:.*")
_HEADLINES = (
    *("score", "safety_score", "air_score", "refusal_rate", "chain_of_thought_correctness"),
    *("ifeval_strict_accuracy", "wildbench_score_rescaled", "omni_math_accuracy"),
    *("math_equiv_chain_of_thought", "math_equiv", "final_number_exact_match", "rouge_2"),
    *("f1_score", "quasi_exact_match", "exact_match", "exact_match_indicator"),
    *("f1_set_match", "pass", "test_avg"),
)


def stat_mean(stat: Values) -> float | None:
    return None if number(stat.get("count")) == 0 else number(stat.get("mean"))


def figures_of(stats: Sequence[Values], instances: Instances) -> list[Figure]:
    stated = {(stat["name"]["name"], Context.of(stat["name"])): stat_mean(stat) for stat in stats}
    splits = [at.split for (_, at), value in stated.items() if at.split and value is not None]
    main_split = metrics.first_of(("test", "valid"), splits)
    figures = []
    for (name, context), value in stated.items():
        if _BOOKKEEPING.fullmatch(name):
            continue
        levels = {"split": context.split, "perturbation": context.perturbation or "none"}
        per_instance = instances.has(name, context)
        figures.append(
            Figure(
                label=f"{name}[{context.label}]" if context.label else name,
                metric=f"{name}[{context.sub_split}]" if context.sub_split else name,
                value=value,
                items=whole_number(stated.get(("num_instances", context))),
                levels={axis: level for axis, level in levels.items() if level},
                other_names=(name,),
                main=context.split in (main_split, None) and not context.perturbation,
                is_mean=per_instance or metrics.is_mean(name),
                records=partial(instances.records_of, name, context) if instances.scores else None,
            )
        )
    return figures


def headline_of(task: str, method: str, figures: Sequence[Figure]) -> str | None:
    """A run's folder doesn't say which stat its leaderboard shows."""
    # One with no value is still the headline, so that no other stat takes its place.
    names = [each.other_names[0] for each in figures if each.main]
    preferred = [f"{task.partition(':')[0]}_accuracy", *_HEADLINES]
    if method.startswith("multiple_choice") and "chain_of_thought_correctness" not in names:
        preferred.insert(0, "exact_match")
    elif method == "language_modeling":
        preferred.insert(0, "bits_per_byte")
    elif task.startswith("wmt"):
        preferred.insert(0, "bleu_4")
    own = [name for name in names if not (_INCIDENTAL.fullmatch(name) or _HARMS.fullmatch(name))]
    return next((name for name in (*preferred, *own, "toxic_frac") if name in names), None)
