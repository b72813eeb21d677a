"""The real job, in a process of its own, under `kill -9`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import evalspark as es

pytestmark = pytest.mark.process

# Runs jobs/nightly.py, and kills it on a chosen call of a function, before or after that call's work.
DOOMED = """
import os, runpy, signal, sys
from pkgutil import resolve_name

owner, function, call, when = sys.argv[1:5]
owner, calls = resolve_name(owner), []
real = getattr(owner, function)

def fatal(*args, **kwargs):
    calls.append(None)
    answer = None if (len(calls), when) == (int(call), "before") else real(*args, **kwargs)
    if len(calls) == int(call):
        os.killpg(0, signal.SIGKILL)
    return answer

setattr(owner, function, fatal)
sys.argv = ["nightly.py", *sys.argv[5:]]
runpy.run_path("jobs/nightly.py", run_name="__main__")
"""
POINTS = [
    ("deltalake", "write_deltalake", 1, "after"),
    ("deltalake", "write_deltalake", 2, "before"),
    ("evalspark:NightlyRun", "to_json", 2, "before"),
]


def run_alone(arguments):
    process = subprocess.Popen([sys.executable, *arguments], cwd=Path(__file__).parents[2], start_new_session=True)
    try:
        return process.wait(200)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_after_kills_at_several_points_a_rerun_leaves_history_complete_with_no_duplicates(job, tmp_path):
    job["evaluate"] |= {"slices": ["country"], "charts": False}
    job["gates"] = [{"metric": "accuracy", "max_regression": 0, "slices": "all"}]
    job["output"]["reports"] = str(tmp_path / "reports")
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    flags = ["--config", str(tmp_path / "job.yaml"), "--from", "2026-03-03", "--to", "2026-03-04"]

    def rows_per_run():
        return es.read_history(job["output"]["history"]).groupby("run_date").size().tolist()

    for point, expected in zip(POINTS, [[3], [3], [3, 3]], strict=True):
        assert run_alone(["-c", DOOMED, *map(str, point), *flags]) == -signal.SIGKILL
        assert rows_per_run() == expected
    assert not (tmp_path / "reports" / "churn" / "2026-03-04.json").exists()

    assert run_alone(["jobs/nightly.py", *flags]) == 3
    assert rows_per_run() == [3, 3]
    runs = es.read_history(job["output"]["history"], view="runs").set_index("run_date")
    assert runs["verdict"].tolist() == ["inconclusive", "fail"]
    for page in (tmp_path / "reports" / "churn").glob("*.html"):
        assert page.read_text().rstrip().endswith("</html>")
        assert json.loads(page.with_suffix(".json").read_text())["verdict"] == runs["verdict"][pd.Timestamp(page.stem)]
