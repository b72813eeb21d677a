"""A page as a short summary in GitHub's Markdown, for a pull request. All text stays text."""

import re

from evalspark._present.page import Cell, Notice, Page, PageTable
from evalspark._present.text import literal

_MOST_ROWS, _MOST_TABLES, _SHORT_TABLE = 30, 6, 8
# An underscore inside a word is safe.
_MARKUP = re.compile(r"[\\`*~\[\]<>|&$#]|(?<![^\W_])_|_(?![^\W_])")
# A backslash does not stop a mention, a link, a reference to an issue or an emoji. Only a code span does.
_ACTIVE = re.compile(r"@|#\d|GH-\d|://|www\.|:[\w+-]+:", re.IGNORECASE)


def summary(page: Page) -> str:
    """What the terminal shows, with its tables folded away. The first stays open if it is short, or all there is."""
    notices = [*page.left_out, *page.answers, *page.ranked_notices()[0]]
    parts = [f"### {_inert(page.title)}", _inert(" · ".join(page.facts)), "\n".join(map(_notice, notices))]
    tables = [block for block in page.printed if isinstance(block, PageTable) and block]
    written = [_table(table, page.interval_name) for table in tables[:_MOST_TABLES]]
    if tables and (len(tables[0].rows) <= _SHORT_TABLE or not page.answers):
        parts.append(written.pop(0))
    parts += ["<details><summary>More figures</summary>", *written, "</details>"] if written else []
    return "\n\n".join(filter(None, parts)) + "\n"


def _notice(notice: Notice) -> str:
    return f"- **{_inert(notice.title)}** {_inert(notice.text)}".rstrip()


def _table(table: PageTable, interval_name: str) -> str:
    rows = table.rows[:_MOST_ROWS]
    sides = [":--" if index in table.text_columns else "--:" for index in range(len(table.header))]
    lines = [map(_cell, table.header), sides, *(map(_cell, row) for row in rows)]
    has_intervals = any(isinstance(cell, Cell) and cell.interval for row in rows for cell in row)
    notes = [f"In brackets, the {interval_name}." * has_intervals, table.note, table.left_out(len(rows))]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [table.title and f"**{_inert(table.title)}**", grid, _inert(" ".join(notes))]))


def _cell(cell: str | Cell) -> str:
    if isinstance(cell, Cell):
        interval = f"({' to '.join(cell.interval)})" if cell.interval else ""
        cell = f"{cell.text} {interval} {cell.detail and f'({cell.detail})'}"
    # A table is cut at each bar, even one in a code span.
    return " ".join(word.replace("|", "\\|") if word[0] == "`" else word for word in _inert(cell).split())


def _inert(text: str) -> str:
    return " ".join(
        "`" + word.replace("`", "'") + "`" if _ACTIVE.search(word) else _MARKUP.sub(r"\\\g<0>", word)
        for word in literal(text).plain.split()
    )
