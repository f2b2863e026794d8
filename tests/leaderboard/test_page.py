"""The page in headless Chromium, opened from disk."""

import shutil
import urllib.parse
from pathlib import Path

import pytest

from slippery_envs.evaluation import load_runs
from slippery_envs.leaderboard.board import boards
from slippery_envs.leaderboard.outputs import outputs
from slippery_envs.leaderboard.text import printable
from tests.evaluation.invented import write_entry

if not (shutil.which("chromium") and shutil.which("chromedriver")):
    pytest.skip("needs chromium and chromedriver", allow_module_level=True)
webdriver = pytest.importorskip("selenium.webdriver")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait

CANVAS = "return document.querySelector('section:not([hidden]) canvas')?.toDataURL()"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's sandbox does not start as root, as in CI. No name resolves, so nothing can leave the machine.
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, site):
    resize(browser, 1200)
    browser.get((site / "index.html").as_uri())
    drawn(browser)
    yield browser
    assert browser.get_log("browser") == []


def resize(browser, width):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def drawn(browser, other_than=None):
    def chart(_):
        picture = browser.execute_script(CANVAS)
        return picture != other_than and picture

    return WebDriverWait(browser, 30, poll_frequency=0.05).until(chart)


def shown(browser, selector):
    return browser.find_elements("css selector", f"section:not([hidden]) {selector}")


def names(browser):
    return [cell.text for cell in shown(browser, ".ranking td.entry")]


def test_names_stay_text(page, awkward_names):
    assert set(names(page)) == {"adam", "fresh", *map(printable, awkward_names)}
    assert len(page.find_elements("tag name", "script")) == 4


def test_columns_sort_by_value_with_missing_ones_last(page):
    headings = {heading.text: heading for heading in shown(page, ".ranking th")}
    headings["Peak"].click()
    best_first = names(page)
    assert (best_first[0], best_first[-1]) == ("adam", "fresh")
    headings["Peak"].click()
    assert names(page) == best_first[::-1]
    for _ in range(2):
        headings["Rank"].click()
        assert names(page)[-1] == "fresh"


def test_tabs_and_toggles_change_the_chart(page):
    first = drawn(page)
    shown(page, ".toggles input")[0].click()
    second = drawn(page, other_than=first)
    page.find_element("link text", "digits").click()
    drawn(page, other_than=second)
    assert set(names(page)) == {"adam", "=1+1", "a|b"}


def test_the_chart_starts_with_the_leaders_and_the_baselines_even_if_they_come_last(browser, tmp_path):
    for place, name in enumerate([*"abcde", "adam-tuned", "adam"]):
        write_entry(tmp_path / "runs", name, [900 - 100 * place + seed for seed in range(5)])
    (tmp_path / "index.html").write_text(outputs(boards(load_runs(tmp_path)), tmp_path).texts["index.html"], "utf-8")
    browser.get((tmp_path / "index.html").as_uri())
    switched_on = [label.text.strip() for label in shown(browser, ".toggles label:has(:checked)")]
    assert switched_on == ["a", "b", "c", "adam-tuned", "adam"]


def test_an_entry_shows_its_seeds_budget_cost_and_command(page):
    shown(page, ".ranking td.entry button")[0].click()
    (about,) = shown(page, "details[open]")
    for fact in ("diverged", "12 settings on 2 seeds", "1.5 minutes", "slippery run tiny.toml adam --seeds 0-5"):
        assert fact in about.text


def test_every_link_leads_to_a_file(page):
    links = page.execute_script("return [...document.querySelectorAll('a, img')].map(link => link.href || link.src)")
    assert sum(link.endswith(".jsonl") for link in links) == 47
    assert all(Path(urllib.parse.unquote(urllib.parse.urlparse(link).path)).is_file() for link in links)


def test_nothing_overflows_a_phone(page):
    wide = drawn(page)
    resize(page, 360)
    drawn(page, other_than=wide)
    page.execute_script("document.querySelectorAll('details').forEach(about => about.open = true)")
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    assert shown(page, "canvas")[0].size["width"] <= 360
