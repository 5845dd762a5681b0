"""The `data` command."""

from typing import Annotated

import typer


def data(
    benchmarks: Annotated[
        list[str] | None, typer.Argument(metavar="[BENCHMARK]...", help="The default is all.")
    ] = None,
) -> None:
    """Fetch and check the benchmarks' official files, ahead of a run."""
    from safetyrepro.spec import registry
    from safetyrepro.spec.selection import Selection

    names = benchmarks or registry.benchmarks()
    for selection in [Selection.checked(name, "official", "all", {}) for name in names]:
        print(f"{selection.benchmark}: {len(selection.items):,} items, files checked")
