"""A laptop with neither PySpark nor Java does a whole project, from a script with no `if __name__` guard."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import importlib
import shutil
import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import evalspark as es

assert shutil.which("java") is None
library = importlib.import_module(sys.argv[1])
a, b, noise = np.random.default_rng(0).normal(size=(3, 600))
rows = library.DataFrame({"id": np.arange(600), "a": a, "b": b, "y": (a - b + noise > 0).astype(int)})

[fold] = es.splits.Holdout(0.25, key="id", stratify="y").split(rows)
assert type(fold.train) is type(fold.test) is library.DataFrame
assert es.check_split(fold.train, fold.test, key="id", label="y").ok
assert not es.check_split(rows, fold.test, key="id", label="y").ok

setup = dict(task="binary", label="y", features=["a", "b"], splitter=es.splits.KFold(3, key="id"))
families = {"linear": (LogisticRegression(), {"C": [0.1, 1]}), "stump": DecisionTreeClassifier(max_depth=1)}
search = es.tune(families, fold.train, metric="roc_auc", holdout=fold.test, **setup)
assert search.best_name == "linear"
chances = search.best_model.predict_proba(fold.test[["a", "b"]])[:, 1]
assert np.isclose(search.holdout["roc_auc"], roc_auc_score(fold.test["y"], chances))

predictions = search.best.predictions
assert type(predictions) is library.DataFrame
comparison = es.compare(predictions, task="binary", label="y", models=["a", "score"], metrics=["roc_auc"])
gain = roc_auc_score(predictions["y"], predictions["score"]) - roc_auc_score(predictions["y"], predictions["a"])
assert np.isclose(comparison.differences["difference"][0], gain)

search.to_html("search.html")
comparison.to_html("comparison.html")
"""


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_split_check_tune_compare_and_report(library, tmp_path):
    pytest.importorskip(library)
    # These come before the installed packages, in the script and in the workers that it starts.
    for name in ("pyspark", "py4j"):
        (tmp_path / f"{name}.py").write_text(f"open('imported', 'w')\nraise ModuleNotFoundError(name={name!r})")
    (tmp_path / "project.py").write_text(SCRIPT)
    environment = {name: value for name, value in os.environ.items() if name not in ("JAVA_HOME", "SPARK_HOME")}
    environment |= {
        "PATH": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[1]])),
    }
    command = [sys.executable, "project.py", library]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "imported").exists()
    assert "Leaderboard" in (tmp_path / "search.html").read_text()
    assert "roc_auc" in (tmp_path / "comparison.html").read_text()
