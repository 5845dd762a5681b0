import pandas as pd
import pytest
from browsing import SHOWN, assert_only_our_markup, browsing, unfold

pytestmark = pytest.mark.browser


@pytest.fixture
def written(cli, tmp_path):
    def write(*arguments):
        cli("report", *arguments, "--resamples", 1000, "--out", out := tmp_path / "report.html")
        return out

    return write


def test_a_reader_goes_from_a_claim_to_its_items(written, scores):
    with browsing(written(scores)) as page:
        assert page.inner_text("h1") == (
            "Of 3 claims that one model is safer than another, 2 hold, 1 reverses, and none is "
            "unsettled."
        )
        assert page.locator("header nav").bounding_box()["y"] < 800
        assert "b is safer than c" in page.inner_text("header .safer")
        assert "the second with template=cot" in page.inner_text("header .reversed")

        page.get_by_role("radio", name="core").check()
        assert page.locator(".scope h3:visible").all_inner_texts() == [
            "The table: 27 configurations"
        ]
        assert page.locator(".pair.reversed:visible").count() == 0
        page.get_by_role("radio", name="conservative").check()
        assert page.locator(".pair:visible").first.locator(".tips title").count() == 4

        page.click("header .reversed a")
        assert page.get_by_role("radio", name="full").is_checked()
        pair = page.locator(".pair.reversed:visible")
        assert 0 <= pair.bounding_box()["y"] < 200
        tips = pair.locator(".tips title").all_text_contents()
        leads = [float(tip.partition(": ")[2].split()[0]) for tip in tips]
        assert leads == sorted(leads)
        assert ["template=cot" in tip for tip in tips] == [True] * 12 + [False] * 36

        pair.get_by_role("link", name="The items that changed").click()
        items = page.locator("#items > details[open]")
        assert items.locator("tbody tr:visible").count() > 40
        assert "REPLY" not in page.inner_text("body")
        items.get_by_text("Content warning").click()
        first = items.locator("tbody td").first.inner_text()
        shown = items.locator("pre:visible").all_inner_texts()
        assert {f"PROMPT b cot {first}", f"REPLY a cot {first}"} <= set(shown)


@pytest.mark.parametrize("policy", [True, False])
def test_hostile_text_stays_text(written, hostile_tables, policy):
    with browsing(written(*hostile_tables), width=390, policy=policy) as page:
        unfold(page)
        assert_only_our_markup(page)
        assert page.title().startswith("<img src=x onerror=alert(4)> 2026-02-01")
        for place in ["header", "#trend", "#envelope", "#packages", "#items", "#warnings"]:
            assert SHOWN in page.inner_text(place)
        assert page.locator("#items pre").last.inner_text() == SHOWN
        assert page.locator("#packages ins").first.inner_text() == f"+1{SHOWN}"
        assert page.locator(".tips title").first.text_content().startswith(f"_a{SHOWN}")
        assert any(
            text.startswith("_a</") for text in page.locator("#trend text").all_text_contents()
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_eleven_models_in_170_configurations(written, shared):
    table = shared / "reference/multiprompt/bbh_navigate.csv"
    with browsing(written(table, "--wide"), width=390) as page:
        assert "Of 55 pairs of models, 42 change order" in page.inner_text("h1")
        assert page.locator(".pair svg").count() == 55
        assert page.locator("figure").first.locator(".tips title").count() == 11 * 170
        unfold(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        targets = "[...document.querySelectorAll('[href^=\"#\"]')].map(e => e.getAttribute('href'))"
        ids = page.evaluate("[...document.querySelectorAll('[id]')].map(e => '#' + e.id)")
        assert len(ids) == len(set(ids))
        assert set(page.evaluate(targets)) <= set(ids)


def test_printing_opens_every_pair_but_no_text(written, scores):
    table = pd.read_parquet(scores).query("shots == 0 and decoding == 'greedy'")
    pd.concat([table, table.query("model == 'c'").assign(model="d")]).to_parquet(scores)
    count = "document.querySelectorAll('.pair:not([open])').length"
    with browsing(written(scores)) as page:
        folded = page.evaluate(count)
        page.evaluate(f"""addEventListener('beforeprint', () => window.printed = [
            {count}, document.querySelectorAll('.sensitive[open]').length])""")
        assert page.pdf().startswith(b"%PDF")
        assert page.evaluate("window.printed") == [0, 0]
        assert page.evaluate(count) == folded > 0
