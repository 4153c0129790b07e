import shutil

import pytest

from intersubject.report.page import render_report
from tests.results.examples import everything


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The report in Chromium. It must log nothing, and fetch nothing, while the tests use it."""
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(render_report(everything()), encoding="utf-8")
    with api.sync_playwright() as playwright:
        candidates = ("chromium", "chromium-browser", playwright.chromium.executable_path)
        executable = next(filter(None, map(shutil.which, candidates)), None)
        if executable is None:
            pytest.skip("there is no Chromium on PATH, and Playwright has not installed one")
        browser = playwright.chromium.launch(executable_path=executable)
        page = browser.new_page(offline=True)
        problems, requests = [], []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        browser.close()
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def column(page, heading):
    place = page.locator("#edges th").all_text_contents().index(heading) + 1
    return page.locator(f"#edges tbody tr:visible td:nth-child({place})").all_text_contents()


@pytest.mark.parametrize("heading", ["z", "p"])
def test_columns_sort_as_numbers(page, heading):
    button = page.locator("#edges").get_by_role("button", name=heading, exact=True)
    button.click()
    rising = [float(cell) for cell in column(page, heading)]
    assert len(rising) == 55
    assert rising == sorted(rising)
    page.locator("#edges th[aria-sort]").click()
    assert [float(cell) for cell in column(page, heading)] == rising[::-1]


def test_search_narrows_the_table(page):
    page.get_by_role("searchbox").fill("<B>x stimulus")
    assert (column(page, "region A"), column(page, "region B")) == (["<b>x"], ["NA"])
    assert page.locator("#matches").inner_text() == "1 of 55 rows"
    page.get_by_role("searchbox").fill("")
    assert len(column(page, "region A")) == 55


def test_names_stay_text(page):
    assert {"=1+1", "<b>x", "NA", "007", "-1", "</script>"} <= set(column(page, "region A"))
    assert page.locator("b, i, img:not([src^='data:'])").count() == 0


def test_every_section_and_figure_shows(page):
    sections = "Overview, On the brain, Networks, Edges, Scenes, Contrasts, Lags, Quality checks"
    assert page.locator("h2").all_text_contents() == [*sections.split(", "), "Methods"]
    widths = page.locator("img").evaluate_all("images => images.map(i => i.naturalWidth)")
    assert len(widths) == 14
    assert all(widths)
