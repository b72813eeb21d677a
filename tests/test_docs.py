"""The examples in the README, docs/ and the docstrings run, links lead somewhere, and the API reference is current."""

import ast
import doctest
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark._tasks import TASK_NAMES, task_named
from scripts import api_reference

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
USES_SPARK = re.compile(r"\bspark\b|SparkSession|to_spark")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def docstrings_with_examples():
    for path in sorted((ROOT / "evalspark").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            has_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node)
            if has_docstring and ">>>" in (text := ast.get_docstring(node)):
                code = "".join(example.source for example in doctest.DocTestParser().get_examples(text))
                yield case(text, code, f"{path.stem}.{getattr(node, 'name', '__doc__')}")


def case(value, code, name):
    return pytest.param(value, id=name, marks=[pytest.mark.on_spark] if USES_SPARK.search(code) else [])


@pytest.fixture
def session(request, tmp_path, monkeypatch):
    """Work in an empty folder. Gives the name `spark` to examples that use Spark, and nothing to the others."""
    names = {"spark": request.getfixturevalue("spark")} if request.node.get_closest_marker("on_spark") else {}
    monkeypatch.chdir(tmp_path)
    return names


@pytest.mark.parametrize(
    "page", [case(page, "".join(examples(page)), name_of(page)) for page in PAGES if examples(page)]
)
def test_a_page_s_examples_run(page, session):
    # The README's must run as pasted into a new interpreter.
    namespace = {} if page == README else session
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("docstring", list(docstrings_with_examples()))
def test_a_docstring_s_examples_give_what_they_show(docstring, session, request):
    names = {"es": es, "pd": pd, "np": np, **session}
    test = doctest.DocTestParser().get_doctest(docstring, names, request.node.name, None, 0)
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(
        test
    )
    assert outcome.failed == 0


def test_the_api_reference_is_up_to_date():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.reference(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_metric_and_page_is_listed():
    reference, readme = (ROOT / "docs" / "metrics.md").read_text(), README.read_text()
    assert [
        metric.name for task in TASK_NAMES for metric in task_named(task).metrics if f"`{metric.name}`" not in reference
    ] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
