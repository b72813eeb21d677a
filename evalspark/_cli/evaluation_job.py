"""What the commands that evaluate one input share: their config, and how the input is opened."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from evalspark._cli.flags import FlagGroup, Overrides
from evalspark._cli.outputs import ResultOutput
from evalspark._config.sections import EvaluateOptions
from evalspark._core.errors import InputError
from evalspark._core.uses import Uses
from evalspark._io.source import InputJob
from evalspark._io.spark.session import spark_session
from evalspark._present import terminal

if TYPE_CHECKING:
    from evalspark._engine.table import Table

OutputFlags = Annotated[Overrides, FlagGroup(ResultOutput.flags())]


class JobConfig(InputJob):
    evaluate: EvaluateOptions
    output: ResultOutput = ResultOutput()


@contextmanager
def remedies_as_flags() -> Iterator[None]:
    """The library's remedies name Python arguments."""
    try:
        yield
    except InputError as error:
        argument = r"\b(on_invalid|positive|task|engine)='(\w+)'"
        said = re.sub(argument, lambda found: f"--{found[1].replace('_', '-')} {found[2]}", str(error))
        raise InputError(said) from None


@contextmanager
def opened_input(job: JobConfig, config: str | None, doing: str, uses: Callable[[], Uses]) -> Iterator["Table"]:
    """The job's rows, once it is known that no output would overwrite them."""
    options = job.evaluate
    guard = job.output.guard(job, config)
    with terminal.progress("Reading") as now, remedies_as_flags():
        from evalspark._engine.opening import open_table

        table = open_table(job.input, uses(), options.engine, has_sql=options.has_sql, session=spark_session)
        guard.protect(*table.origins)
        for note in table.notes:
            terminal.note(note)
        now(doing)
        yield table.with_notes()
