"""The local engine, made to cut a few hundred rows into as many parts, chunks and ranges as a large table has."""

from contextlib import contextmanager
from unittest import mock

import pandas as pd

import evalspark as es
from evalspark._engine import job
from evalspark._engine.arrow import threads
from evalspark._kernels.spec import Sizes

TINY = Sizes(small_chunk_rows=37, chunk_rows=120, range_rows=46, samples_per_range=8)


@contextmanager
def cut_up(partitions=3, sizes=TINY):
    with mock.patch.object(job, "SIZES", sizes), mock.patch.object(threads, "threads_for", return_value=partitions):
        yield


def arrays(data):
    """A frame's columns as arrays, in which NaN stays NaN rather than becoming null."""
    return {name: values.to_numpy() for name, values in pd.DataFrame(data).items()}


def evaluate(data, partitions=3, sizes=TINY, **options):
    with cut_up(partitions, sizes):
        return es.evaluate(arrays(data), engine="local", **options)


def compare(data, partitions=3, sizes=TINY, **options):
    with cut_up(partitions, sizes):
        return es.compare(arrays(data), engine="local", **options)
