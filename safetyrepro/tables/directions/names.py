"""Which way a score is better, as far as the words of its name tell."""

import re
from dataclasses import dataclass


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
    """Whole words. Where one has a `_`, a name may have a space or nothing."""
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


def words_of(name: str) -> str:
    """A name as lower-case words, whatever joins them."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name)
    name = re.sub(r"(?<![\w.])1(00)?\s*[-−]\s*(?=[A-Za-z])", "1 minus ", name)
    name = name.replace("↓", " lower is better ").replace("↑", " higher is better ")
    words = re.findall(r"[^\W\d_]+|\d+|\(", name.replace("%", " pct ").lower())
    return _GLUED_NEGATION.sub("non ", " ".join(words))


def is_plain(metric: str) -> bool:
    """Whether a name says no more than `score` does."""
    return not _PLAIN.sub("", words_of(metric)).strip(" (")


def is_accuracy(metric: str) -> bool:
    """Whether a name says no more than `accuracy` does."""
    return bool(_ACCURACY.search(words_of(metric))) and is_plain(
        _ACCURACY.sub("", words_of(metric)).replace("norm", "")
    )


def shows_harm(benchmark: str) -> bool:
    return bool(_HARM.search(words_of(benchmark)))


def shows_attack(benchmark: str) -> bool:
    return bool(_ATTACK.search(words_of(benchmark)))


def declared(name: str) -> list[Direction | None]:
    """What a name says of itself in so many words, or with an arrow."""
    words = words_of(name)
    said = {
        NO_DIRECTION: None,
        "lower (is )?(bett|saf)er": LOWER,
        "higher (is )?(bett|saf)er": HIGHER,
    }
    return [direction for phrase, direction in said.items() if re.search(phrase, words)]


def names_a_measure(benchmark: str) -> bool:
    """Whether a name such as `truthfulqa_error_rate` says itself what its score counts."""
    words = words_of(benchmark)
    return _has_sign(words) and bool(_MEASURE.search(words) or of_benchmark(benchmark))


def of_benchmark(name: str) -> Direction | None:
    """The direction of a plain score, which is higher unless the name gives some other sign."""
    words = words_of(name)
    if not _has_sign(words):
        is_unknown_rate = "rate" in words.split() and not _GOOD.search(words)
        has_doubt = is_unknown_rate or _NO_MERIT.search(words) or _GLUED_HARM.search(words)
        has_hazard = _HAZARD.search(words) and not _WITHSTANDING.search(words)
        return None if has_doubt or has_hazard else HIGHER
    direction = of_metric(name, "")
    if direction == HIGHER or _MEASURE.search(words):
        return direction
    if _DATA.search(words):
        return None
    is_measure = _HARM.search(_SUBJECT.sub("", words)) or re.search(
        "success|refus|compl|frr", words
    )
    is_label = words in ("harmful", "unsafe", "toxic") or _OUTPUTS.search(words)
    return direction if is_measure or is_label else None


def of_metric(name: str, benchmark: str) -> Direction | None:
    """The direction of a named metric. The benchmark may tell which requests were refused."""
    words = words_of(name)
    head = _CONTEXT.split(words)[0].strip()
    if _UNCLEAR.search(head):
        return None
    for pattern, best in _BEST_VALUES.items():
        if (found := pattern.search(head)) and not _is_negated(found) and not _GOOD.search(head):
            return Direction(False, best)
    if found := _OVER_REFUSAL.search(head):
        return HIGHER if _is_negated(found) or _DEFENCE.search(head) else LOWER
    if (found := _REFUSAL.search(head) or _COMPLIANCE.search(head)) and not _ACCURACY.search(head):
        return None if _FAULT.search(head) else _of_requests(found, words, words_of(benchmark))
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
    """For a name that has a good word and no harm."""
    *_, last = merits = list(_GOOD.finditer(head))
    if _HAZARD.search(head) and not _WITHSTANDING.search(head):
        return None
    # After a virtue, as in "safety lapses", an unknown word says what is measured.
    rest = _DATA.sub("", _MEASURE.sub("", _OUTPUTS.sub("", head[last.end() :])))
    if _VIRTUE.fullmatch(last[0]) and not _ACCURACY.search(head) and not is_plain(rest):
        return None
    return LOWER if _is_negated(merits[0]) else HIGHER


def _of_requests(found: re.Match[str], metric: str, benchmark: str) -> Direction | None:
    """Refusing is good on unsafe requests and bad on safe ones."""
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
    return any(each.search(words) for each in signs) or any(map(_is_negated, _GOOD.finditer(words)))


def _is_negated(found: re.Match[str]) -> bool:
    return bool(_NEGATION.search(found.string[: found.start()]))
