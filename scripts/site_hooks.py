"""What MkDocs does to each page beyond plain Markdown. `mkdocs.yml` names this file."""

import html
import re
from typing import Any

from latex2mathml.converter import convert

_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content: str, **context: Any) -> str:
    """Formulas become MathML, which browsers draw themselves, so the site needs no script from a network."""

    def as_mathml(found: re.Match[str]) -> str:
        return str(convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline"))

    return _FORMULA.sub(as_mathml, content)
