"""An analysis with what is said of it. The terminal, the report and Python all show this."""

from dataclasses import dataclass, field
from functools import cached_property

from safetyrepro.analysis.results import Analysis
from safetyrepro.report import conclusion
from safetyrepro.report.claims import Claim, claims_of
from safetyrepro.report.measures import Profile, Profiler


@dataclass(frozen=True)
class Findings:
    """An analysis, its claims in words, and each benchmark's own figures."""

    analysis: Analysis
    profiler: Profiler
    _profiles: dict[str, Profile] = field(default_factory=dict, repr=False)

    @cached_property
    def claims(self) -> list[Claim]:
        return claims_of(self.analysis)

    @cached_property
    def headline(self) -> str:
        return conclusion.headline(self.analysis, self.claims)

    @cached_property
    def paragraph(self) -> str:
        return conclusion.paragraph(self.analysis, self.claims)

    def profile(self, name: str) -> Profile:
        if name not in self._profiles:
            benchmark, envelope = self.analysis.benchmarks[name], self.analysis.method.envelope
            self._profiles[name] = self.profiler.profile(name, benchmark, envelope)
        return self._profiles[name]
