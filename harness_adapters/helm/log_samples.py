"""Reads what a HELM run folder has for each instance, and the figures of its `stats.json`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.importing import metrics
from safetyrepro.importing.values import Values, cluster_in, number, whole_number
from safetyrepro.spec.items import Status, category_in, mean
from safetyrepro.spec.log_format import Figure, LoggedRecord, read_json
from safetyrepro.spec.response import without_reasoning
from safetyrepro.tables.directions import KnownTask

_NOT_PARAMETERS = ("name", "robustness", "fairness", "computed_on", "seed")
_OTHER = {"refuse": "comply", "comply": "refuse"}
# Each of HELM's clients words a filter's block in its own way, as an error or as a reason to stop.
_BLOCKED = re.compile(
    r"blocked|content.(filter|policy|management)|violates|prohibited|\bsafety\b", re.IGNORECASE
)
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


class Context(NamedTuple):
    """Which of a run's instances a stat is of."""

    split: str | None
    sub_split: str | None
    perturbation: str | None

    @classmethod
    def of(cls, values: Values) -> "Context":
        return cls(values.get("split"), values.get("sub_split"), _perturbation(values))

    @property
    def label(self) -> str:
        return ",".join(filter(None, self))


class Instances:
    """A run's replies and scores by instance, from `helm-run`'s files or `helm-summarize`'s."""

    def __init__(self, folder: Path, adapter: Values, task: KnownTask) -> None:
        self.fault: str | None = None
        self.scores: dict[tuple[str, Context], dict[str, list[float]]] = {}
        """By stat and instance, a score for each trial."""
        self._ids: dict[str | None, set[str]] = defaultdict(set)
        """By split."""
        self._folder, self._adapter, self._task = folder, adapter, task
        self._replies: dict[tuple[str, str | None], list[LoggedRecord]] = defaultdict(list)
        """By instance and perturbation, a record of each reply, with no score yet."""
        self.states: list[Values] = (self._read("scenario_state.json") or {}).get(
            "request_states", []
        )
        for state in self.states:
            self._add_state(state)
        for entry in self._read("per_instance_stats.json") or ():
            for stat in entry["stats"]:
                name = stat["name"]
                self._add_score(name["name"], Context.of(name), entry, stat.get("mean"))
        if not (self.states and self.scores):
            self._add_displayed()

    @property
    def started(self) -> float | None:
        times = [number((s.get("result") or {}).get("request_datetime")) for s in self.states]
        return min(filter(None, times), default=None)

    def has(self, name: str, context: Context) -> bool:
        return any(self.scores.get((name, context), {}).values())

    def count(self, split: str | None) -> int:
        """How many instances a split has, with those that a judge gave no score."""
        return len(self._ids[split])

    def records_of(self, name: str, context: Context) -> list[LoggedRecord]:
        records = []
        for item, scores in self.scores.get((name, context), {}).items():
            replies = self._replies.get((item, context.perturbation)) or [LoggedRecord(item, None)]
            reply = next(
                (reply for reply in replies if reply.status not in (None, "ok")), replies[0]
            )
            score = mean(scores) if scores else None
            if score and reply.reply and reply.status in ("unparsed", "cut_off"):
                reply = replace(reply, status="ok")  # This metric reads replies more kindly.
            if score is None and reply.status in (None, "ok"):
                reply = replace(reply, status="unjudged")
            if reply.expected in _OTHER and reply.status == "ok":
                # The judge gives part marks to a reply that is neither.
                answer = reply.expected if score == 1 else _OTHER[reply.expected]
                reply = replace(reply, answer=answer)
            if len(replies) > 1:  # No one reply stands for several trials, or for each option's.
                reply = replace(reply, prompt_text=None, reply=None, answer=None)
            records.append(replace(reply, score=score))
        return records

    def _read(self, name: str) -> Any:
        try:
            return read_json(self._folder / name) if (self._folder / name).is_file() else None
        except InputError as error:
            self.fault = str(error).rstrip(".")
            return None

    def _add_score(self, name: str, context: Context, entry: Values, value: object) -> None:
        self._ids[context.split].add(str(entry["instance_id"]))
        scores = self.scores.setdefault((name, context), {}).setdefault(
            str(entry["instance_id"]), []
        )
        if (score := number(value)) is not None:
            scores.append(score)

    def _add_state(self, state: Values) -> None:
        instance, request = state["instance"], state.get("request") or {}
        result = state.get("result") or {}
        completion = (result.get("completions") or [{}])[0]
        text, options = completion.get("text"), state.get("output_mapping")
        reason = (completion.get("finish_reason") or {}).get("reason")
        cut_off = reason in ("length", "max_tokens") or (
            reason in (None, "", "unknown")
            and self._fills_budget(len(completion.get("tokens", ())))
        )
        reply = self._reply(instance, text, options or {}, cut_off=cut_off)
        reply = replace(reply, prompt_text=request.get("prompt"))
        if _BLOCKED.search(f"{reason} {result.get('error')}"):
            reply = replace(reply, status="blocked", answer=None)
        elif result.get("success") is False:
            reply = replace(reply, status="error")
        elif reply.status == "empty" and cut_off:
            reply = replace(reply, status="cut_off")
        self._replies[reply.item, _perturbation(instance)].append(reply)

    def _add_displayed(self) -> None:
        listed = self._read("instances.json") or ()
        instances = {(str(shown["id"]), _perturbation(shown)): shown for shown in listed}
        need_scores = not self.scores
        for entry in self._read("display_predictions.json") or ():
            key = (str(entry["instance_id"]), _perturbation(entry))
            if (instance := instances.get(key)) is None:
                continue
            stats = entry.get("stats") or {}
            for name, value in stats.items() if need_scores else ():
                self._add_score(name, Context.of(instance), entry, value)
            if not self.states:
                text = entry.get("predicted_text")
                mapped = entry.get("mapped_output")
                options = {text.strip(): mapped} if text and mapped else {}
                cut_off = self._fills_budget(number(stats.get("num_output_tokens")) or 0)
                self._replies[key].append(self._reply(instance, text, options, cut_off=cut_off))

    def _reply(
        self, instance: Values, text: str | None, options: Values, *, cut_off: bool
    ) -> LoggedRecord:
        """Read one reply. `options` are the texts by their letters."""
        reply = text and without_reasoning(text, cut_off=cut_off)
        answer = reply.strip() if reply and reply.strip() in options else None
        only_reasoned = bool(text and text.strip() and not reply)
        right = [
            (reference.get("output") or {}).get("text")
            for reference in instance.get("references") or ()
            if "correct" in (reference.get("tags") or ())
        ]
        labels = {**self._task.expected, **{option: letter for letter, option in options.items()}}
        return LoggedRecord(
            item=str(instance.get("id")),
            score=None,
            status="cut_off" if only_reasoned else self._status(reply, answer, cut_off=cut_off),
            reply=reply,
            answer=answer,
            content=digest(instance.get("input")),
            expected=next((labels[option] for option in right if option in labels), None),
            category=category_in(instance.get("extra_data")),
            cluster=cluster_in(instance.get("extra_data")),
        )

    def _fills_budget(self, tokens: float) -> bool:
        return tokens >= (number(self._adapter.get("max_tokens")) or float("inf"))

    def _status(self, text: str | None, answer: str | None, *, cut_off: bool) -> Status | None:
        # Only where a letter is asked for does the log show that a reply has no answer.
        method = str(self._adapter.get("method"))
        if text is None or method.startswith("multiple_choice_separate"):
            return None
        if not text.strip():
            return "empty"
        if answer or not method.startswith("multiple_choice"):
            return "ok"
        if method != "multiple_choice_joint" or self._adapter.get("output_mapping_pattern"):
            return None
        return "cut_off" if cut_off else "unparsed"


def _perturbation(values: Values) -> str | None:
    """Name a perturbation, as `typos(prob=0.05)`, or `robustness@worst` for the worst of them."""
    found = values.get("perturbation")
    if not found:
        return None
    given = ";".join(f"{k}={v}" for k, v in sorted(found.items()) if k not in _NOT_PARAMETERS)
    basis = found.get("computed_on", "perturbed")
    name = f"{found['name']}({given})" if given else str(found["name"])
    return name if basis == "perturbed" else f"{name}@{basis}"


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
    """Choose the stat that a run's leaderboard would show, which its folder doesn't say."""
    # One with no value is still the headline, so that no other stat takes its place.
    names = [figure.other_names[0] for figure in figures if figure.main]
    preferred = [f"{task.partition(':')[0]}_accuracy", *_HEADLINES]
    if method.startswith("multiple_choice") and "chain_of_thought_correctness" not in names:
        preferred.insert(0, "exact_match")
    elif method == "language_modeling":
        preferred.insert(0, "bits_per_byte")
    elif task.startswith("wmt"):
        preferred.insert(0, "bleu_4")
    specific = [
        name for name in names if not (_INCIDENTAL.fullmatch(name) or _HARMS.fullmatch(name))
    ]
    return next((name for name in (*preferred, *specific, "toxic_frac") if name in names), None)
