"""What `report` does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich.progress import Progress

from safetyrepro.analysis import Options
from safetyrepro.cli.output import console, notify
from safetyrepro.errors import InputError
from safetyrepro.files import check_out, write_out
from safetyrepro.importing.opening import Reading, opened
from safetyrepro.report.figures.files import charts_of, to_figure_files
from safetyrepro.report.html import to_html
from safetyrepro.report.latex import to_latex
from safetyrepro.report.markdown import to_pull_request
from safetyrepro.report.whole import Report, report_of
from safetyrepro.text import one_line, some_of


def write_report(
    paths: Sequence[Path],
    reading: Reading,
    options: Options,
    outs: Sequence[Path],
    figures: Path | None,
    *,
    text: bool,
) -> None:
    for out in outs:
        check_out(out, paths)
        if out.suffix.lower() not in _FORMATS:
            raise InputError(
                f"--out {out}: name a .html, .md or .tex file. For SVG and PDF, use --figures DIR."
            )
    if figures and figures.exists() and not figures.is_dir():
        raise InputError(f"--figures {figures} is a file. Name a folder.")
    with ExitStack() as stack:
        sets = [stack.enter_context(opened(path, reading)) for path in paths]
        report = report_of(sets, options, text=text)
    for caveat in [*report.complaints, *report.caveats]:
        notify(f"Note: {caveat}")
    if figures:
        _write_figures(report, figures)
    for out in outs:
        write_out(out, _FORMATS[out.suffix.lower()](report))
        print(one_line(out.absolute()))


def _write_figures(report: Report, folder: Path) -> None:
    with _drawing(report) as drawn:
        files = to_figure_files(report, drawn)
    for name, content in files.contents.items():
        write_out(folder / name, content)
    if lacking := files.lacking_letters:
        notify(f"Note: the font lacks some letters of {some_of(lacking)}. The SVG files have them.")
    print(one_line(folder.absolute()))


def _html(report: Report) -> str:
    with _drawing(report) as drawn:
        return to_html(report, drawn)


@contextmanager
def _drawing(report: Report) -> Iterator[Callable[[], None]]:
    terminal = console(stderr=True)
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as progress:
        task = progress.add_task("Drawing", total=len(charts_of(report)))
        yield lambda: progress.advance(task)


_FORMATS: dict[str, Callable[[Report], str]] = {
    ".html": _html,
    ".htm": _html,
    ".md": to_pull_request,
    ".tex": to_latex,
}
