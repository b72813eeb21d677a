"""How `evalspark history` and `evalspark status` are told which history to read."""

from typing import Annotated

from typer import Argument

from evalspark._cli.flags import flag
from evalspark._config.loading import load_config
from evalspark._config.named_paths import named_paths
from evalspark._core.errors import InputError
from evalspark._io.overwrite_guard import OverwriteGuard, Protected
from evalspark._io.spark.session import spark_session

PathFlag = Annotated[str | None, Argument(metavar="[PATH]", help="The history's folder or URI.", show_default=False)]
TableFlag = Annotated[str | None, flag("--table", "NAME", "Read a catalog table. This starts Spark.")]
JobFlag = Annotated[str | None, flag("--config", "FILE", "Read the history of this nightly job.")]


def find_history(
    path: str | None, table: str | None, config: str | None, outputs: list[str | None]
) -> tuple[str | None, str | None, str | None]:
    """The history's path or table, and the config's job. Outputs that would change any of them are refused."""
    named: list[Protected] = [path]
    name = None
    if config:
        from evalspark._nightly.config import NightlyConfig

        job = load_config(NightlyConfig, config)
        name = job.name
        named += [*named_paths(job, config), *job.stored_paths()]
        if not (path or table):
            path, table = job.output.history.path, job.output.history.table
    if bool(path) == bool(table):
        raise InputError("Name one history: its path, --table, or the --config of the job that writes it.")
    guard = OverwriteGuard(outputs).check(named)
    if table:
        from evalspark._io.readers.opened import Input
        from evalspark._nightly.history.api import open_store

        if open_store(None, table, spark_session).check():
            guard.protect(Input(spark_session().table(table)))
    return path, table, name
