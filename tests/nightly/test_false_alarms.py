"""A short run of the simulation in benchmarks/gates.py, with the engine's own intervals."""

import datetime as dt

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import gates as simulation
from evalspark._kernels.spec import Sizes
from tests.engine import local

SEGMENTS = np.repeat(np.arange(len(simulation.SIZES)), simulation.SIZES)


def night(number, drop=0.0):
    random = np.random.default_rng(number)
    y = random.random(len(SEGMENTS)) < simulation.POSITIVE_SHARE
    score = random.normal(y * np.sqrt(2) * stats.norm.ppf(simulation.AUC - drop * (SEGMENTS == 0)))
    options = {"task": "binary", "label": "y", "score": "p", "slices": ["segment"], "metrics": ["roc_auc"]}
    result = local.evaluate({"y": y, "p": score, "segment": SEGMENTS}, 1, sizes=Sizes(), confidence=0.95, **options)
    return result.metrics.assign(confidence=0.95, run_date=pd.Timestamp(simulation.FIRST + dt.timedelta(days=number)))


def test_noise_in_fifty_slices_wakes_no_one_and_a_fall_in_one_large_slice_does():
    nights = [*map(night, range(20)), night(20, drop=simulation.DROP)]
    *unchanged, degraded = simulation.failures(simulation.history_gate("roc_auc"), nights)
    assert not any(unchanged)
    assert degraded - {"overall"} == {"segment=0"}
    _, *on_points = simulation.failures(simulation.history_gate("roc_auc", judge="point"), nights)
    assert all(on_points)
