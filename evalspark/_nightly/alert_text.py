"""Word an alert so that it fits a service's limits, and so that no chat service obeys the text in it."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalspark._core.credentials import redact
from evalspark._core.errors import capped, shortened
from evalspark._nightly.statuses import BROKEN
from evalspark._present.text import literal

_MOST_LINES = 60
_LEFT_OUT = "(cut short)"
# What Markdown, or a chat service's dialect of it, would act on. An underscore inside a word is safe.
_MARKUP = re.compile(r"[`*~\[\]<>@#|\\&$]|(?<![^\W_])_|_(?![^\W_])|:[a-z_+]\w*:|https?://|www\.", re.IGNORECASE)
# Slack and Discord find these even in a code span.
_MENTION = re.compile(r"(?<!\w)@|@(?=everyone|here|[&\d])|<(?=[!#]|\w+:)")
_ZERO_WIDTH_SPACE = "\u200b"


@dataclass(frozen=True)
class Alert:
    verdict: str
    title: str
    lines: Sequence[str]
    """The most important come first, as the last are dropped if the service has no room for them."""
    report: str | None = None

    def bodies(self) -> Iterator[str]:
        """Ever shorter wordings. Each ends with the report's place, which only the very last ones cut."""
        lines = [redact(line) for line in self.lines[:_MOST_LINES]]
        ending = [f"Report: {_inert(self.report)}"] if self.report else []
        sizes = [(len(lines), 1_000), *((count, 300) for count in range(len(lines), 0, -1)), (1, 70)]
        for count, width in sizes:
            kept = [_inert(shortened(line, width)) for line in lines[:count]]
            yield "\n".join(kept + [_LEFT_OUT] * (count < len(self.lines)) + ending)
        place = self.report or lines[0]
        for width in range(len(place), 10, -1):
            yield _inert(shortened(place, width))


def error_alert(name: str, date: dt.date, error: Exception) -> Alert:
    return Alert("error", f"{name} {date}: {BROKEN}", capped(str(error) or repr(error)).splitlines())


def _inert(line: str) -> str:
    """A line that holds markup becomes a code span. Apprise cannot say which services would otherwise obey it."""
    line = literal(line).plain.replace("\n", "\\n")
    if not _MARKUP.search(line):
        return line
    return "`" + _MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", line).replace("`", "'") + "`"
