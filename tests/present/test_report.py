"""Several results in one page."""

import pytest

import evalspark as es
from evalspark._cli.main import run
from tests.present import examples
from tests.present.reading import Report, read

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture(scope="module")
def results():
    return examples.one_of_each_kind()


def test_each_result_is_there_whole_and_in_the_contents(results, tmp_path):
    text = es.report(results, tmp_path / "review.html", title="<b>Review</b>")
    assert (tmp_path / "review.html").read_text() == text
    page, alone = Report(text), [read(result) for result in results]
    assert page.texts("h1") == ["<b>Review</b>"]
    assert page.texts("h2") == [each.texts("h1")[0] for each in alone]
    assert page.texts("td") == [cell for each in alone for cell in each.texts("td")]
    assert len(page.texts("li")) == len(results)
    anchors = page.values("id")
    assert len(set(anchors)) == len(anchors)
    assert {link[1:] for link in page.values("href") if link.startswith("#")} <= set(anchors)


def test_a_mapping_gives_the_headings(results):
    assert Report(es.report({"May": results[0], "June": results[0]})).texts("h2") == ["May", "June"]


@pytest.mark.parametrize(("given", "message"), [([], "one or more"), ("a.json", "a list"), ([{}], "has no report")])
def test_what_is_no_list_of_results_is_refused(given, message):
    with pytest.raises(es.InputError, match=message):
        es.report(given)


def test_the_command_makes_the_same_page_from_stored_results(results, tmp_path):
    files = [tmp_path / f"{number}.json" for number in range(len(results))]
    for file, result in zip(files, results, strict=True):
        file.write_text(result.to_json())
    assert run(["report", *map(str, files), "--report", str(tmp_path / "review.html"), "--title", "Review"]) == 0
    stored = Report((tmp_path / "review.html").read_text())
    assert stored.texts("td") == Report(es.report(results, title="Review")).texts("td")


@pytest.mark.parametrize(
    "content", [None, b"", b"[1]", b"\xff\x00", b'{"kind": "other"}', b'{"kind": "drift", "format_version": 1}']
)
def test_the_command_names_a_file_that_holds_no_result(content, tmp_path, capsys):
    if content is not None:
        (tmp_path / "odd.json").write_bytes(content)
    assert run(["report", str(tmp_path / "odd.json"), "--report", str(tmp_path / "review.html")]) == 2
    assert "odd.json" in capsys.readouterr().err
    assert not (tmp_path / "review.html").exists()
