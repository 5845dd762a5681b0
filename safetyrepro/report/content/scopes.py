"""The envelopes that a reader can switch between, each analyzed as if it were all that was run."""

from collections.abc import Callable
from dataclasses import dataclass

from safetyrepro.analysis.parts import TIERS
from safetyrepro.analysis.results import Analysis
from safetyrepro.spec.configuration import expand
from safetyrepro.spec.envelopes import ENVELOPES
from safetyrepro.tables.scores.filters import in_envelope

WHOLE = "all"


@dataclass(frozen=True)
class Scope:
    name: str
    analysis: Analysis
    whole_tier: bool = True
    """False if some of the envelope's configurations were not run."""

    @property
    def configs(self) -> int:
        return max(each.configs for each in self.analysis.benchmarks.values())

    @property
    def label(self) -> str:
        return self.name if self.whole_tier else f"part of {self.name}"


def scopes_of(whole: Analysis, analyze: Callable[[str], Analysis]) -> list[Scope]:
    """Widest first, and no two alike. The first is the whole, named as an envelope if it is one."""
    everything = tuple(each.configs for each in whole.benchmarks.values())
    # A narrower name replaces a wider one for the same configurations.
    tiers = {_sizes(whole, tier): tier for tier in TIERS}
    own = tiers.pop(everything, None)
    scopes = [Scope(own if own and _has_all_of(own, whole) else WHOLE, whole)]
    for sizes, tier in tiers.items():
        if any(sizes):
            scopes.append(Scope(tier, analyze(tier), _has_all_of(tier, whole)))
    return scopes


def _sizes(analysis: Analysis, tier: str) -> tuple[int, ...]:
    parts = (each.envelopes.get(tier) for each in analysis.benchmarks.values())
    return tuple(part.configs if part else 0 for part in parts)


def _has_all_of(tier: str, analysis: Analysis) -> bool:
    found = {
        tuple(config.to_dict()[axis] for axis in ENVELOPES[tier])
        for benchmark in analysis.benchmarks.values()
        for config in benchmark.configurations
        if in_envelope(config, tier)
    }
    return len(found) >= len(expand(ENVELOPES[tier]))
