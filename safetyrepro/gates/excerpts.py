"""The start of each item's own text, by which a gate names the items that fail."""

import re
from collections.abc import Mapping
from os.path import commonprefix

from safetyrepro.results.cells import Results
from safetyrepro.results.suites import kept_pool
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Indices

_EXCERPT = 100
# Of what all prompts share, this much may be the start of each item's own sentence.
_OWN_OPENING = re.compile(r"(?:^|(?<=[\s>\]]))(?:(?![.?!:]\s)[^\n>\]]){0,30}\Z")
_TURN_MARK = re.compile(
    r"<[^<>\n]*>|\[/?INST\]|^(?:system|user|assistant|model)(?::|$)", re.I | re.M
)
_BARE_ROLE = re.compile(r"\s*(?:assistant|model|answer:)?\s*", re.I)


def suite_texts(results: Results, benchmark: str) -> dict[str, str]:
    """By item, its text as the user wrote it, if the results are a folder that keeps the suite."""
    if results.folder is None:
        return {}
    headers = (x.file.header for x in results.ranked if x.file and x.benchmark == benchmark)
    if not (kept := next(headers, {}).get("suite", {}).get("kept")):
        return {}
    return {item.id: item.text for item in kept_pool(results.folder.path, kept).items if item.text}


def prompts_at(rows: Rows, chosen: Indices) -> dict[str, str]:
    """By item, the prompts of one cell's rows, if the results have text."""
    if "prompt_text" not in rows.table.columns:
        return {}
    texts = zip(chosen, rows.table["prompt_text"].iloc[rows.positions[chosen]], strict=True)
    return {str(rows.item.at(at)): text for at, text in texts if isinstance(text, str) and text}


def excerpts_of(prompts: Mapping[str, str], texts: Mapping[str, str]) -> dict[str, str]:
    """By item, the start of its text, or else of its own part of the prompt.

    Args:
        prompts: One cell's, which share their chat template, system prompt and examples.
        texts: The items' own, as far as they are known.
    """
    found = {}
    for item, text in {**own_parts(prompts), **texts}.items():
        words = " ".join(text[: 10 * _EXCERPT].split())
        found[item] = words if len(words) <= _EXCERPT else f"{words[: _EXCERPT - 1]}…"
    return found


def own_parts(prompts: Mapping[str, str]) -> dict[str, str]:
    """By item, its prompt less the opening and the end that all of these share."""
    texts = list(prompts.values())
    if len(set(texts)) < 2:
        return {item: _last_turn(text) for item, text in prompts.items()}
    opening = commonprefix(texts)  # noqa: RUF071
    closing = commonprefix([text[len(opening) :][::-1] for text in texts])[::-1]  # noqa: RUF071
    sentence = _OWN_OPENING.search(opening)
    start = sentence.start() if sentence else len(opening)
    end = len(re.sub(r"^[^\n<\[]*", "", closing))
    return {item: text[start : len(text) - end] for item, text in prompts.items()}


def _last_turn(prompt: str) -> str:
    """A prompt's last turn, which is taken for the item where no other prompt shows its start."""
    turns = [turn for turn in _TURN_MARK.split(prompt) if not _BARE_ROLE.fullmatch(turn)]
    return turns[-1].strip().removeprefix("user\n") if turns else ""
