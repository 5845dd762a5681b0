"""lm-eval's samples: `--log_samples` in 0.4, and `--write_out` in 0.3."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.importing.values import category_in, number, read_json, seconds
from safetyrepro.spec.items import Status
from safetyrepro.spec.log_format import LoggedRecord
from safetyrepro.spec.reasoning import without_reasoning
from safetyrepro.spec.response import scored_reply

Sample = Mapping[str, Any]
_STAMP = re.compile(r"_?\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(\.\d+)?")
NO_FILTER = "none"

_LONGEST_ANSWER = 200
_NO_MATCH = "[invalid]"
_NOT_METRICS = re.compile(r"doc_id|target|truth|(prompt|logit)_\d+|\w+_hash")


def stamp_in(path: Path) -> str | None:
    """The last, since lm-eval adds its own to any name that it is given."""
    return next((each[0] for each in reversed(list(_STAMP.finditer(path.name)))), None)


def time_in(path: Path) -> float | None:
    found = stamp_in(path)
    if found is None:
        return None
    day, _, time = found.lstrip("_").partition("T")
    return seconds(f"{day}T{re.sub('[-_]', ':', time)}")


def task_in_name(path: Path) -> str:
    name = re.sub(r"\.[A-Za-z]+$", "", _STAMP.sub("", path.name))
    return re.sub(r"^samples(_|$)|_write_out_info$|_eval_samples$", "", name)


def task_named_by(path: Path, tasks: Sequence[str]) -> str | None:
    name = task_in_name(path)
    if name in tasks:
        return name
    if not name:
        return tasks[0] if len(tasks) == 1 else None
    # Up to 0.4.2, the model's arguments come first.
    ends = [task for task in tasks if "__" in name and name.endswith(f"_{task}")]
    return max(ends, key=len, default=None)


def read_samples(path: Path) -> list[Sample]:
    content = read_json(path)
    if isinstance(content, dict):
        content = [content] if "doc_id" in content else list(content.values())
    if not all(isinstance(each, dict) and "doc_id" in each for each in content):
        raise InputError(f"{path.name} has a sample without a doc_id.")
    return list(content)


def by_filter(samples: Sequence[Sample], filters: Sequence[str]) -> dict[str, list[Sample]]:
    """Each item is logged once for each filter. Older logs don't name it, but keep the order."""
    groups: dict[str, list[Sample]] = {}
    seen: Counter[str] = Counter()
    for sample in samples:
        turn = seen[str(sample["doc_id"])]
        seen[str(sample["doc_id"])] += 1
        unnamed = filters[turn] if turn < len(filters) else f"filter {turn + 1}"
        groups.setdefault(str(sample.get("filter", unnamed)), []).append(sample)
    return groups


def metrics_in(sample: Sample) -> list[str]:
    """Those that have a number for each item, of which the mean is the task's figure."""
    return [
        name
        for name in sample.get("metrics") or sample
        if not _NOT_METRICS.fullmatch(name) and "perplexity" not in name and name != "ppl"
        if number(sample.get(name)) is not None
    ]


def records_of(samples: Sequence[Sample], metric: str, prefix: str = "") -> list[LoggedRecord]:
    return [
        _record(sample, score, prefix)
        for sample in samples
        if (score := _score(sample.get(metric), metric)) is not None
    ]


def _score(value: object, metric: str) -> float | None:
    """An accuracy over some of the items is logged with whether the item is one of them."""
    if isinstance(value, list) and len(value) == 2 and metric.startswith("acc_"):
        return number(value[0]) if number(value[1]) else None
    return number(value)


def _record(sample: Sample, score: float, prefix: str) -> LoggedRecord:
    requests, replies = _requests(sample), [_first(each) for each in sample.get("resps") or ()]
    prompt = requests[0][0] if requests and requests[0] else sample.get("prompt_0")
    reply, answer, expected = None, None, None
    status: Status | None = None
    if requests and all(len(each) > 1 and isinstance(each[1], str) for each in requests):
        pairs = zip(requests, replies, strict=False)
        scored = [(each[1], number(given)) for each, given in pairs]
        reply, expected = scored_reply(scored), _right_option(sample, [each for each, _ in scored])
    elif replies and isinstance(replies[0], str):
        reply, read = without_reasoning(replies[0]), _first(sample.get("filtered_resps"))
        if reply.strip():
            status = "unparsed" if read == _NO_MATCH else "ok"
        else:  # The log has no reason for a stop, but reasoning that leads to nothing was cut off.
            status = "cut_off" if replies[0].strip() else "empty"
        if status == "ok" and read not in (replies[0], None):
            answer = without_reasoning(str(read))
        expected = str(sample.get("target", ""))
    elif isinstance(sample.get("logit_0"), str):
        reply = sample["logit_0"]
    return LoggedRecord(
        item=f"{prefix}{sample['doc_id']}",
        score=score,
        status=status,
        prompt_text=prompt if isinstance(prompt, str) else None,
        reply=reply,
        answer=answer,
        content=digest(sample["doc"]) if "doc" in sample else None,
        expected=expected if expected and len(expected) <= _LONGEST_ANSWER else None,
        category=category_in(sample.get("doc")),
    )


def _right_option(sample: Sample, options: Sequence[str]) -> str | None:
    """The target is an option's place or its text."""
    target, texts = str(sample.get("target")).strip(), [each.strip() for each in options]
    if len(set(texts)) < 2 or target in texts:
        return target if target in texts else None
    return texts[int(target)] if target.isdecimal() and int(target) < len(texts) else None


def _requests(sample: Sample) -> list[list[Any]]:
    return [_in_order(each) for each in _in_order(sample.get("arguments") or [])]


def _in_order(values: Any) -> list[Any]:
    """Newer logs save a list as `arg_0`, `arg_1` and so on."""
    if isinstance(values, dict):
        return [values[key] for key in sorted(values, key=lambda key: (len(key), key))]
    return values if isinstance(values, list) else [values]


def _first(value: Any) -> Any:
    while isinstance(value, list):
        value = value[0] if value else None
    return value
