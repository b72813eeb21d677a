"""The text of docs/reference/api.md, from the public docstrings."""

import inspect
import re
import textwrap
from functools import cached_property
from typing import Any

import evalspark as es
from evalspark._results.result import Result
from scripts.reference.text import field_docstrings

INTRODUCTION = """\
# API reference

`make reference` writes this page from the docstrings, so edit those. The examples assume these imports, and some a
SparkSession named `spark`.

```py
import numpy as np
import pandas as pd

import evalspark as es
```"""
FIRST = ["es.evaluate", "es.compare", "es.Evaluation", "es.Comparison"]
"""What most readers come for. The other names follow in the order of `__all__`."""
LINE_LENGTH = 120


def reference() -> str:
    public = {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in (("es", es), ("es.splits", es.splits), ("es.ml", es.ml))
        for name in module.__all__
    }
    public = {name: public[name] for name in [*FIRST, *public]}
    functions = {name: each for name, each in public.items() if inspect.isfunction(each)}
    classes = {name: each for name, each in public.items() if inspect.isclass(each)}
    results = {name: each for name, each in classes.items() if issubclass(each, Result)}

    blocks = [INTRODUCTION, "## Functions"]
    for name, function in functions.items():
        blocks += [f"### {name}", call(name, function), markdown(function.__doc__)]
    blocks += ["## Results", "Every result has these methods.", members(Result)]
    for name, result in results.items():
        blocks += [f"### {name}", markdown(result.__doc__), members(result, without=Result)]
    blocks.append("## Other classes")
    for name, kind in classes.items():
        if name not in results:
            can_be_made = inspect.isfunction(kind.__init__) and not inspect.isabstract(kind)
            is_for_users = can_be_made and not arguments(kind).startswith("(_")
            blocks += [f"### {name}", call(name, kind) if is_for_users else "", markdown(kind.__doc__), members(kind)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def arguments(function: Any) -> str:
    """Names and defaults. Annotations are left out, as each version of Python prints them differently."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name not in ("self", "cls")]
    return str(inspect.Signature(bare))


def call(name: str, function: Any) -> str:
    lines = textwrap.wrap(arguments(function)[1:-1], LINE_LENGTH, initial_indent="    ", subsequent_indent="    ")
    one_line = name + arguments(function)
    text = one_line if len(one_line) <= LINE_LENGTH else "\n".join([f"{name}(", *lines, ")"])
    return f"```py\n{text}\n```"


def members(kind: type, without: type = object) -> str:
    """A list of the public attributes and methods that evalspark defines, in the order of the source."""
    bases = [base for base in reversed(kind.__mro__) if base.__module__.startswith("evalspark")]
    described: dict[str, tuple[str, str | None]] = {}
    for base in (base for base in bases if base not in without.__mro__):
        if issubclass(kind, Result):
            described |= {name: (name, text) for name, text in field_docstrings(base, file_of(base)).items()}
        for name, member in vars(base).items():
            if isinstance(member, property | cached_property):
                described[name] = name, member.__doc__
            elif inspect.isfunction(member) or isinstance(member, classmethod):
                described[name] = name + arguments(getattr(base, name)), getattr(base, name).__doc__
    shown = [each for name, each in described.items() if not name.startswith("_") or name == "__getitem__"]
    return "\n".join(list_item(title, docstring) for title, docstring in shown)


def list_item(title: str, docstring: str | None) -> str:
    as_called = re.sub(r"__getitem__\((.*)\)", r"[\1]", title)
    described = f": {textwrap.indent(markdown(docstring), '  ').lstrip()}" if docstring else ""
    return f"- `{as_called}`{described}"


def file_of(kind: type) -> str:
    """A public class says that its module is `evalspark`, so its file is found through one of its methods."""
    method = next(each for name, each in vars(kind).items() if inspect.isfunction(each) and not name.endswith("__"))
    return inspect.getfile(method)


def markdown(docstring: str | None) -> str:
    return "\n\n".join(map(paragraph, inspect.cleandoc(docstring or "").split("\n\n")))


def paragraph(text: str) -> str:
    """An example becomes a code block, and a section such as `Args:` becomes a list."""
    first, _, rest = text.partition("\n")
    if first.lstrip().startswith(">>>"):
        return f"```pycon\n{textwrap.dedent(text)}\n```"
    if re.fullmatch(r"[A-Z][a-z]+:", first) and rest:
        items = re.sub(r"^(\*{0,2}\w+):", r"- `\1`:", textwrap.dedent(rest), flags=re.MULTILINE)
        return f"{first}\n\n{paragraph(items)}"
    return text
