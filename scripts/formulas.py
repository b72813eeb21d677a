"""A Markdown extension that turns formulas into MathML. Browsers draw that themselves, with no script to fetch."""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.postprocessors import Postprocessor

_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


class _AsMathML(Postprocessor):
    def run(self, text: str) -> str:
        return _FORMULA.sub(_mathml, text)


def _mathml(formula: re.Match[str]) -> str:
    mathml = str(convert(html.unescape(formula[2]), display="block" if formula[1] == "div" else "inline"))
    # Browsers would space the bars of an absolute value as they do an operator.
    return mathml.replace("<mo>&#x0007C;</mo>", '<mo lspace="0" rspace="0" stretchy="false">|</mo>')


class Formulas(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.postprocessors.register(_AsMathML(md), "mathml", priority=0)
