"""Reading docstrings, and writing Markdown."""

import ast
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path


def field_docstrings(kind: type, file: str) -> dict[str, str | None]:
    """Each annotated field, and any string on the line after it. Python keeps those only in the source."""
    module = ast.parse(Path(file).read_text(encoding="utf-8"))
    bodies = [node.body for node in module.body if isinstance(node, ast.ClassDef) and node.name == kind.__name__]
    return {
        ast.unparse(statement.target): ast.literal_eval(after.value) if isinstance(after, ast.Expr) else None
        for body in bodies
        for statement, after in pairwise([*body, None])
        if isinstance(statement, ast.AnnAssign)
    }


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(cells)} |" for cells in (headings, *rows))
    return "\n".join([header, "|---" * len(headings) + "|", *body])


def as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
