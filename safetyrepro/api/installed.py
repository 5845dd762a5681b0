"""The functions about what is installed: `list_installed` and `fetch_data`."""

from collections.abc import Sequence

from safetyrepro.api import listed, public
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import ENVELOPES, expand
from safetyrepro.spec.selection import Selection
from safetyrepro.tables.study_file import definitions_from_environment, shipped_studies


@public()
def list_installed() -> dict[str, dict[str, str]]:
    """By kind, the name and description of each benchmark, axis, harness, backend and so on."""
    defined = definitions_from_environment()
    levels = {
        name: axis.summary(defined.every_level(name)) for name, axis in registry.axes().items()
    }
    # Each study file opens with a comment that says what it is.
    texts = {name: path.read_text(encoding="utf-8") for name, path in shipped_studies().items()}
    return {
        "benchmarks": {name: x.description for name, x in defined.every_benchmark().items()},
        "axes": levels,
        "envelopes": {name: f"{len(expand(x))} configurations" for name, x in ENVELOPES.items()},
        "harnesses": {
            name: harness.installed_release() or "not installed"
            for name, harness in registry.harnesses().items()
        },
        "backends": {
            name: ", ".join(h.name for h in registry.harnesses().values() if backend.runs_in(h))
            for name, backend in sorted(registry.backends().items())
        },
        "studies": {name: text.partition("\n")[0].lstrip("# ") for name, text in texts.items()},
    }


@public()
def fetch_data(benchmarks: str | Sequence[str] = ()) -> dict[str, int]:
    """Fetch and check the official files of these benchmarks, or of all, and count their items."""
    names = listed(benchmarks) or registry.benchmarks()
    selections = [Selection.checked(name, "official", "all", {}) for name in names]
    return {selection.benchmark: len(selection.items) for selection in selections}
