"""What `list` prints."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table

from safetyrepro.spec import registry
from safetyrepro.spec.axes import AXES
from safetyrepro.spec.configuration import expand
from safetyrepro.spec.definitions import in_force
from safetyrepro.spec.envelopes import ENVELOPES
from safetyrepro.tables.study_file import shipped_studies
from safetyrepro.text import plain


def print_catalogue(console: Console) -> None:
    for title, rows in _sections():
        console.print(title, style="bold")
        table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        table.add_column(min_width=12, no_wrap=True)
        for name, description in rows.items():
            table.add_row(plain(name), plain(description))
        console.print(table)


def _sections() -> Iterator[tuple[str, dict[str, str]]]:
    defined = in_force()
    yield "Benchmarks", {name: each.description for name, each in defined.every_benchmark().items()}
    levels = {axis: ", ".join(map(str, own(defined))) for axis, own in AXES.items()}
    yield "Axes", levels | {"seed": "any whole number"}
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
