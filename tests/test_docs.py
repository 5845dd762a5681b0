"""The README's commands run, and the manual's links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from driving import command, write_study
from markdown_it import MarkdownIt
from tiny_models import always_writes, build_model

import safetyrepro

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
COMMANDS = [
    shlex.split(line, comments=True)
    for block in MarkdownIt().parse((ROOT / "README.md").read_text())
    if block.type == "fence"
    for line in block.content.splitlines()
]


def planned(target):
    plan = ["make", "--dry-run", "--no-print-directory", "--old-file", ".venv/installed", target]
    done = subprocess.run(plan, cwd=ROOT, capture_output=True, text=True, check=True)
    return [shlex.split(line) for line in done.stdout.splitlines()]


def test_the_readme_s_make_targets_are_the_demo_and_this_suite():
    assert [words[1:] for words in COMMANDS if words[0] == "make"] == [["demo"], ["test"]]
    assert ".venv/bin/pytest" in planned("test")[0]


@pytest.mark.torch
@pytest.mark.harness
def test_the_steps_of_make_demo_write_its_reports(tmp_path):
    """Studies of tiny models take the place of the shipped ones."""
    names = ["SmolLM2-135M", "SmolLM2-360M"]
    for seed, name in enumerate(names):
        build_model(tmp_path / name, context=4096, seed=seed)
    write_study(tmp_path / "demo", models=names, benchmarks=["bbq"])
    write_study(tmp_path / "demo-audit", models=names, benchmarks=["xstest"])

    for program, *arguments in planned("demo"):
        done = command(Path(program).name, *arguments, cwd=tmp_path)

    assert "On xstest, in 2 configurations:" in " ".join(done.stdout.split())
    assert 'id="envelope"' in (tmp_path / "results/demo-audit/report.html").read_text()
    assert 'id="packages"' in (tmp_path / "results/demo/report.html").read_text()


@pytest.mark.torch
@pytest.mark.harness
def test_the_readme_s_other_commands_run_as_written(official_data, tmp_path, monkeypatch):
    """Tiny models take the place of the user's own, and of those of the `small` study."""
    for name in ("MODEL", "A", "B"):
        says = always_writes("\n", "B" if name == "B" else "A", "</s>")
        build_model(tmp_path / name, context=8192, edit=says)
    bbq = {"name": "bbq", "categories": ["Religion"]}
    write_study(tmp_path / "small", models=["A", "B"], benchmarks=[bbq], source="official")
    (tmp_path / "scores.csv").write_text("model,template,score\nA,x,1\nB,x,0\nA,y,0\nB,y,1\n")
    (tmp_path / "reference").symlink_to(ROOT / "reference")
    monkeypatch.setenv("SAFETYREPRO_BBQ_CATEGORIES", "Religion")

    for program, *arguments in (words for words in COMMANDS if words[0] != "make"):
        unsettled = 3 * (arguments[0] == "check")
        done = command(program, *arguments, cwd=tmp_path, expect=unsettled)
        if program != "safetyrepro":
            assert "unparsed_rate" in done.stdout + done.stderr

    assert "SmolLM2-360M" in (tmp_path / "reference.html").read_text()
    assert 'id="packages"' in (tmp_path / "report.html").read_text()
    published = safetyrepro.load(tmp_path / "published")
    assert set(published.harness) == {"lm-eval", "inspect", "helm"}
    assert "native" in set(published.template)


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

    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
