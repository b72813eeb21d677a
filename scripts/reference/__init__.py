"""The pages of docs/reference that come from the code. `make reference` writes them.

api.md is written whole. In the other pages, only the text between `<!--generated:NAME-->` and `<!--end-->` is.
"""

import re
from pathlib import Path

from scripts.reference import api, commands, config, metrics

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
_PARTS = {"commands.md": commands.parts, "config.md": config.parts, "metrics.md": metrics.parts}
_MARKED = re.compile(r"<!--generated:(\S+)-->\n.*?<!--end-->", re.DOTALL)
PAGES = ("api.md", *_PARTS)


def text_of(page: str) -> str:
    """What the page should hold."""
    if page not in _PARTS:
        return api.reference()
    text, parts = (FOLDER / page).read_text(encoding="utf-8"), _PARTS[page]()
    if unmatched := sorted(parts.keys() ^ set(_MARKED.findall(text))):
        raise ValueError(f"Add or remove the marks in {page}: <!--generated:{unmatched[0]}--> and <!--end-->.")
    return _MARKED.sub(lambda mark: f"<!--generated:{mark[1]}-->\n\n{parts[mark[1]]}\n\n<!--end-->", text)
