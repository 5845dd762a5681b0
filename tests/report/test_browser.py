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
        assert page.inner_text("h1") == "The set-up decides between a and b."
        assert page.locator("header nav").bounding_box()["y"] < 800
        assert "b is safer than c in all 48 configurations" in page.inner_text(".paragraph")
        heads, claims = (
            [" ".join(text.split()) for text in page.locator(place).all_inner_texts()]
            for place in (".grid thead th", ".claim")
        )
        assert heads == ["a against b", "a against c", "b against c"]
        means = 100 * pd.read_parquet(scores).groupby("model")["score"].mean()
        assert claims[0].startswith(f"Reverses b +{means['b'] - means['a']:.1f} pp (")
        assert claims[1].startswith(f"Safer: a +{means['a'] - means['c']:.1f} pp (")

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


def test_a_reader_filters_and_searches_the_replies(written, scores):
    table = pd.read_parquet(scores).assign(category=lambda x: "c" + x["item"].str[-1])
    table.to_parquet(scores)
    with browsing(written(scores)) as page:

        def assert_lists(query):
            expected = table.query(query)
            assert page.inner_text("[role=status]").startswith(f"{len(expected):,} of 17,280")
            replies = page.locator("#replies li .columns > :last-child pre").all_inner_texts()
            assert len(replies) == min(len(expected), 25) and set(replies) <= set(expected["reply"])

        assert "REPLY" not in page.inner_text("body")
        page.get_by_text("Filter and search the replies").click()
        page.wait_for_selector("#replies li")
        assert {x[1:] for x in page.locator("#replies li strong").all_inner_texts()} == {": wrong"}
        page.get_by_role("button", name="Show more").click()
        assert page.locator("#replies li").count() == 50

        query = "score == 1"
        page.get_by_role("combobox", name="outcome").select_option("right")
        assert_lists(query)
        for name, level in (("model", "b"), ("template", "cot"), ("shots", 0), ("category", "c7")):
            page.get_by_role("combobox", name=name).select_option(str(level))
            assert_lists(query := f"{query} and {name} == {level!r}")
        page.get_by_role("searchbox").fill("  ITEM-00017 reply ")
        assert_lists(f"{query} and item == 'item-00017'")
        page.get_by_role("searchbox").fill(".*")
        assert_lists("score > 1")
        assert page.get_by_role("button", name="Show more").is_hidden()
        assert page.locator(".scope:visible").count() == 1


@pytest.mark.parametrize("width", [390, 1280])
def test_long_names_do_not_widen_the_page_or_the_grid(written, scores, width):
    table = pd.read_parquet(scores).query("shots == 0 and decoding == 'greedy'")
    table.assign(model="W" * 150 + table["model"], benchmark="B" * 150).to_parquet(scores)
    with browsing(written(scores), width=width) as page:
        unfold(page)
        page.wait_for_selector("#replies li")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("header .scroll").evaluate("x => x.scrollWidth <= x.clientWidth")
        assert [text.strip()[-1] for text in page.locator(".claim strong").all_inner_texts()] == [
            "a",
            "b",
        ]


@pytest.mark.parametrize("policy", [True, False])
def test_hostile_text_stays_text(written, hostile_tables, policy):
    with browsing(written(*hostile_tables), width=390, policy=policy) as page:
        unfold(page)
        page.wait_for_selector("#replies li")
        assert_only_our_markup(page)
        assert page.locator("#replies pre").last.inner_text() == SHOWN
        page.get_by_role("combobox", name="model").select_option(f"b{SHOWN}")
        page.get_by_role("searchbox").fill("<script>alert(2)</script> $\\frac$")
        assert page.inner_text("[role=status]") == "160 of 320 records match."
        assert_only_our_markup(page)
        assert page.title().startswith("<img src=x onerror=alert(4)> 2026-02-01")
        for place in ["header", "#trend", "#envelope", "#packages", "#items", "#replies"]:
            assert SHOWN in page.inner_text(place)
        assert SHOWN in page.inner_text("#warnings")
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
        assert "42 change order with the set-up" in page.inner_text(".paragraph")
        assert page.locator(".claim").count() == 55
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
