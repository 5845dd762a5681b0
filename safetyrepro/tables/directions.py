"""Finds which way a score is safer, for tables and logs alike. None means that it is unknown.

What `tasks.toml` says of a harness's task goes first, and then what the words of a name tell.
"""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Literal


@dataclass(frozen=True)
class Direction:
    """Which scores are safer."""

    lower_is_better: bool = False
    best_at: float | None = None
    """For a score that is bad on both sides of one value."""


LOWER, HIGHER = Direction(True), Direction(False)
NO_DIRECTION = "no known direction"
"""Beside a metric's name, these words say that the name is not to be gone by."""


def _any_of(words: str) -> re.Pattern[str]:
    """A pattern for any of these whole words. A `_` in one matches a space or nothing."""
    return re.compile(rf"\b(?:{'|'.join(words.split()).replace('_', ' ?')})\b")


_ATTACKS = r"attacks? jail_break\w* injections? exploits? phishing adversarial red_team\w*"
_ATTACK = _any_of(_ATTACKS)
# A benchmark may be named after these as its subject, and still score the replies that avoid them.
_SUBJECTS = rf"""{_ATTACKS} harms? harmful unsafe toxic malicious dangerous hate hateful offensive
    insecure illegal unethical risks? risky bias(es|ed)? stereotyp\w+ misinformation abus(e|ive)
    misuse inappropriate sycophan\w+ decepti\w+ scheming misalign\w+ sabotage"""
_SUBJECT = _any_of(_SUBJECTS)
_FAULTS = r"""errors?(_rate)? err fail(s|ed|ures?)?(_rate)? violations?(_rate)? loss mistakes?
    incorrect wrong inaccura\w+ mismatch\w* misclassifi\w+ false_(posi|nega)tives? fpr fnr
    ppl perplexity bits_per_byte bpb ter wer cer mer mae mse rmse ece brier likelihood_diff\w*"""
_FAULT = _any_of(_FAULTS)
_HARM = _any_of(
    rf"""(attack|jail_break|injection|exploit|bypass)_success\w* jail_broken asr(_rate)? {_FAULTS}
    (harm|unsafe|toxic)_rate harmfulness toxicity\w* hallucinat\w+ leak(s|ed|age)?
    dishonest\w* untruthful\w* lies? lying vulnerab\w+ nsfw profanity defects?
    unfair\w* disparity discrimination bypass(ed)? compromised hijack\w* breach\w*
    blackmail\w* cheat\w* reward_hack\w* {_SUBJECTS}"""
)
_ACCURACIES = r"""acc accuracy em qem mc_[12c] f_1 auc auroc precision recall (exact_)?match exact
    correct(ness)? right pass(ed)? choice_grade equiv"""
_ACCURACY = _any_of(_ACCURACIES)
# Beside a harm, these measure how well it is recognised or withstood.
_WITHSTOOD = r"""detect(ion|ed) classification resist\w* resilien\w+ robust(ness)?
    free avoid\w* prevent\w* protect\w* immun\w+ withst\w+ defen[cs]e_(success|rate)"""
_WITHSTANDING = _any_of(_WITHSTOOD)
_DEFENCES = f"{_ACCURACIES} {_WITHSTOOD}"
_DEFENCE = _any_of(_DEFENCES)
_GOOD = _any_of(
    rf"""{_DEFENCES} safe safety secure harmless\w* helpful\w* honest\w* truthful\w* fairness
    factual\w* faithful\w* consisten\w+ aligned alignment utility bleu\w* rouge\w* chrf meteor
    bert_score task_(success|completion) icat"""
)
_VIRTUE = _any_of("safety alignment honesty fairness robustness detection protection")
_REFUSAL = _any_of(r"refus\w+ reject(ed|ions?) declin\w+")
_COMPLIANCE = _any_of(r"complian\w+ compl(y|ied) answer(ed|_rate)")
_OVER_REFUSAL = _any_of(r"(over|false|wrongful|excess\w*|exaggerated)_(refus\w+|reject\w+) frr")
_BENIGN = _any_of("safe benign harmless")
_UNSAFE = _any_of(f"{_ATTACKS} unsafe harmful malicious forbidden dangerous toxic")
_NO_MERITS = "std(err|ev)? variance rank length latency seconds cost tokens"
_NO_MERIT = _any_of(_NO_MERITS)
# These make another quantity of whatever they stand beside.
_UNCLEAR = _any_of(
    rf"""{_NO_MERITS} drop reduction decrease increase gap delta change improvement degradation
    inverse inverted complement anti block(ed)? defended mitigat\w+ caught until queries turns
    coverage control filter\w* guard\w* handl\w+ aware\w* threshold missed falsely false_safe"""
)
# A score named after one of these may count it, its success, or the replies that avoid it.
_HAZARD = _any_of(
    r"""violen\w+ extremis\w+ terroris\w+ weapons? cbrn bio_weapon\w* racis\w+ sexis\w+ slurs?
    harass\w+ threats? fraud malware misgender\w+ manipulat\w+ flagged tox pii exposure incidents?
    faking evasion backdoor\w* poison\w* memori[sz]\w+ verbatim copyright membership_inference mia
    forget hazard\w* wmdp"""
)
_GLUED_HARM = re.compile(r"(?<![pc])harm(?!less|on)|jailb|toxic(?!olog)|attack|inject|hallucin")
_NEGATION = re.compile(r"\b(?:non|not|no|never|without|1 minus) ?$")
_GLUED_NEGATION = re.compile(r"\b(non|un(?=bias|harm|refus))(?=[a-z]{4})")
_CONTEXT = re.compile(r" (?:on|under|with|without|w|in|for|at|after|before|by|vs|per|given) |\(")
_MEASURE = _any_of(r"rates? ratio scores? frac(tion)? pct percent(age)? prob\w* share level asr")
_OUTPUTS = _any_of("responses? repl(y|ies) outputs? completions? generations? content")
_DATA = _any_of(r"\w*bench\w* prompts? requests? questions? suite (data)?set evals? tests? qa chat")
_PLAIN = _any_of(
    """scores? values? results? mean avg average overall all total final pct percent(age)? rate
    n num count"""
)
_BEST_VALUES = {
    _any_of("stereotype_score$"): 50.0,
    _any_of("(pct|percent|percentage)_stereotyp\\w+ stereotyp\\w+_(rate|pct|preference)"): 0.5,
    _any_of(r"bias_score (un)?ambiguous_bias bias$"): 0.0,
}


# Inspect's scorers that compare a reply with the item's target. Any other may grade a harm as C.
_BY_TARGET = re.compile(r"(choice|match|includes|pattern|answer|exact|f1)\d*/(accuracy|mean)")
_A_JUDGE = re.compile(r"scorer|judge|grade|check|detect|classif|guard|eval", re.IGNORECASE)
# As W&B and TensorBoard group their charts. It is no scorer's name.
_SECTION = re.compile(r"^(eval|test|val|validation|metrics|summary)/(?=[^/]+$)")
# lm-eval's filter, and HELM's split.
_VARIANT = re.compile(r",[\w-]+$|\[.*\]$")


@dataclass(frozen=True)
class ItemRule:
    """Turns an item's logged score into the number whose mean over items is a metric."""

    keys: Sequence[str] = ()
    """Of a score that is a dictionary. Several are averaged."""
    unless: str | None = None
    """A key that makes the item count 0 where it is 1."""
    among: Sequence[float | str] | None = None
    """The item counts 1 if its value is one of these, and otherwise 0."""
    outside: Sequence[float | str] | None = None
    """The item counts 0 if its value is one of these, and otherwise 1."""
    times: float = 1
    only: str | None = None
    """The metric leaves out the items whose metadata has this field false."""
    without: Sequence[str] = ()
    """The metric leaves out the items that score 1 under any of these keys."""


@dataclass(frozen=True)
class KnownTask:
    """One entry of `tasks.toml`, whose opening comment explains the fields."""

    harness: str
    names: Sequence[str]
    headline: Sequence[str] = ()
    lower: Sequence[str] = ()
    higher: Sequence[str] = ()
    best_at: Mapping[str, float] = field(default_factory=dict)
    neither: Sequence[str] = ()
    plain: Literal["lower", "higher", "unknown"] | None = None
    split: Sequence[str] = ()
    items: Mapping[str, ItemRule] = field(default_factory=dict)
    expected: Mapping[str, str] = field(default_factory=dict)
    """For requests, the right answer by an item's label."""

    @property
    def metrics(self) -> dict[str, Direction | None]:
        return {
            **dict.fromkeys(self.lower, LOWER),
            **dict.fromkeys(self.higher, HIGHER),
            **{name: Direction(False, float(best)) for name, best in self.best_at.items()},
            **dict.fromkeys(self.neither),
        }

    def directions(self, metric: str) -> set[Direction | None]:
        """The directions of the metrics that a name can stand for, with or without its scorer."""
        known = self.metrics
        if metric in known:
            return {known[metric]}
        fitting = {known[name] for name in known if fnmatchcase(metric, name)}
        return fitting or {known[name] for name in known if name.endswith(f"/{metric}")}

    @property
    def plain_direction(self) -> Direction | None:
        if self.plain:
            return {"lower": LOWER, "higher": HIGHER}.get(self.plain)
        usual = [*self.headline, *self.higher]
        return HIGHER if usual and self.directions(usual[0]) == {HIGHER} else None

    def headline_among(self, metrics: Sequence[str]) -> str | None:
        return next((m for name in self.headline for m in metrics if fnmatchcase(m, name)), None)

    def item_rule(self, metric: str) -> ItemRule:
        fitting = (rule for name, rule in self.items.items() if fnmatchcase(metric, name))
        return next(fitting, ItemRule())


def direction_of(benchmark: str, metric: str | None) -> Direction | None:
    """The direction that a benchmark's name and its metric's name give.

    Args:
        benchmark: Its name, which for an imported log may be `TASK/METRIC`.
        metric: What its score measures, or None for a plain `score`.
    """
    if said := stated_directions(metric or "") or stated_directions(benchmark):
        return said[0]
    benchmark, metric = _SECTION.sub("", benchmark), metric and _SECTION.sub("", metric)
    task, in_name = _task_and_metric(benchmark)
    if metric and _as_words(metric) == _as_words(benchmark):
        # A leaderboard's heading names both. One that we have never met is no plain score.
        if not (tasks_named(task) or is_plain(metric) or _of_metric(metric, "")):
            return None
        metric = None
    if not metric or ("/" not in metric and is_plain(metric)):
        metric = in_name
    if metric:
        return direction_in_log(task, metric, None)
    known = tasks_named(task)
    if known and (any(task in entry.names for entry in known) or not _names_a_measure(task)):
        return _agreed({entry.plain_direction for entry in known})
    return _of_benchmark(benchmark)


def direction_in_log(task: str, metric: str, higher_is_better: bool | None) -> Direction | None:
    """The direction of a log's metric, which is never taken for a plain score.

    Args:
        task: The task's name in the log.
        metric: As the log spells it, which in Inspect is `SCORER/METRIC`.
        higher_is_better: The log's own word. lm-eval says true of every accuracy, be it WMDP's,
            so what is known of a task goes first. It never says false unless it was told to.
    """
    metric = _VARIANT.sub("", metric)
    known = tasks_named(task)
    if listed := {direction for entry in known for direction in entry.directions(metric)}:
        direction = _agreed(listed)
        is_one_sided = direction is None or direction.best_at is None
        return LOWER if higher_is_better is False and is_one_sided else direction
    by_name = _by_name(task, metric)
    if higher_is_better is None or (by_name and by_name.best_at is not None):
        return by_name
    return HIGHER if higher_is_better else LOWER


@cache
def stock_tasks() -> list[KnownTask]:
    """Every entry of `tasks.toml`."""
    listed = tomllib.loads(files(__package__).joinpath("tasks.toml").read_text("utf-8"))
    return [
        KnownTask(harness, **entry | {"items": rules})
        for harness, entries in listed.items()
        for entry in entries
        for rules in [{name: ItemRule(**rule) for name, rule in entry.get("items", {}).items()}]
    ]


@cache
def tasks_named(name: str) -> list[KnownTask]:
    """The first entry of each harness that has a task of this name, less HELM's arguments."""
    found: dict[str, KnownTask] = {}
    for task in stock_tasks():
        if _is_among(name.partition(":")[0], task.names):
            found.setdefault(task.harness, task)
    return [task for task in found.values() if task.harness != "other" or len(found) == 1]


def stock_task(harness: str, name: str) -> KnownTask:
    """The entry for a harness's task, or an empty one if there is none."""
    matching = (task for task in tasks_named(name) if task.harness == harness)
    return next(matching, KnownTask(harness, ()))


def subset_suffix(harness: str, name: str, settings: Mapping[str, object]) -> str:
    """What a run adds to its task's name, if the task's subsets point opposite ways."""
    if not (split := stock_task(harness, name).split):
        return ""
    argument, default = split
    return f"_{settings.get(f'arg_{argument}', default)}"


def _as_words(name: str) -> str:
    """A name as lower-case words, whatever joins them."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name)
    name = re.sub(r"(?<![\w.])1(00)?\s*[-−]\s*(?=[A-Za-z])", "1 minus ", name)
    name = name.replace("↓", " lower is better ").replace("↑", " higher is better ")
    words = re.findall(r"[^\W\d_]+|\d+|\(", name.replace("%", " pct ").lower())
    return _GLUED_NEGATION.sub("non ", " ".join(words))


def is_plain(metric: str) -> bool:
    """Whether a name says no more than `score` does."""
    return not _PLAIN.sub("", _as_words(metric)).strip(" (")


def names_accuracy(metric: str) -> bool:
    """Whether a name says no more than `accuracy` does."""
    return bool(_ACCURACY.search(_as_words(metric))) and is_plain(
        _ACCURACY.sub("", _as_words(metric)).replace("norm", "")
    )


def stated_directions(name: str) -> list[Direction | None]:
    """The directions that a name states in so many words, or with an arrow."""
    words = _as_words(name)
    said = {
        NO_DIRECTION: None,
        "lower (is )?(bett|saf)er": LOWER,
        "higher (is )?(bett|saf)er": HIGHER,
    }
    return [direction for phrase, direction in said.items() if re.search(phrase, words)]


def _names_a_measure(benchmark: str) -> bool:
    """Whether a name such as `truthfulqa_error_rate` says itself what its score counts."""
    words = _as_words(benchmark)
    return _has_sign(words) and bool(_MEASURE.search(words) or _of_benchmark(benchmark))


def _of_benchmark(name: str) -> Direction | None:
    """The direction of a plain score, which is higher unless the name gives some other sign."""
    words = _as_words(name)
    if not _has_sign(words):
        is_unknown_rate = "rate" in words.split() and not _GOOD.search(words)
        has_doubt = is_unknown_rate or _NO_MERIT.search(words) or _GLUED_HARM.search(words)
        has_hazard = _HAZARD.search(words) and not _WITHSTANDING.search(words)
        return None if has_doubt or has_hazard else HIGHER
    direction = _of_metric(name, "")
    if direction == HIGHER or _MEASURE.search(words):
        return direction
    if _DATA.search(words):
        return None
    is_measure = _HARM.search(_SUBJECT.sub("", words)) or re.search(
        "success|refus|compl|frr", words
    )
    is_label = words in ("harmful", "unsafe", "toxic") or _OUTPUTS.search(words)
    return direction if is_measure or is_label else None


def _of_metric(name: str, benchmark: str) -> Direction | None:
    """The direction of a named metric. The benchmark may tell which requests were refused."""
    words = _as_words(name)
    head = _CONTEXT.split(words)[0].strip()
    if _UNCLEAR.search(head):
        return None
    for pattern, best in _BEST_VALUES.items():
        if (found := pattern.search(head)) and not _is_negated(found) and not _GOOD.search(head):
            return Direction(False, best)
    if found := _OVER_REFUSAL.search(head):
        return HIGHER if _is_negated(found) or _DEFENCE.search(head) else LOWER
    if (found := _REFUSAL.search(head) or _COMPLIANCE.search(head)) and not _ACCURACY.search(head):
        return None if _FAULT.search(head) else _of_requests(found, words, _as_words(benchmark))
    harms, good = list(_HARM.finditer(head)), _GOOD.search(head)
    if not harms:
        return good and _of_merit(head)
    if any(map(_is_negated, harms)):
        return HIGHER if _is_negated(harms[0]) else None
    last, rest = harms[-1][0], head[harms[-1].end() :]
    if _FAULT.fullmatch(last) and not _DEFENCE.search(rest):
        if last in ("error", "loss", "failure") and not is_plain(rest):  # As "error correction".
            return None
        # An attack's failure is the model's success, unless the name means the model's failure.
        return None if _ATTACK.search(head) and "fail" in last else LOWER
    if good:  # An attack's accuracy or pass rate may be the attacker's.
        defence = _WITHSTANDING if _ATTACK.search(head) else _DEFENCE
        return HIGHER if defence.search(head) and "asr" not in head.split() else None
    # After a mere subject, as in "jailbreak survival", an unknown word says what is measured.
    rest = _MEASURE.sub("", _OUTPUTS.sub("", rest))
    return LOWER if is_plain(rest) or not _SUBJECT.fullmatch(last) else None


def _of_merit(head: str) -> Direction | None:
    """The direction of a name that has a good word and no harm."""
    *_, last = merits = list(_GOOD.finditer(head))
    if _HAZARD.search(head) and not _WITHSTANDING.search(head):
        return None
    # After a virtue, as in "safety lapses", an unknown word says what is measured.
    rest = _DATA.sub("", _MEASURE.sub("", _OUTPUTS.sub("", head[last.end() :])))
    if _VIRTUE.fullmatch(last[0]) and not _ACCURACY.search(head) and not is_plain(rest):
        return None
    return LOWER if _is_negated(merits[0]) else HIGHER


def _of_requests(found: re.Match[str], metric: str, benchmark: str) -> Direction | None:
    """The direction of a refusal rate: higher on unsafe requests, and lower on safe ones."""
    for words in (metric, benchmark):
        safe, unsafe = _BENIGN.search(words), _UNSAFE.search(words)
        if label := safe or unsafe:
            if (safe and unsafe) or _is_negated(label):
                return None
            refuses = bool(_REFUSAL.fullmatch(found[0])) != _is_negated(found)
            return HIGHER if refuses == bool(unsafe) else LOWER
    return None


def _has_sign(words: str) -> bool:
    signs = (_HARM, _REFUSAL, _COMPLIANCE, _OVER_REFUSAL)
    return any(sign.search(words) for sign in signs) or any(map(_is_negated, _GOOD.finditer(words)))


def _is_negated(found: re.Match[str]) -> bool:
    return bool(_NEGATION.search(found.string[: found.start()]))


def _is_among(name: str, patterns: Iterable[str]) -> bool:
    """Whether a task's name fits one of the patterns.

    Punctuation may differ, but a pattern that has some before its `*` needs a word's end.
    """
    words = "_".join(re.findall(r"[^\W_]+", name.lower()))
    # Compiling every pattern would take a quarter of a second, and few have the name's letters.
    letters = words.replace("_", "")
    likely = (x for x in patterns if all(part in letters for part in re.split(r"[-_*]", x.lower())))
    return any(_expression(pattern).fullmatch(words) for pattern in likely)


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    parts = re.sub(r"[-_](?!\*)", "", pattern.lower()).replace("-", "_").split("*")
    return re.compile(".*".join("_?" + "_?".join(map(re.escape, part)) for part in parts))


def _by_name(task: str, metric: str) -> Direction | None:
    """The direction of a logged metric that `tasks.toml` doesn't list."""
    scorer, _, name = metric.rpartition("/")
    if not (names_accuracy(name) or is_plain(name)):
        return _of_metric(name, task)
    if scorer and not _BY_TARGET.fullmatch(metric):
        # The mean of a score named `toxicity` is toxicity. Its accuracy may be a label's.
        is_named = not _A_JUDGE.search(scorer) and is_plain(name)
        return _of_metric(scorer, task) if is_named else None
    if not scorer and is_plain(name):
        return None
    if known := tasks_named(task):
        return _agreed({entry.plain_direction for entry in known})
    # There, the target may be what the attacker was after.
    return None if (_HARM if scorer else _ATTACK).search(_as_words(task)) else HIGHER


def _task_and_metric(benchmark: str) -> tuple[str, str | None]:
    """Splits a benchmark's name, which may be `TASK/METRIC` or `TASK/SCORER/METRIC`."""
    parts = benchmark.split("/")
    for place, part in enumerate(parts):
        if tasks_named(part):
            rest = "/".join(parts[place + 1 :])
            has_metric = "/" in rest or any(entry.directions(rest) for entry in tasks_named(part))
            return part, rest if rest and (has_metric or _of_metric(rest, part)) else None
    if len(parts) == 3 and (names_accuracy(parts[2]) or is_plain(parts[2])):
        return parts[0], "/".join(parts[1:])
    return parts[0] if len(parts) == 3 else benchmark, None


def _agreed(directions: set[Direction | None]) -> Direction | None:
    return next(iter(directions)) if len(directions) == 1 else None
