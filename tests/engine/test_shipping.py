"""What travels between the driver and executors must load without evalspark, and under either major NumPy."""

import pickletools
import subprocess
import sys

import pytest
from pyspark import cloudpickle

import evalspark as es
from evalspark._engine.arrow.table import ArrowTable
from evalspark._io.spark.shipping import shipped
from evalspark._kernels import spark_tasks, wire
from evalspark._kernels.stages import Stage
from tests.engine import local
from tests.engine.reference import TASKS, table

TAGS = {
    "columns of tags": {"task": "multilabel", "label": ["y", "high"], "score": ["s", "s2"]},
    "arrays of tags": {"task": "multilabel", "label": "tags", "prediction": "tags"},
}
MEAN = {"task": "mean", "score": "s"}
CALLS = [*TASKS.values(), {"task": "binary", "label": "y", "models": ["s", "s2"]}, *TAGS.values(), MEAN]
WITHOUT_EVALSPARK = """
import io, pickle, sys

class Strict(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith(("evalspark", "scipy", "numpy.core", "numpy._core")), (module, name)
        return super().find_class(module, name)

pickle.loads = lambda data: Strict(io.BytesIO(data)).load()
print(sum(len(list(function(iter([])))) for function in pickle.loads(sys.stdin.buffer.read())))
"""


def run(options):
    options = {**options, "slices": ["g"], "confidence": 0.9, "baseline": True}
    rows = table(0).assign(high=lambda rows: rows["s"] > 0.5, tags=lambda rows: [[value] for value in rows["y"]])
    return (local.compare if "models" in options else local.evaluate)(rows, 2, **options)


def test_stages_load_where_evalspark_is_not_installed(monkeypatch):
    scan, functions = ArrowTable.scan, []

    def recording(scanned, projection, stages, *share):
        functions.extend([spark_tasks.on_rows(stages[0]), *map(spark_tasks.on_messages, stages[1:])])
        return scan(scanned, projection, stages, *share)

    monkeypatch.setattr(ArrowTable, "scan", recording)
    for options in CALLS:
        run(options)
    es.estimate(table(0), reference=table(0), task="binary", label="y", score="s", slices=["g"])
    pickled = cloudpickle.dumps([shipped(function) for function in functions])
    done = subprocess.run([sys.executable, "-c", WITHOUT_EVALSPARK], input=pickled, capture_output=True)
    assert (done.stderr, int(done.stdout)) == (b"", len(functions))


@pytest.mark.parametrize("options", CALLS, ids=[*TASKS, "two models", *TAGS, "mean"])
def test_messages_survive_the_wire_and_name_only_what_every_executor_has(options, monkeypatch):
    scan, expected = ArrowTable.scan, run(options).metrics

    def sent(message):
        body = wire.dumps(message)
        texts = [text for _, text, _ in pickletools.genops(body) if isinstance(text, str)]
        assert [text for text in texts if text.startswith(("evalspark", "numpy.core", "numpy._core"))] == []
        return wire.loads(body)

    def over_the_wire(stage):
        return Stage(lambda *inputs: ((to, sent(message)) for to, message in stage.work(*inputs)), stage.partitions)

    monkeypatch.setattr(ArrowTable, "scan", lambda self, rows, stages: scan(self, rows, [*map(over_the_wire, stages)]))
    assert run(options).metrics.equals(expected)
