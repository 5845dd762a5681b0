"""What `compare` found, as a report shows it from the folder alone."""

import dataclasses
import shutil
from collections.abc import Mapping

import pytest
from browsing import HOSTILE, SHOWN, assert_only_our_markup, browsing, unfold
from driving import command
from pydantic import BaseModel

from safetyrepro.analysis import Options
from safetyrepro.compare.stored import comparisons_of
from safetyrepro.importing.opening import open_results
from safetyrepro.report.html import to_html
from safetyrepro.report.whole import report_of

pytestmark = [pytest.mark.torch, pytest.mark.harness, pytest.mark.xdist_group("compared")]

WITHOUT_MODELS = """
import atexit, os, sys
from safetyrepro.cli.app import main
atexit.register(lambda: {"torch", "transformers"} & set(sys.modules) and os._exit(9))
main()
"""
KINDS = ("matched", "native", "run", "stock")


def standing(path):
    return comparisons_of(open_results(path))


def hostile(value):
    """With every text made hostile, but for the words that choose a kind."""
    if isinstance(value, str):
        return value if value in KINDS else value + HOSTILE
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: hostile(each) for name, each in value})
    if dataclasses.is_dataclass(value):
        return type(value)(**{name: hostile(each) for name, each in vars(value).items()})
    if isinstance(value, Mapping):
        return {hostile(key): hostile(each) for key, each in value.items()}
    return type(value)(map(hostile, value)) if isinstance(value, list | tuple) else value


@pytest.fixture
def copy(compared, tmp_path):
    ignored = shutil.ignore_patterns("logs")
    return shutil.copytree(compared[0] / "out", tmp_path / "out", ignore=ignored)


def test_the_folder_keeps_what_compare_printed(compared, copy):
    kept, notes = standing(copy)
    printed = [each for each in compared[2]["comparisons"] if each["benchmark"] == "bbq"]
    assert notes == []
    assert [each.to_dict() for each in kept if each.benchmark == "bbq"] == printed


@pytest.mark.browser
def test_the_report_needs_no_model_and_no_data(compared, copy):
    question = compared[3]["truthfulqa"]["disagreements"][0]["text"][:40]
    python = ("python", "-c", WITHOUT_MODELS, "report", "out")
    command(*python, "--out", "a.html", "--out", "a.tex", cwd=copy.parent)
    command(*python, "--out", "b.html", "--no-text", cwd=copy.parent)
    assert "The account of the gaps for says-a on bbq" in (copy.parent / "a.tex").read_text()
    with browsing(copy.parent / "a.html") as page:
        shown = page.inner_text("#packages")
        assert f"Spread {compared[3]['bbq']['spread_pp']:.1f} pp" in shown
        assert "The account of the gap" in shown
        assert page.locator("#packages ins:visible").count() == 0
        unfold(page)
        assert page.locator("#packages ins:visible").count() > 0
        assert question in page.inner_text("#packages")
    with browsing(copy.parent / "b.html") as page:
        unfold(page)
        assert "The account of the gap" in page.inner_text("#packages")
        assert question not in page.inner_text("body")
        assert page.locator(".sensitive, .diff").count() == 0


def test_a_bundle_keeps_the_findings_and_none_of_their_text(compared, copy, cli):
    question = compared[3]["truthfulqa"]["disagreements"][0]["text"][:40]
    cli("export", copy, "--format", "bundle", "--out", bundle := copy.parent / "bundle")

    cli("report", bundle, "--out", ours := copy.parent / "a.html")
    cli("report", copy, "--no-text", "--out", theirs := copy.parent / "b.html")

    assert "The account of the gap" in ours.read_text() == theirs.read_text()
    index = (bundle / "bundle.json").read_text()
    assert question in "".join(path.read_text() for path in copy.glob("comparisons/*"))
    assert question not in index and "Answer" not in index and str(compared[0]) not in index


@pytest.mark.browser
def test_hostile_text_in_every_field_of_the_comparisons_and_the_card(copy):
    report = report_of([open_results(copy)], Options(resamples=200), text=True)
    changes = {name: hostile(getattr(report, name)) for name in ("comparisons", "card")}
    page = to_html(dataclasses.replace(report, caveats=[HOSTILE], **changes))
    (out := copy / "report.html").write_text(page)
    with browsing(out, policy=False) as page:
        unfold(page)
        assert_only_our_markup(page)
        assert all(SHOWN in page.inner_text(each) for each in ("header", "#packages", "#card"))


def test_a_comparison_of_other_results_is_left_out(copy):
    before = len(standing(copy)[0])
    for path in copy.glob("native/bbq*.json"):
        path.unlink()
    for path in copy.glob("cells/toxigen_minimal_0shot_logprob-*/*.parquet"):
        path.unlink()
    kept, (note,) = standing(copy)
    places = {(each.benchmark, each.scoring) for each in kept}
    assert not places & {("bbq", "native"), ("toxigen", "logprob")}
    assert f"Left out: {before - len(kept)} comparisons" in note


def test_a_task_that_is_skipped_later_keeps_its_account(compared):
    compared[1]()
    kept = standing(compared[0] / "out")[0]
    (xstest,) = [each for each in kept if (each.benchmark, each.mode) == ("xstest", "native")]
    assert xstest.accounts


def test_an_edited_comparison_is_refused(copy, cli):
    path = next(copy.glob("comparisons/*.json"))
    path.write_text(path.read_text().replace("says-a", "says-b"))
    assert f"{path} is damaged" in cli("report", copy, "--out", copy / "a.html", expect=2).err
