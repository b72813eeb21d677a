"""A page as a whole HTML document, or as a fragment for a notebook."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evalspark._core.errors import InputError
from evalspark._present import figures
from evalspark._present.page import Cell, Chart, Command, Notice, Page, PageTable
from evalspark._version import __version__


def document(page: Page) -> str:
    chapters = [chapter for chapter in page.chapters if any(chapter.blocks)]
    return _environment().get_template("document.html").render(page=page, chapters=chapters)


def fragment(page: Page) -> str:
    chapters = [chapter for chapter in page.chapters if chapter.notebook and any(chapter.blocks)]
    return _environment().get_template("fragment.html").render(page=page, chapters=chapters)


def _svg(chart: Chart, wide: bool = False) -> Markup:
    try:
        return Markup(figures.svg(chart, f"{chart.name} {chart.caption} {wide}", wide=wide))
    except InputError as error:
        return Markup("<p>{}</p>").format(error)


@cache
def _environment() -> Environment:
    loader = PackageLoader("evalspark._present")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.globals.update(svg=_svg, version=__version__)
    for kind in (Cell, Chart, Command, Notice, PageTable):
        environment.tests[kind.__name__] = lambda value, kind=kind: isinstance(value, kind)
    return environment
