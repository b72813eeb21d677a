"""`evalspark report`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

import evalspark as es
from evalspark._cli.flags import flag
from evalspark._core.errors import InputError
from evalspark._io.overwrite_guard import OverwriteGuard
from evalspark._present import terminal

if TYPE_CHECKING:
    from evalspark._results.result import Result


def command(
    *,
    files: Annotated[list[str], typer.Argument(metavar="RESULT.json...", help="Stored results, in order.")],
    report: Annotated[str, flag("--report", "FILE", "The HTML page to write.")],
    title: Annotated[str | None, flag("--title", "TEXT", "The page's heading.")] = None,
) -> None:
    """Put several stored results in one page, with a list of contents.

    \b
    evalspark report evaluation.json comparison.json weak.json --report review.html --title "Churn model, v7"
    """
    OverwriteGuard([report]).check(files)
    with terminal.progress("Drawing the report"):
        es.report([_opened(file) for file in files], report, title=title)
    terminal.note(f"Wrote {report}")


def _opened(file: str) -> "Result":
    from evalspark._io.files import failure_explained, locate
    from evalspark._results.result import Result, kind_of

    system, path = locate(file)
    with failure_explained("read", file), system.open_input_stream(path) as stream:
        text = stream.read()
    public = [getattr(es, name) for name in es.__all__ if name[0].isupper()]
    classes = {each._kind: each for each in public if issubclass(each, Result)}
    try:
        result: Result = classes[kind_of(json.loads(text))].from_json(text)
    except InputError as error:
        raise InputError(f"In {file}: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{file} is not a stored result of any of these kinds: {', '.join(sorted(classes))}. "
            "Give a file that --output FILE.json or to_json wrote."
        ) from None
    return result
