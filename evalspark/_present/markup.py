"""A page as a whole HTML document, or as a fragment for a notebook."""

import re
from collections.abc import Sequence
from functools import cache, partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evalspark._core.errors import InputError
from evalspark._present import figures
from evalspark._present.page import LONGEST_WORD, Cell, Chart, Command, Notice, Page, PageTable
from evalspark._version import __version__

# A browser may break a word at a hyphen or another sign, and between Chinese characters.
_BREAKS_ITSELF = re.compile(r"\S[^\w.,:=]\S|[\u2e80-\uffff]")


def document(page: Page, parts: Sequence[Page] = ()) -> str:
    """`parts` are whole pages that follow this one, and that it lists."""
    return _environment().get_template("document.html").render(page=page, parts=parts)


def fragment(page: Page) -> str:
    chapters = [chapter for chapter in page.chapters if chapter and chapter.notebook]
    return _environment().get_template("fragment.html").render(page=page, chapters=chapters)


def _unbroken(text: str, *, names_only: bool = False) -> Markup:
    """The text, marked so that its lines end between words. In prose, only a slice's name needs that."""

    def marked(word: str) -> str:
        if len(word) > LONGEST_WORD and not names_only:
            return Markup('<span class="es-long">{}</span>').format(word)
        if len(word) <= LONGEST_WORD and _BREAKS_ITSELF.search(word) and ("=" in word or not names_only):
            return Markup('<span class="es-word">{}</span>').format(word)
        return word

    return Markup(" ").join(map(marked, text.split(" ")))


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
    environment.filters.update(words=_unbroken, prose=partial(_unbroken, names_only=True))
    for kind in (Cell, Chart, Command, Notice, PageTable):
        environment.tests[kind.__name__] = lambda value, kind=kind: isinstance(value, kind)
    return environment
