import math
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from sklearn import metrics

import evalspark as es
from evalspark._present.wording import number, percent, rounded_down, span
from evalspark._tasks.catalog import lookup
from tests.present import examples
from tests.present.examples import AWKWARD
from tests.present.reading import Report, plotted, read, read_words

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def result():
    return examples.binary(examples.binary_rows(groups=AWKWARD), slices=["g"])


@pytest.fixture(scope="module")
def report(result):
    return read(result)


def test_the_page_opens_with_the_answer(result, report):
    rows = examples.binary_rows(groups=AWKWARD)
    auc, (lower, upper) = metrics.roc_auc_score(rows.y, rows.p), result.interval("roc_auc")
    assert report.texts("es-tile")[0] == f"ROC AUC {auc:.4f} {lower:.4f} to {upper:.4f} best constant 0.5000"
    answer = f"ROC AUC is {auc:.4f}, clearly better than the best constant's 0.5000."
    assert answer in report.texts("es-notice")[0]
    classes = [each["attributes"].get("class", "") for each in report.elements]
    assert classes.index("es-notice es-good es-answer") < classes.index("es-tiles")
    assert report.texts("es-facts")[0].startswith("4,000 rows used, 0 dropped")


def test_every_metric_is_explained(result, report):
    cells = report.texts("td")
    # With two classes the three kappas are equal, and one is shown.
    for name in set(result.metrics["metric"]) - {"kappa_linear", "kappa_quadratic"}:
        assert any(cell.startswith(f"{name} {lookup(name, 'binary').explanation}") for cell in cells), name


def test_every_chart_is_there_with_a_text_alternative(report):
    binary = {"roc", "pr", "lift", "confusion", "thresholds", "cost", "scores", "calibration", "slices:g"}
    assert set(report.values("data-chart")) == binary | {"disparity:g"}
    alternatives = report.values("aria-label")
    for caption in report.texts("figcaption"):
        assert any(text.endswith(caption) for text in alternatives)


def test_the_file_refers_to_nothing_outside_itself():
    html = examples.regression().to_html()
    page = Report(html)
    links = [link for name in ("href", "src", "xlink:href") for link in page.values(name)]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "://" not in html
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:url\(|href=")#([\w-]+)', html)) <= set(ids)


@pytest.mark.parametrize(
    "make",
    [
        lambda: examples.binary(examples.binary_rows(groups=AWKWARD), slices=["g"], charts=False),
        lambda: examples.multiclass(AWKWARD, 500, charts=False),
        lambda: examples.comparison(models={"old": "weak", **dict.fromkeys(AWKWARD[:4], "p")}, metrics=["f1"]),
        lambda: examples.split_check(AWKWARD[:4]),
    ],
    ids=["slices", "classes", "models", "columns"],
)
def test_users_text_stays_text_in_tables_and_charts(make):
    page = read(make())
    assert not page.texts("script")
    for name in AWKWARD[:4]:
        assert any(name in cell for cell in page.texts("td")), name
    for name in AWKWARD[1:4]:
        assert any(name in label for label in page.texts("text")), name


def test_a_legend_keeps_a_name_that_starts_with_an_underscore():
    comparison = examples.comparison(few(), models={"old": "weak", "_new": "p"})
    for name in ("roc", "pr", "lift", "cost", "calibration"):
        assert "\u200b_new" in [text.get_text() for text in plotted(comparison, name).get_legend().get_texts()]


def test_the_notebook_view_is_compact_and_its_styles_are_scoped(result, report):
    view = Report(result._repr_html_())
    assert view.texts("es-tile") == report.texts("es-tile")
    assert view.texts("es-notice") == report.texts("es-notice")
    assert view.values("data-chart") == ["roc", "pr", "lift"]
    [css] = view.texts("style")
    rules = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/", "", css))
    selectors = [each.strip() for rule in rules if "@" not in rule for each in re.split(r",(?![^(]*\))", rule)]
    assert len(selectors) > 50
    assert all(selector.startswith(".evalspark") for selector in selectors)


def test_a_stored_result_gives_the_same_file_whatever_the_callers_style(tmp_path):
    result = examples.regression(slices=["g"])
    expected = result.to_html()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams)
        es.Evaluation.from_json(result.to_json()).to_html(tmp_path / "new" / "报告.html")
        assert dict(matplotlib.rcParams) == before
    assert (tmp_path / "new" / "报告.html").read_text(encoding="utf-8") == expected


def test_a_path_that_cannot_be_written_is_an_input_error(tmp_path):
    with pytest.raises(es.InputError, match="Cannot write"):
        examples.binary(metrics=["mcc"]).to_html(tmp_path)


def test_templates_load_from_a_zip(tmp_path):
    package = Path(es.__file__).parent
    with zipfile.ZipFile(tmp_path / "evalspark.zip", "w") as archive:
        for file in package.rglob("*"):
            if "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(package.parent))
    program = "import evalspark as es; print(es.__file__, es.SplitCheck(70, 30, [], []).to_html().isascii())"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "evalspark.zip")}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert "evalspark.zip" in output


def test_a_hundred_classes_show_the_most_confused_pairs_and_the_weakest_classes_first():
    classes = [f"c{i}" for i in range(100)]
    rows = examples.multiclass_rows(classes, 5000)
    predicted = np.array(classes)[np.argmax(list(rows.p), axis=1)]
    html = examples.multiclass(classes, 5000).to_html()
    page = Report(html)
    confused = (rows.y == "c1") & (predicted == "c2")
    assert page.texts("tr")[1] == f"c1 c2 {confused.sum()} {confused.sum() / (rows.y == 'c1').sum():.1%}"
    assert "The 12 most confused of 100 classes" in page.texts("es-subtitle")
    f1 = metrics.f1_score(rows.y, predicted, labels=classes, average=None)
    assert page.texts("tbody")[1].startswith(f"{classes[f1.argmin()]} ")
    assert len(html) < 500_000


def test_a_thousand_classes_say_what_is_left_out():
    ids = np.arange(5000)
    page = read_words(examples.evaluate({"y": ids % 1000, "h": ids**2 % 1000}, task="multiclass", prediction="h"))
    assert any(text.startswith("Left out: the last 700 of 1,000 classes") for text in page.texts("p"))


def test_relative_errors_are_percentages():
    rows = examples.regression_rows()
    expected = metrics.mean_absolute_percentage_error(rows.y, rows.p)
    assert read_words(examples.regression(metrics=["mape"])).texts("es-value") == [f"{expected:.2%}"]


def test_thresholds_in_the_table_give_the_numbers_beside_them():
    rows = examples.binary_rows().assign(p=lambda rows: (rows.p * 3).round() / 3)
    [line] = [row.split() for row in read_words(examples.binary(rows)).texts("tr") if row.startswith("Best F1")]
    assert line[-1] == f"{metrics.f1_score(rows.y, rows.p >= float(line[2])):.4f}"


def test_a_split_check_lists_findings_and_the_checks_that_did_not_run():
    page = read_words(examples.split_check())
    assert page.texts("es-tile")[0] == "Verdict Not sound 1 error, 1 warning"
    assert page.texts("es-notice")[0].endswith("12 keys are on both sides.")
    assert "Time order Does train run past the start of test? not run needs time" in page.texts("tr")
    assert read(es.SplitCheck(70, 30, ["size"], [])).texts("es-value") == ["Passed", "70", "30"]


def few(**columns):
    return examples.binary_rows(200).assign(**columns)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: examples.binary(few().head(1), slices=["g"]), "Most curves need both classes"),
        (lambda: examples.binary(few(h=1), score=None, prediction="h"), "Curves need a score column"),
        (lambda: examples.binary(metrics=["mcc"], confidence=None), "Naming metrics turns the charts off. To get them"),
        (lambda: es.Evaluation.from_json(examples.regression().to_json(curves=False)), "stored without them"),
        (
            lambda: examples.binary(few(w=lambda f: 1.0 * (f.g != "west")), weight="w", slices=["g"]).slice(g="west"),
            "weight of zero",
        ),
        (lambda: examples.multiclass(rows=200, metrics=["recall"], slices=["g"]), "slices are not ranked"),
        (lambda: examples.regression(few(y=5.0, p=5.0)), "Undefined: r2"),
        (lambda: examples.regression(few(p=1e6)), "Rows beyond the axes: 100.0%"),
        (lambda: examples.comparison(few(y=0), slices=["g"], charts=False), "one class (old and new)"),
    ],
)
def test_a_result_with_parts_missing_says_why(make, said):
    [text] = read(make()).texts("main")
    assert said in text
    assert not re.search(r"\b(nan|inf)\b", text)


HUGE = 1.7e308


@pytest.mark.parametrize(
    ("make", "chart"),
    [
        (lambda: examples.regression(few(y=lambda f: f.p * HUGE, p=lambda f: f.weak * HUGE)), "density"),
        (lambda: examples.regression(few(y=HUGE, p=HUGE)), "error_by_label"),
        (lambda: examples.binary(few(p=lambda f: f.p * HUGE), metrics=["roc_auc"], charts=True), "thresholds"),
        (lambda: examples.regression(few(p=lambda f: f.p * HUGE), metrics=["max_error"], slices=["g"]), "slices"),
    ],
)
def test_values_near_the_largest_float_cost_only_the_charts_that_have_them(make, chart):
    with np.errstate(all="ignore"):
        result = make()
    assert any(text.endswith("Rescale the data.") for text in read(result).texts("p"))
    with pytest.raises(es.InputError, match=f"^The chart '{chart}' has values too large to draw"):
        plotted(result, chart)


@pytest.mark.parametrize("make", [examples.split_check, lambda: examples.comparison(few(), metrics=["mcc"])])
def test_a_title_heads_the_page_as_text_and_the_usual_one_follows(make, no_pictures):
    result = make()
    page = Report(result.to_html(title="<b>May</b>"))
    assert page.texts("h1") == page.texts("title") == ["<b>May</b>"]
    assert page.texts("es-facts")[0].startswith(result._page().title)
    with pytest.raises(es.InputError, match="title must be text, not int"):
        result.to_html(title=5)


@pytest.mark.parametrize("make", [examples.binary, examples.comparison])
def test_the_title_of_the_call_stays_with_the_result_until_another_is_given(make, no_pictures):
    result = make(few(), metrics=["mcc"], title="May")
    stored = type(result).from_json(result.to_json())
    assert read_words(stored).texts("h1") == ["May"]
    assert repr(stored).startswith("May: Binary ")
    assert Report(stored.to_html(title="June")).texts("h1") == ["June"]


def test_thresholds_have_only_the_digits_that_they_need():
    assert [rounded_down(x, 0.01) for x in (0.3, 0.123456789, -0.123456789)] == ["0.3", "0.12", "-0.13"]
    rows = examples.binary_rows(100_000)
    result = examples.binary(rows, confidence=None)
    [line] = [row.split() for row in read_words(result).texts("tr") if row.startswith("Best F1")]
    assert len(line[2]) <= 7 < len(repr(result.best_threshold("f1").threshold))
    assert (rows.p >= float(line[2])).sum() == pytest.approx(int(line[3].replace(",", "")), rel=0.002)


def test_numbers_are_never_rounded_into_another_meaning():
    values = (0.87654, 0.999996, 1.0, 0.0000123, -0.0, 16.327, 1234567.8, math.nan)
    expected = ["0.8765", "0.999996", "1.0000", "1.23e-05", "0.0000", "16.33", "1,234,568", "undefined"]
    assert list(map(number, values)) == expected
    assert span(0.878512, 0.878534) == "0.87851 to 0.87853"
    assert list(map(percent, (0, 2e-5, 0.99999, 1))) == ["0.0%", "0.002%", ">99.9%", "100.0%"]
