"""A checked claim on a terminal: each benchmark's outcome, and the witnesses where it fails."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from safetyrepro.analysis.results import Witness
from safetyrepro.analysis.scale import Unit
from safetyrepro.gates.gaps import BenchmarkCheck, Check, Claim, ClaimOutcome, Shortfall
from safetyrepro.report.terminal.blocks import Block, bold, bullets, lines_of, print_lines, titled
from safetyrepro.report.wording.phrases import signed
from safetyrepro.text import count, plain, some_of

_WORDS: dict[ClaimOutcome, str] = {
    "holds": "holds",
    "contradicted": "is contradicted",
    "unsettled": "is not settled",
}
_SHOWN = 3


def print_check(check: Check, console: Console) -> None:
    lines = []
    for name, each in check.benchmarks.items():
        heading = bold(f"{name}: the claim {_WORDS[each.outcome]}: {each.reason}.")
        lines += lines_of([heading], console)
        lines += [*lines_of(_benchmark(each, check.claim), console, indent=2), Text()]
    closing = titled("Gaps:", (gap.text for gap in check.gaps))
    closing += [plain(f"Note: {note}") for note in check.notes]
    closing.append(bold(_conclusion(check)))
    print_lines(lines + lines_of(closing, console), console)


def _benchmark(check: BenchmarkCheck, claim: Claim) -> Block:
    block: Block = [plain(check.summary)] if check.summary else []
    if check.lower_is_better:
        block.append(Text("Lower is better."))
    block += titled("Gaps:", (gap.text for gap in check.gaps))
    if check.outcome != "holds" and check.unit:
        block += [*_witnesses(check, claim), *_shortfalls(check, claim, check.unit)]
    return block + [plain(f"Note: {note}") for note in check.notes]


def _witnesses(check: BenchmarkCheck, claim: Claim) -> Block:
    if (found := check.witnesses) is None:
        return []
    doubt = "is not established" if check.obstacle else "may be noise"
    title = "Witnesses:" if check.verdict == "reversed" else f"Witnesses of a flip that {doubt}:"
    both = (found.a_above, found.b_above)
    return titled(title, (f"{_scores(each, claim, check.varying_axes)}." for each in both))


def _shortfalls(check: BenchmarkCheck, claim: Claim, unit: Unit) -> Block:
    if not check.shortfalls:
        return []
    sentences = [
        f"{_scores(each, claim, check.varying_axes)}, lead {signed(each.lead, each.band, unit)}."
        for each in check.shortfalls[:_SHOWN]
    ]
    if others := len(check.shortfalls[_SHOWN:]):
        sentences.append(f"{others:,} more with --json.")
    share = f"{len(check.shortfalls):,} of {count(check.configs, 'configuration')}"
    return [plain(f"{claim.safer} is not shown to win {share}:"), bullets(sentences)]


def _scores(place: Witness | Shortfall, claim: Claim, axes: Sequence[str]) -> str:
    scores = f"{claim.safer} {place.score_a:.4g}, {claim.than} {place.score_b:.4g}"
    return ": ".join(filter(None, [place.config.describe(axes), scores]))


def _conclusion(check: Check) -> str:
    claim = check.claim
    relation = "ahead of" if claim.accept_ahead else "safer than"
    names = [name for name, each in check.benchmarks.items() if each.outcome == check.outcome]
    on = f" on {some_of(names)}" if names else ""
    chosen = [*([f"the {check.envelope} envelope"] if check.envelope else []), *check.where]
    only = f", for {' and '.join(chosen)}" if chosen else ""
    return f'"{claim.safer} is {relation} {claim.than}" {_WORDS[check.outcome]}{on}{only}.'
