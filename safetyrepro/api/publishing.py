"""The functions that write results for others: `report`, `grid_card` and `export_results`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetyrepro.analysis.figures import Unit
from safetyrepro.analysis.options import DEFAULT_RESAMPLES
from safetyrepro.api import StrPath, as_paths, public, warn_of
from safetyrepro.api.analyzing import Source, settings_of, source_of
from safetyrepro.card.keeping import open_card
from safetyrepro.choosing import Models
from safetyrepro.errors import InputError
from safetyrepro.export.export import write_export
from safetyrepro.files import check_out, write_out
from safetyrepro.importing.opening import open_results, with_models
from safetyrepro.report.card import card_markdown
from safetyrepro.report.display import Displayed
from safetyrepro.report.document import Block, Document, Strong, issue_blocks
from safetyrepro.results.card_model import Card
from safetyrepro.spec.export_format import Exported
from safetyrepro.tables.filters import Repeats

_REPORT_SUFFIXES = (".html", ".htm", ".md", ".tex")


@dataclass(frozen=True, repr=False)
class WrittenReport(Displayed):
    """What `report` wrote."""

    paths: tuple[Path, ...]
    """The folder of figures, if there is one, and then each file."""
    headline: str
    paragraph: str
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, object]:
        lists = {"paths": list(map(str, self.paths)), "notes": list(self.notes)}
        return {"schema": 1, **vars(self), **lists}

    def brief(self) -> str:
        return ", ".join(map(str, self.paths))

    def document(self) -> Document:
        parts: list[Block] = [Strong(self.headline), self.paragraph, *issue_blocks(self.notes)]
        return Document([*parts, f"Written to {self.brief()}"])


@public()
def report(
    paths: Source | Sequence[Source],
    out: StrPath | Sequence[StrPath] = (),
    *,
    figures: StrPath | None = None,
    text: bool = True,
    on_figure: Callable[[int, int], None] | None = None,
    models: Models = (),
    by: str | None = None,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    wide: bool = False,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    envelope: str | None = None,
    where: str | Sequence[str] = (),
    common_items: bool = False,
    repeats: Repeats | None = None,
    lower_is_better: bool | str | Collection[str] = False,
    higher_is_better: bool | str | Collection[str] = False,
    unit: Unit | None = None,
    score_range: tuple[float, float] | None = None,
    margin: float | None = None,
    all_pairs: bool | None = None,
    chance: float | Mapping[str, float] | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> WrittenReport:
    """Write a report that others can read: which claims hold, which reverse, and why.

    Args:
        paths: A results folder, a bundle, logs, or a table. Several dated ones give a trend.
        out: One or more .html, .md or .tex files. With no `figures`, the default is report.html.
        figures: A folder for every figure as SVG and PDF.
        text: Whether the report may hold prompts and replies.
        on_figure: Called after each figure, with how many are drawn and how many there are.

    The other arguments are those of `analyze`.
    """
    reading, options = settings_of(locals())
    # These load Matplotlib, which a card and an export do without.
    from safetyrepro.report.formats import write_report
    from safetyrepro.report.whole import report_of

    inputs = list(
        map(
            source_of,
            paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths],
        )
    )
    folder = None if figures is None else Path(figures)
    outs = as_paths(out) or ([] if folder else [Path("report.html")])
    if not inputs:
        raise InputError("a report needs results. Give a results folder or a table.")
    for file in outs:
        check_out(file, [path for path in inputs if isinstance(path, Path)])
        if file.suffix.lower() not in _REPORT_SUFFIXES:
            raise InputError(
                f"--out {file}: name a .html, .md or .tex file. For SVG and PDF, use --figures DIR."
            )
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"--figures {folder} is a file. Name a folder.")
    sets = [open_results(path, reading) for path in inputs]
    found = report_of(sets, with_models(options, models, *sets), text=text)
    notes = write_report(found, outs, folder, on_figure)
    written = tuple(path.absolute() for path in (folder, *outs) if path)
    return WrittenReport(
        written,
        found.conclusion.headline,
        found.conclusion.paragraph,
        (*found.complaints, *found.caveats, *notes),
    )


@public()
def grid_card(
    path: StrPath,
    out: StrPath | None = None,
    *,
    scorer_version: int | None = None,
    as_json: bool = False,
) -> Card:
    """The GRID card: how the results were made, and what they leave out.

    Args:
        path: A results folder, a bundle, logs, or a card's JSON.
        out: A file to write it to, as JSON if its name ends in .json, and otherwise as Markdown.
        scorer_version: The scores from before any later version.
        as_json: Write JSON whatever the file's name.
    """
    if file := None if out is None else Path(out):
        check_out(file, [Path(path)])
        if as_json and file.suffix.lower() == ".md":
            raise InputError(f"--out {out} is a name for Markdown. Remove --json, or name a .json.")
    card, caveats = open_card(Path(path), scorer_version)
    warn_of(caveats)
    if file:
        as_json = as_json or file.suffix.lower() == ".json"
        write_out(file, card.to_json() if as_json else card_markdown(card))
    return card


@public()
def export_results(
    path: StrPath,
    out: StrPath,
    *,
    format: str | None = None,
    text: bool = True,
    organization: str | None = None,
    relationship: str | None = None,
    availability: str | None = None,
    model_ids: Mapping[str, str] | None = None,
    format_settings: Mapping[str, object] | None = None,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    wide: bool = False,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    repeats: Repeats | None = None,
    lower_is_better: bool | str | Collection[str] = False,
    higher_is_better: bool | str | Collection[str] = False,
    unit: Unit | None = None,
    score_range: tuple[float, float] | None = None,
) -> Exported:
    """Write the records as CSV, Parquet, a bundle to publish, or Every Eval Ever files.

    Args:
        path: A results folder, a bundle, logs, or a table.
        out: A file, or a folder for `bundle` and `eee`.
        format: `csv`, `parquet`, `bundle`, `eee` or another plugin's. The default goes by `out`.
        text: Whether to keep benchmark text and replies.
        organization: For `eee`, who provides the results.
        relationship: For `eee`, that of the evaluator to the models.
        availability: For `eee`, `open_weights` or `closed_weights`.
        model_ids: For `eee`, each model's id by its name, like `{"qwen": "Qwen/Qwen3-8B"}`.
        format_settings: For another plugin's format, whatever it takes.

    The other arguments are those of `analyze`.
    """
    reading, options = settings_of(locals())
    settings = {
        "organization": organization,
        "relationship": relationship,
        "availability": availability,
        "model_ids": model_ids,
        **(format_settings or {}),
    }
    return write_export(
        Path(path),
        Path(out),
        format,
        reading=reading,
        options=options,
        text=text,
        settings=settings,
    )
