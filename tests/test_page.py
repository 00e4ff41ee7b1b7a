"""The page, in Chromium. With LELY_TEST_SCREENSHOTS set to a folder, it saves what it sees."""

import os
import shutil
from pathlib import Path

import pytest
from lely_kit.views import plan_of, step

from lely import api
from lely.engine.records import Input
from lely.model import Change, Cost, Finding, Impact, TextDiff

pytestmark = [
    pytest.mark.servers,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH"),
]

MARKUP = '</pre></details><img src=x onerror="document.title=1"><script>document.title=2</script>'
VIEW = (
    '</div></details></main><script>document.title = "taken"</script>'
    "<style>main {display: none}</style>"
    '<iframe src="about:blank"></iframe><a href="javascript:1">link</a><form><input></form>'
    '<p id="step-0" class="delete card" style="position: fixed" onclick="1">kept</p>'
)


def large_plan(tables):
    columns = "\n".join(f"  column_{n} string," for n in range(20))
    changes = [
        Change(
            f"main.raw.t{n}", "create", f"table main.raw.t{n}", diffs=TextDiff("sql", "", columns)
        )
        for n in range(tables)
    ]
    changes += [
        Change(
            "main.sales.orders",
            "update",
            "table main.sales.orders",
            detail=["→ total (was amount)", "~ placed  string → date"],
            warnings="a stream that reads this table stops",
            cost=Cost("rewrites", 1_200_000, 84_000_000, 12),
            impacts=[
                Impact("main.sales.recent", "view", "output changes", "amount is now total"),
                Impact(
                    "main.sales.daily", "view", "breaks", "it reads amount", "main.sales.recent"
                ),
                Impact("revenue", "dbt model", "may be affected", via="main.sales.daily"),
            ],
        ),
        Change(
            "main.sales.top",
            "update",
            "view main.sales.top",
            diffs=TextDiff("query", "SELECT id\nFROM t\nLIMIT 10", "SELECT id\nFROM t\nLIMIT 20"),
        ),
    ]
    policy = Finding("it has no owner", key=f"main.raw.t{tables - 1}")
    taken = (Input("with", "tables.names", True, "main.sales.orders"),)
    return plan_of(
        step("tables", *changes, findings=(policy,)),
        step("jobs", Change("code", "run", "uploads 3 files"), inputs=taken),
    )


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a plan, and fails the test if the page loads anything or logs an error."""
    requests, errors = [], []
    file = tmp_path / "plan.html"

    def opened(plan, width=1100, **options):
        file.write_text(api.render(plan, "html"), encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(file.as_uri())
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])


def shown_rows(page):
    return page.locator(".step:not([hidden]) .row:not([hidden])")


def screenshot(page, name):
    if folder := os.environ.get("LELY_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def test_search_filters_and_expand_all_with_10_000_changes(open_page):
    page = open_page(large_plan(10_000))
    screenshot(page, "large")
    assert shown_rows(page).count() == 102
    assert "main.sales.orders" in shown_rows(page).first.text_content()
    assert page.locator(".alerts.warning").first.get_by_text("it has no owner").is_visible()

    page.fill("#search", "T9876 column_19")
    assert shown_rows(page).count() == 1
    page.fill("#search", "")
    for menu, choice, rows in [("action", "update", 2), ("risk", "breaks", 1), ("step", "1", 2)]:
        page.select_option(f"#{menu}", choice)
        assert page.text_content("#matches") == f"{rows} found"
        assert shown_rows(page).count() == rows
        page.select_option(f"#{menu}", "")

    assert not page.get_by_text("+ LIMIT 20").is_visible()
    page.click("#expand")
    assert page.get_by_text("+ LIMIT 20").is_visible()
    assert page.locator("details:not([open])").count() == 0
    page.click("#expand")
    page.locator("#step-0 > .more").click()
    assert shown_rows(page).count() == 10_004


def test_an_alert_leads_to_its_change_and_the_graph_of_what_that_reaches(open_page):
    page = open_page(large_plan(300))
    page.fill("#search", "nothing matches this")
    page.locator(".alerts a").first.click()
    boxes = page.locator(".row[open] svg rect")
    assert boxes.first.is_visible()
    lefts = [box.bounding_box()["x"] for box in boxes.all()]
    assert len(set(lefts)) == 4
    assert lefts == sorted(lefts)
    assert page.locator(".steps svg > path").count() == 1


@pytest.mark.parametrize(
    ("name", "width", "scheme", "background"),
    [
        ("light", 1100, "light", "rgb(255, 255, 255)"),
        ("dark", 1100, "dark", "rgb(20, 23, 28)"),
        ("phone", 375, "light", "rgb(255, 255, 255)"),
    ],
)
def test_it_fits_the_screen_and_follows_its_colours(open_page, name, width, scheme, background):
    page = open_page(large_plan(2), width, color_scheme=scheme)
    screenshot(page, name)
    page.locator("#toolbar").evaluate("bar => bar.scrollIntoView()")
    screenshot(page, f"{name}-changes")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background


def test_every_change_can_be_read_without_the_script(open_page):
    page = open_page(large_plan(300), java_script_enabled=False)
    assert page.locator("#step-0-301").is_visible()
    assert not page.locator("#toolbar").is_visible()


def test_text_and_a_step_s_own_html_run_nothing(open_page):
    impact = Impact(MARKUP, MARKUP, "breaks", MARKUP)
    change = Change(MARKUP, "update", MARKUP, diffs=TextDiff(MARKUP, "", MARKUP), impacts=impact)
    page = open_page(plan_of(step(MARKUP, change, view=VIEW), step("other"), target="dev`*"))
    assert page.title() == "lely plan · dev`*"
    assert page.locator("main script, img, iframe, form, main style, .view a").count() == 0
    assert page.locator(".view p").evaluate("p => p.outerHTML") == '<p class="delete">kept</p>'
    assert f"+ {MARKUP}" in page.text_content(".row pre")
