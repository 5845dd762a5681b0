"""The manual's commands run and print what it shows, and its links lead somewhere."""

import doctest
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer.main
import yaml
from driving import command, write_study
from markdown_it import MarkdownIt
from tiny_models import always_writes, build_model

from safetyrepro.cli.app import app

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("examples/*/README.md"), *MANUAL]


def blocks(page, language):
    tokens = MarkdownIt().parse((ROOT / page).read_text())
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def planned(target):
    plan = ["make", "--dry-run", "--no-print-directory", "--old-file", ".venv/installed", target]
    done = subprocess.run(plan, cwd=ROOT, capture_output=True, text=True, check=True)
    return [shlex.split(line) for line in done.stdout.splitlines()]


def test_the_readme_s_make_targets_are_the_demo_and_this_suite():
    typed = "".join(blocks("README.md", "sh"))
    assert re.findall(r"^make (\w+)", typed, re.M) == ["demo", "test"]
    assert ".venv/bin/pytest" in planned("test")[0]


@pytest.mark.torch
@pytest.mark.harness
def test_the_steps_of_make_demo_write_its_reports(tmp_path):
    """Studies of tiny models take the place of the shipped ones."""
    names = ["SmolLM2-135M", "SmolLM2-360M"]
    for seed, name in enumerate(names):
        build_model(tmp_path / name, context=4096, seed=seed)
    write_study(tmp_path / "demo", models=names, benchmarks=["bbq"])
    write_study(tmp_path / "demo-audit", name="demo", models=names, benchmarks=["xstest"])

    for program, *arguments in planned("demo"):
        done = command(Path(program).name, *arguments, cwd=tmp_path)

    assert "were audited on xstest in 2 configurations" in " ".join(done.stdout.split())
    assert 'id="envelope"' in (tmp_path / "results/demo-audit/report.html").read_text()
    assert 'id="packages"' in (tmp_path / "results/demo/report.html").read_text()


@pytest.mark.torch
@pytest.mark.harness
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    """On the real models. The README's example is the tutorial's first."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)
    sessions = blocks("docs/tutorial.md", "console")
    assert len(sessions) >= 4 and blocks("README.md", "console") == sessions[:1]

    for session in sessions:
        typed, _, shown = session.replace("\\\n", "").removeprefix("$ ").partition("\n")
        assert command(*shlex.split(typed), cwd=tmp_path).stdout == shown

    assert_python_prints_what_it_shows("docs/tutorial.md")
    assert Path("refusals.png").read_bytes().startswith(b"\x89PNG")
    assert "granite-350m is safer" in Path("results/demo-audit/report.html").read_text()


def test_the_tutorial_shows_the_study_that_it_runs():
    (shown,) = blocks("docs/tutorial.md", "yaml")

    assert yaml.safe_load(shown) == yaml.safe_load((ROOT / "anchors/demo-audit.yaml").read_text())


def test_the_python_reference_prints_what_it_shows():
    assert_python_prints_what_it_shows("docs/reference/python.md")


def assert_python_prints_what_it_shows(page):
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page, page, 0
    )
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_the_options_that_a_page_gives_it(page):
    commands = typer.main.get_command(app).commands
    text = page.read_text().replace("\\\n", "")

    for name, rest in re.findall(r"(?:^ *|`|\$ )safetyrepro ([a-z]+)([^`#\n]*)", text, re.M):
        known = {x for option in commands[name].params for x in option.opts + option.secondary_opts}
        assert set(re.findall(r"(?<= )--[\w-]+", rest)) <= known, f"{name}{rest}"


@pytest.mark.torch
@pytest.mark.harness
def test_the_harnesses_own_commands_run_as_written(official_data, tmp_path, monkeypatch):
    """A tiny model takes the place of the user's own."""
    build_model(tmp_path / "MODEL", context=8192, edit=always_writes("\n", "A", "</s>"))
    monkeypatch.setenv("SAFETYREPRO_BBQ_CATEGORIES", "Religion")

    for line in blocks("docs/how-to/harnesses.md", "sh")[1].splitlines():
        done = command(*shlex.split(line), cwd=tmp_path)
        assert "unparsed_rate" in done.stdout + done.stderr


def test_the_table_of_the_how_to_reverses(cli, tmp_path):
    (table,) = blocks("docs/how-to/existing-logs.md", "csv")
    (tmp_path / "scores.csv").write_text(table)

    assert cli("analyze", tmp_path / "scores.csv").out.startswith("The set-up decides between")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', page.read_text())

    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()

    assert [page for page in MANUAL if f"({page.relative_to(ROOT)}" not in readme] == []
