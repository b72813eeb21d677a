import pytest

import evalspark as es
from evalspark._cli.main import run
from tests.present import examples
from tests.present.browsing import browser_tab, check_page
from tests.present.examples import AWKWARD

pytestmark = pytest.mark.browser

LONG_NAMES = ["Liechtenstein", "smart-television", "2026-10-01", "enterprise_customers_overseas"]
PAGES = {
    "binary": lambda: examples.binary(examples.binary_rows(groups=AWKWARD), slices=["g"], costs={"fp": 1, "fn": 5}),
    "many rows": lambda: examples.binary(examples.binary_rows(100_000), costs={"fp": 1, "fn": 5}),
    "many slices": lambda: examples.binary(examples.binary_rows(40_000, list(map(str, range(2000)))), slices=["g"]),
    "multiclass": lambda: examples.multiclass(AWKWARD, slices=["g"]),
    "many classes": lambda: examples.multiclass([f"class {i}" for i in range(100)]),
    "regression": lambda: examples.regression(slices=["g"]),
    "large amounts": lambda: examples.regression(
        examples.regression_rows().eval("y = y * 1e9\np = p * 1e9"), slices=["g"]
    ),
    "comparison": lambda: examples.comparison(slices=["g"]),
    "many models": lambda: examples.comparison(models={"old": "weak", **dict.fromkeys(AWKWARD, "p")}, slices=["g"]),
    "split check": lambda: examples.split_check(AWKWARD),
    "long names": lambda: examples.comparison(
        examples.binary_rows(groups=LONG_NAMES),
        models={"logistic-regression": "weak", "gradient_boosting": "p"},
        champion="logistic-regression",
        slices=["g"],
    ),
}


@pytest.mark.parametrize("name", PAGES)
def test_a_report_opens_cleanly_at_every_width(name, tmp_path):
    PAGES[name]().to_html(tmp_path / "report.html")
    check_page(tmp_path / "report.html")


def test_one_report_of_every_kind_of_result_opens_cleanly_and_its_contents_lead_to_each(tmp_path):
    results = examples.one_of_each_kind(LONG_NAMES)
    es.report(results, tmp_path / "report.html", title="Review")
    check_page(tmp_path / "report.html")
    with browser_tab() as tab:
        tab.goto((tmp_path / "report.html").as_uri())
        tab.locator(".es-parts a").last.click()
        assert tab.locator(":target h2").inner_text() == results[-1]._report().title


@pytest.mark.parametrize("command", ["disparity --slice=g", "worst --columns=g"])
def test_a_page_that_only_a_command_makes_opens_cleanly(command, tmp_path):
    examples.binary_rows(groups=LONG_NAMES).to_parquet(tmp_path / "rows.parquet")
    model = ["--task=binary", "--label=y", "--score=p"]
    assert run([*command.split(), str(tmp_path / "rows.parquet"), *model, "--report", str(tmp_path / "page.html")]) == 0
    check_page(tmp_path / "page.html")


def test_the_notebook_view_leaves_the_page_around_it_alone():
    host = "<div id=host><h1>a</h1><p class=es-small>b</p><table><tr><td>c</table><svg><text>d</text></svg></div>"
    styles = """[document.body, ...document.querySelectorAll('#host *')].map(each => {
        const style = getComputedStyle(each), sizes = /height|size|origin/;
        return [...style].filter(name => name == 'font-size' || !sizes.test(name)).map(name => style[name]).join();
    })"""
    with browser_tab() as tab:
        tab.set_content(f"<!DOCTYPE html>{host}")
        before = tab.evaluate(styles)
        tab.set_content(f"<!DOCTYPE html>{host}{examples.binary()._repr_html_()}")
        assert tab.evaluate(styles) == before
        assert tab.locator(".evalspark svg").first.bounding_box()["width"] > 250


def test_the_notebook_view_keeps_its_width_in_a_cell_that_shrinks_to_fit():
    with browser_tab() as tab:
        tab.set_content(f"<!DOCTYPE html><div style='display: flex'><div>{examples.binary()._repr_html_()}</div></div>")
        assert tab.locator(".evalspark").bounding_box()["width"] > 600


def test_print_opens_what_is_folded(tmp_path):
    examples.multiclass([f"class {i}" for i in range(20)]).to_html(tmp_path / "report.html")
    with browser_tab() as tab:
        tab.goto((tmp_path / "report.html").as_uri())
        folded = tab.locator("details table")
        assert not folded.is_visible()
        tab.emulate_media(media="print")
        assert folded.is_visible()
