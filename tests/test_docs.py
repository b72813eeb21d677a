"""The examples in the README, docs/ and the docstrings run, links lead somewhere, and generated pages are current.

A page's blocks run in order, in one empty folder:

- `python` blocks share a namespace.
- In `sh` blocks, each line that starts with `evalspark` runs. It must exit with 0, or as its comment says: `# exits 3`.
- A `yaml` block whose first line is a comment such as `# job.yaml` is saved under that name, before anything runs.
"""

import ast
import doctest
import re
import shlex
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import evalspark as es
from evalspark._cli.main import run
from evalspark._tasks import TASK_NAMES, task_named
from scripts import reference

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
DOCS = ROOT / "docs"
MANUAL = [DOCS / "index.md", *sorted(DOCS.glob("*/*.md"))]
PAGES = [README, *MANUAL]
MAX_WORDS_IN_A_GUIDE = 900
USES_SPARK = re.compile(r"\bspark\b|SparkSession|to_spark")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    """The language and the text of each fenced block, which may be indented in a list."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(text)) for language, text in found]


def examples(page):
    """Each Python block and each `evalspark` command, in order, with its language."""
    for language, text in blocks(page):
        if language == "python":
            yield language, text
        elif language == "sh":
            lines = text.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("evalspark "))


def pages_with_examples():
    for page in PAGES:
        if code := "\n".join(text for _, text in examples(page)):
            yield case(page, code, name_of(page))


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


def save_configs(page):
    for language, text in blocks(page):
        if language == "yaml" and (named := re.match(r"# (\S+\.ya?ml)\n", text)):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(text, encoding="utf-8")


def check_command(line):
    stated = re.search(r"# exits (\d+)", line)
    assert run(shlex.split(line, comments=True)[1:]) == (int(stated[1]) if stated else 0), line


def run_examples(page, namespace):
    save_configs(page)
    for language, text in examples(page):
        if language == "sh":
            check_command(text)
        else:
            exec(compile(text, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_a_page_s_examples_run(page, session):
    # The README's must run as pasted into a new interpreter.
    run_examples(page, {} if page == README else session)


def test_a_command_that_exits_otherwise_than_its_page_says_is_caught(session):
    page = Path("page.md")
    page.write_text("```sh\nevalspark evaluate \\\n  --no-such-flag  # exits 2\nevalspark --version  # exits 3\n```\n")
    with pytest.raises(AssertionError, match="evalspark --version"):
        run_examples(page, session)


@pytest.mark.parametrize("docstring", list(docstrings_with_examples()))
def test_a_docstring_s_examples_give_what_they_show(docstring, session, request):
    names = {"es": es, "pd": pd, "np": np, **session}
    test = doctest.DocTestParser().get_doctest(docstring, names, request.node.name, None, 0)
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(
        test
    )
    assert outcome.failed == 0


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_up_to_date(page):
    assert (reference.FOLDER / page).read_text(encoding="utf-8") == reference.text_of(page), "Run `make reference`."


@pytest.mark.parametrize("task", TASK_NAMES)
def test_every_metric_has_a_formula(task):
    metrics = reference.metrics.metrics_of(task_named(task))
    assert [metric.name for metric in metrics if not metric.latex] == []
    # A bar would end the formula's cell in a Markdown table.
    assert [metric.name for metric in metrics if "|" in metric.latex] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def pages_in(nav):
    if isinstance(nav, str):
        return [nav]
    return [page for entry in (nav.values() if isinstance(nav, dict) else nav) for page in pages_in(entry)]


def test_every_page_is_in_the_navigation():
    listed = {DOCS / page for page in pages_in(yaml.safe_load((ROOT / "mkdocs.yml").read_text())["nav"])}
    assert [name_of(page) for page in MANUAL if page not in listed] == []


@pytest.mark.parametrize("guide", sorted(DOCS.glob("guides/*.md")), ids=name_of)
def test_a_guide_is_short(guide):
    assert len(guide.read_text(encoding="utf-8").split()) <= MAX_WORDS_IN_A_GUIDE
