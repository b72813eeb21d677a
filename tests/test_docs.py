"""The Python examples in the README and docs/ run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

from evalspark._metrics.registry import METRICS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(spark, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"spark": spark}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_metric_and_page_is_listed():
    reference, readme = (ROOT / "docs" / "metrics.md").read_text(), PAGES[0].read_text()
    assert [metric.name for metric in METRICS if f"`{metric.name}`" not in reference] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
