"""`report`."""

import os
from collections.abc import Mapping, Sequence

from evalspark._core.errors import InputError, counted
from evalspark._io.files import write_file
from evalspark._present import markup
from evalspark._present.page import Page
from evalspark._results.reportable import Reportable


def report(
    results: Sequence[Reportable] | Mapping[str, Reportable],
    path: str | os.PathLike[str] | None = None,
    *,
    title: str | None = None,
) -> str:
    """Return one self-contained page with a list of contents and then each result's whole report.

    Args:
        results: Results of any kinds, in order. A mapping gives each a heading in place of its own.
        path: Where to write the page too: a local file or a cloud URI.
        title: The page's heading.

    >>> rows = {"y": [1.0, 2.0, 3.0], "old": [2.0, 3.0, 4.0], "new": [1.5, 2.5, 3.5]}
    >>> errors = es.evaluate(rows, task="regression", label="y", prediction="new", metrics=["mae"])
    >>> shifts = es.drift({"p": rows["new"]}, reference={"p": rows["old"]}, columns="p")
    >>> "<title>Review</title>" in es.report([errors, shifts], title="Review")
    True
    """
    if not isinstance(results, Sequence | Mapping) or isinstance(results, str) or not results:
        raise InputError("results must be a list of one or more results, as in [evaluation, comparison].")
    parts = []
    for heading, result in results.items() if isinstance(results, Mapping) else ((None, each) for each in results):
        if not isinstance(result, Reportable):
            raise InputError(
                f"A {type(result).__name__} has no report. Pass what evaluate, compare or another function returned. "
                "A stored result opens with its class's from_json."
            )
        parts.append(result._report(heading))
    count = counted(len(parts), "result")
    text = markup.document(Page(f"Report of {count}", count).titled(title), parts)
    if path is not None:
        write_file(path, text)
    return text
