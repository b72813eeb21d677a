"""A job's `output.mlflow`: each of its runs becomes a run in MLflow."""

import logging
from typing import TYPE_CHECKING

from pydantic import model_validator

from evalspark._core.credentials import redact
from evalspark._core.errors import capped
from evalspark._core.section import Section
from evalspark._present import tracking

if TYPE_CHECKING:
    from evalspark._nightly.outcome import NightlyRun


class MlflowOutput(Section):
    experiment: str | None = None
    """The MLflow experiment to log each run to. `mlflow: true` takes the job's name."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: object) -> object:
        return {} if value is True else {"experiment": value} if isinstance(value, str) else value

    def log(self, run: "NightlyRun") -> str | None:
        """Returns what went wrong. A server that is down must not cost the night's verdict."""
        identity = {"evalspark.name": run.name, "evalspark.date": str(run.date)}
        tags = {**run.tags, "evalspark.status": run.status, "evalspark.verdict": run.verdict}
        try:
            tracking.replace_run(run._report(), self.experiment or run.name, f"{run.name} {run.date}", identity, tags)
        except Exception as error:
            problem = redact(f"The run is stored, but was not logged to MLflow: {capped(str(error))}")
            logging.getLogger("evalspark").warning(problem)
            return problem
        return None
