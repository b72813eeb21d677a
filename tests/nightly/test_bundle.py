"""The Databricks bundle, checked against Databricks' own models of a job. No workspace is contacted."""

import re
from pathlib import Path

import pytest
import yaml
from databricks.bundles.jobs import Job

from evalspark._cli import main as cli
from evalspark._config.loading import load_config
from evalspark._nightly.config import NightlyConfig

ROOT = Path(__file__).parents[2]
BUNDLE = yaml.safe_load((ROOT / "jobs" / "databricks.yml").read_text())
NIGHTLY = BUNDLE["resources"]["jobs"]["nightly"]


def test_the_job_is_a_scheduled_wheel_task_that_databricks_models_accept():
    job = Job.from_dict(NIGHTLY)
    [task], [environment] = job.tasks, job.environments
    assert len(job.schedule.quartz_cron_expression.split()) == 6
    assert task.environment_key == environment.environment_key
    assert environment.spec.dependencies == ["../dist/evalspark-*.whl"]
    assert f'\n{task.python_wheel_task.entry_point} = "evalspark:main"' in (ROOT / "pyproject.toml").read_text()
    assert set(re.findall(r"\$\{var\.(\w+)\}", str(NIGHTLY))) == set(BUNDLE["variables"])
    with pytest.raises(ValueError, match="shedule"):
        Job.from_dict(NIGHTLY | {"shedule": {}})


def test_each_deployment_builds_the_task_s_wheel_with_a_version_of_its_own():
    [artifact] = BUNDLE["artifacts"].values()
    assert artifact == {"type": "whl", "path": "..", "build": "make dist", "dynamic_version": True}


@pytest.mark.parametrize(("run_date", "expected"), [("", "2026-12-24"), ("2026-11-01", "2026-11-01")])
def test_the_task_s_parameters_run_the_right_date(run_date, expected, monkeypatch):
    values = {f"${{var.{name}}}": variable.get("default", "") for name, variable in BUNDLE["variables"].items()}
    values |= {"${workspace.file_path}": str(ROOT), "{{job.parameters.run_date}}": run_date}
    values |= {"{{job.start_time.iso_datetime}}": "2026-12-25T04:00:01.250"}
    arguments = NIGHTLY["tasks"][0]["python_wheel_task"]["parameters"]
    for reference, value in values.items():
        arguments = [argument.replace(reference, value) for argument in arguments]
    asked = []
    monkeypatch.setattr("evalspark._cli.commands.nightly._run", lambda *given: asked.extend(given))

    cli.main(arguments)

    config, dates = asked[0].config, asked[0].dates
    assert [str(day) for day in dates] == [expected]
    assert config == load_config(NightlyConfig, ROOT / "conf" / "nightly-databricks.yaml")
    assert config.output.history.table
