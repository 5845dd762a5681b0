"""What `list` prints."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table

from safetyrepro import registry
from safetyrepro.configuration import AXES, expand
from safetyrepro.envelopes import ENVELOPES
from safetyrepro.report.text import plain
from safetyrepro.study_file import shipped_studies


def print_catalogue(console: Console) -> None:
    for title, rows in _sections():
        console.print(title, style="bold")
        table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        table.add_column(min_width=12, no_wrap=True)
        for name, description in rows.items():
            table.add_row(plain(name), plain(description))
        console.print(table)


def _sections() -> Iterator[tuple[str, dict[str, str]]]:
    yield "Benchmarks", {name: each.description for name, each in registry.benchmarks().items()}
    yield "Axes", {axis: ", ".join(map(str, levels())) for axis, levels in AXES.items()}
    yield (
        "Envelopes",
        {name: f"{len(expand(ENVELOPES[name]))} configurations" for name in ENVELOPES},
    )
    harnesses = registry.harnesses().values()
    yield (
        "Harnesses",
        {each.name: each.installed_release() or "not installed" for each in harnesses},
    )
    # Each study file opens with a comment that says what it is.
    texts = {name: path.read_text(encoding="utf-8") for name, path in shipped_studies().items()}
    yield "Studies", {name: text.partition("\n")[0].lstrip("# ") for name, text in texts.items()}
