import errno
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from browsing import HOSTILE, SHOWN
from markdown_it import MarkdownIt
from score_tables import cells

from safetyrepro.analysis import Options
from safetyrepro.importing.opening import Reading, open_results
from safetyrepro.report import latex
from safetyrepro.report.document import Bullets, Section, Table, Verbatim
from safetyrepro.report.figures import style
from safetyrepro.report.figures.style import as_files, as_inline_svg, house_style
from safetyrepro.report.formats import charts_of
from safetyrepro.report.markdown import to_markdown
from safetyrepro.report.whole import report_of

QUICK = ("--resamples", 1000)
OUR_COMMANDS = {
    *("begin", "end", "caption", "centering", "small", "resizebox", "ifdim", "width", "linewidth"),
    *("else", "fi", "toprule", "midrule", "bottomrule", "rho", "mathrm", "tau", "texttt", "char"),
    *("textbackslash", "textless", "textgreater", "textbar", "smallskip"),
}


def tokens_of(markdown):
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    return [token for block in blocks for token in block.children or [block]]


def texts_of(markdown):
    tokens = tokens_of(markdown)
    return [t.content.replace("\u2060", "") for t in tokens if t.type in ("text", "fence")]


@pytest.fixture
def small(tmp_path):
    cells(a=[0.5, 0.7], b=[0.6, 0.6]).to_csv(path := tmp_path / "small.csv", index=False)
    return path


@pytest.mark.parametrize(
    "text",
    [
        HOSTILE,
        "# a",
        "- a",
        "1. a",
        "2024) a",
        "> a",
        "---",
        "===",
        "*a* _b_ ~~c~~ `d`",
        "a\\",
        "&lt;",
    ],
)
def test_markdown_shows_text_as_it_is(text):
    shown = SHOWN if text == HOSTILE else text
    section = Section(
        text, [text, Bullets([text]), Table([text], [[text]]), Verbatim(f"```\n{text}")]
    )
    assert texts_of(to_markdown(section)) == [shown] * 5 + [f"```\n{shown}\n"]


def test_markdown_mentions_nobody_and_links_nowhere():
    written = to_markdown("@octocat #12 https://a.example www.a.example :smile:")
    shown = tokens_of(written)[0].content
    assert not re.search(r"@\w|#\d|://|www\.|:\w+:", shown)


def test_hostile_names_in_markdown_and_latex(cli, hostile_tables, tmp_path):
    outs = [tmp_path / "report.md", tmp_path / "tables.tex"]
    cli("report", *hostile_tables, *QUICK, "--out", outs[0], "--out", outs[1])
    markdown, tables = (out.read_text() for out in outs)
    assert f"_a{SHOWN}" in texts_of(markdown)
    tokens = tokens_of(markdown)
    assert not {"link_open", "image", "html_inline", "code_inline"} & {t.type for t in tokens}
    raw = {token.content.strip() for token in tokens if token.type == "html_block"}
    assert raw == {"<details><summary>", "</summary>", "</details>"}
    body = tables.partition("\n\n")[2].replace("\\\\", "")
    assert set(re.findall(r"\\([A-Za-z]+)", body)) <= OUR_COMMANDS
    assert latex.escape(f"_a{HOSTILE}") in tables


def test_latex_escapes():
    assert latex.escape("[a]_b--c 5% & #1 $x^2$ ~{}\\") == (
        r"{[}a{]}\_b-{}-c 5\% \& \#1 \$x\textasciicircum{}2\$ \textasciitilde{}\{\}\textbackslash{}"
    )


def test_tables_have_the_figures(cli, scores, tmp_path):
    cli("report", scores, *QUICK, "--out", tmp_path / "a.md", "--out", tmp_path / "a.tex")
    means = pd.read_parquet(scores).groupby("model")["score"].mean()
    lead = f"+{100 * (means['b'] - means['a']):.1f} pp"
    assert re.search(
        rf"all & b & a & reversed & \{lead} .* & 36--12--0 ", (tmp_path / "a.tex").read_text()
    )
    assert "| all | core | 27 | 0.0% | 1.00 | 1 |" in (tmp_path / "a.md").read_text()


def test_markdown_fits_in_a_comment(cli, tmp_path):
    one = cells(**{f"model-{n}-{'x' * 60}": [n / 50, 0.5] for n in range(8)})
    table = pd.concat([one.assign(benchmark=f"task-{n}") for n in range(90)])
    table.to_csv(path := tmp_path / "many.csv", index=False)
    cli("report", path, "--resamples", 200, "--out", out := tmp_path / "report.md")
    text = out.read_text()
    assert len(text) < 65_536
    assert text.endswith("The HTML report has it.\n")
    assert text.count("<details>") == text.count("</details>")


@pytest.mark.slow
def test_figure_files(cli, hostile_tables, tmp_path):
    table = pd.read_parquet(hostile_tables[0]).assign(source="sample")
    table["benchmark"] = "../" + table["benchmark"].str[:1].replace("y", "x!") + "/.."
    table.query("harness < '1'").to_parquet(path := tmp_path / "table.parquet")
    before = set(tmp_path.iterdir())
    printed = cli("report", path, *QUICK, "--figures", folder := tmp_path / "figures")
    assert set(tmp_path.iterdir()) - before == {folder}
    assert "the font lacks some letters" in printed.err
    drawings = sorted(folder.glob("*.svg"))
    assert {"x-all-scores", "x-all-scores-2", "x-all-ranks"} <= {each.stem for each in drawings}
    captions = (folder / "captions.txt").read_text()
    for drawing in drawings:
        root = ElementTree.parse(drawing).getroot()
        assert not [each for each in root.iter() if each.tag.endswith(("script", "img"))]
        assert "sample items, not the benchmark" in "".join(root.itertext())
        assert drawing.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert f"\n{drawing.stem}: " in captions


@pytest.mark.parametrize(("name", "complete"), [("é", True), ("漢", False)])
def test_a_letter_that_the_font_lacks_is_noticed_each_time(name, complete):
    def draw():
        figure, (axes,) = style.panels([1], 1)
        style.name_rows(axes, [name])
        return style.Drawing(figure)

    assert [style.as_files(draw, None)[1] for _ in range(2)] == [complete] * 2


def test_the_same_results_give_the_same_bytes(cli, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("report", small).out == f"{tmp_path / 'report.html'}\n"
    cli("report", small, "--out", "again.html")
    assert Path("report.html").read_bytes() == Path("again.html").read_bytes()


@pytest.mark.parametrize("name", ["report.html", "report.md", "report.tex"])
def test_a_failed_write_leaves_the_earlier_file(cli, small, tmp_path, monkeypatch, name):
    (out := tmp_path / name).write_text("earlier")

    def disk_full(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_full)
    assert "No space left" in cli("report", small, "--out", out, expect=2).err
    assert out.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {small, out}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "report.pdf"], "use --figures DIR"),
        (["--out", "."], "is a folder"),
        (["--out", "small.csv"], "is also the input"),
        (["--out", "small.csv/report.html"], "can't write"),
        (["--figures", "small.csv"], "is a file"),
        (["absent.csv"], "no such file"),
        (["--envelope", "core"], "needs the axis"),
    ],
)
def test_bad_arguments(cli, small, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in cli("report", small, *arguments, expect=2).err
    assert list(tmp_path.iterdir()) == [small]


def test_a_figure_in_the_page_has_all_that_its_own_file_has(scores):
    report = report_of([open_results(scores, Reading())], Options(resamples=1000), text=True)

    def contents(svg):
        root = ElementTree.fromstring(svg)
        tags = Counter(element.tag.rpartition("}")[2] for element in root.iter())
        strokes = sum(element.get("d", "").count("L") for element in root.iter())
        size = [float(number) for number in root.get("viewBox").split()[2:]]
        return [tags["text"], tags["use"], tags["image"], strokes], size

    kinds = {chart.draw.func: chart.draw for chart in charts_of(report)}
    assert len(kinds) == 5
    for draw in kinds.values():
        with house_style():
            shapes, size = contents(as_inline_svg(draw, "f"))
        expected, its_size = contents(as_files(draw, None)[0]["svg"])
        assert (shapes, size) == (expected, pytest.approx(its_size, abs=4))
