"""Log a page's metrics, tables and HTML to MLflow."""

import json
import math
import re
import time
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from itertools import chain, count

from evalspark._core.errors import InputError, listing
from evalspark._present.page import Page
from evalspark._results.plain_data import to_plain

_TABLES_TAG = "mlflow.loggedArtifacts"
# Characters of that tag that are left for the user's own tables: enough for about forty.
_ROOM_FOR_OTHER_TABLES = 2_000


def require_mlflow() -> None:
    if not find_spec("mlflow"):
        remedy = "install evalspark's [mlflow] extra, or run: pip install mlflow-skinny"
        raise ModuleNotFoundError(f"To log a result needs MLflow: {remedy}", name="mlflow")


def log(page: Page, run_id: str | None, prefix: str) -> str:
    require_mlflow()
    import mlflow

    if not isinstance(prefix, str) or not re.fullmatch(r"(\w[\w.-]*/)*(\w[\w.-]*)?", prefix):
        raise InputError(
            f"The prefix {prefix!r} cannot start an MLflow name. Use letters, digits, '_', '-', '.' and '/', "
            "as in 'test_' or 'holdout/'."
        )
    if run_id is None and (active := mlflow.active_run()):
        run_id = active.info.run_id
    if run_id is not None:
        return _log_to_run(page, run_id, prefix)
    with mlflow.start_run() as run:
        return _log_to_run(page, run.info.run_id, prefix)


def replace_run(page: Page, experiment: str, name: str, identity: Mapping[str, str], tags: Mapping[str, str]) -> None:
    """Log a run in the place of any that has the tags in `identity`. MLflow can restore those."""
    from mlflow import MlflowClient

    client = MlflowClient()
    found = client.get_experiment_by_name(experiment)
    place = found.experiment_id if found else client.create_experiment(experiment)
    earlier = client.search_runs([place], " and ".join(f"tags.`{key}` = '{value}'" for key, value in identity.items()))
    legal = {key: tags[own] for key, own in _legal_names(list(tags)).items()}
    run_id, status = client.create_run(place, tags={**legal, **identity}, run_name=name).info.run_id, "FAILED"
    try:
        _log_to_run(page, run_id, "")
        status = "FINISHED"
    finally:
        client.set_terminated(run_id, status)
    for run in earlier:
        client.delete_run(run.info.run_id)


def _log_to_run(page: Page, run_id: str, prefix: str) -> str:
    from mlflow import MlflowClient
    from mlflow.entities import Metric
    from mlflow.exceptions import MlflowException

    from evalspark._present import markup

    client, now = MlflowClient(), int(time.time() * 1000)
    try:
        tags = client.get_run(run_id).data.tags
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise InputError(f"MLflow has no run {run_id!r}. Check the tracking URI, or leave run_id out.") from None
    names = _legal_names([name for name, value in page.metrics.items() if math.isfinite(value)])
    client.log_batch(run_id, [Metric(prefix + key, float(page.metrics[name]), now, 0) for key, name in names.items()])
    # MLflow's log_table would round to ten decimals, and add to the rows of an earlier call. This is its format.
    tables = {f"{prefix}{name}.json": frame for name, frame in page.frames.items()}
    for path, frame in tables.items():
        rows = list(zip(*(to_plain(frame[column].tolist()) for column in frame), strict=True))
        client.log_text(run_id, json.dumps({"columns": list(frame), "data": rows}), path)
    client.set_tag(run_id, _TABLES_TAG, _with_tables_listed(tags.get(_TABLES_TAG, ""), list(tables)))
    client.log_text(run_id, markup.document(page), f"{prefix}report.html")
    return run_id


def _with_tables_listed(tag: str, paths: list[str]) -> str:
    """The tag that lists a run's tables. MLflow cuts a tag that is too long, and its `log_table` then fails on it."""
    from mlflow.utils.validation import MAX_TAG_VAL_LENGTH

    # If the tag has been cut, this keeps its whole entries.
    listed = json.loads(tag[: tag.rindex("}") + 1] + "]") if "}" in tag else []
    more = [entry for path in paths if (entry := {"path": path, "type": "table"}) not in listed]
    if more and len(json.dumps(listed + more)) > MAX_TAG_VAL_LENGTH - _ROOM_FOR_OTHER_TABLES:
        warnings.warn(
            f"This MLflow run lists as many tables as it can, so load_table will not find {listing(paths)}. They are "
            "logged, and mlflow.artifacts.load_dict reads them. To have them listed, log to a nested run.",
            stacklevel=5,
        )
        return json.dumps(listed)
    return json.dumps(listed + more)


def _legal_names(names: list[str]) -> dict[str, str]:
    """Distinct names that MLflow accepts, with the name that each stands for. A legal one keeps its spelling."""
    legal = {name: "/".join(re.sub(r"[^\w. -]|^\.|^$", "_", part) for part in name[:200].split("/")) for name in names}
    owners: dict[str, str] = {}
    for name in sorted(names, key=lambda name: legal[name] != name):
        choices = chain([legal[name]], (f"{legal[name]}_{copy}" for copy in count(2)))
        owners[next(key for key in choices if key not in owners)] = name
    return owners
