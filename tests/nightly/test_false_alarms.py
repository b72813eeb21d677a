"""A short run of the simulation in benchmarks/gates.py, with the engine's own intervals."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.gates import FIRST, WATCHED, SimulatedJob, World, history_gate, weeks
from evalspark._nightly.gates.evidence import GateEvidence, Suspect
from evalspark._nightly.gates.judging import judge
from evalspark._nightly.gates.scale import Scale


def test_noise_in_fifty_slices_wakes_no_one_and_a_fall_in_one_large_slice_does():
    random = np.random.default_rng(0)
    nights = World().nights(random, 20) + World(fall=0.05).nights(random, 1)
    *unchanged, degraded = map(SimulatedJob(history_gate()).run, nights)
    assert not any(unchanged)
    assert degraded - {"overall"} == {WATCHED}
    _, *on_points = map(SimulatedJob(history_gate(judge="point")).run, nights)
    assert all(on_points)


def test_an_outage_after_two_nights_is_caught_by_its_second_night_and_then_on_every_night():
    random, world = np.random.default_rng(0), World([240] * 5, 0.876)
    nights = world.nights(random, 2) + replace(world, fall=0.256).nights(random, 10)
    failed = list(map(SimulatedJob(history_gate()).run, nights))
    assert not any(failed[:2])
    assert all(WATCHED in slices for slices in failed[3:])


def test_the_simulation_reaches_the_verdicts_of_a_real_gate():
    random, gate = np.random.default_rng(0), history_gate()
    usual, dips, fallen = (
        World([1000] * 2, auc, fall=fall).nights(random, 20) for auc, fall in [(0.85, 0), (0.78, 0), (0.85, 0.05)]
    )
    nights = weeks(random, usual, dips, range(20)) + fallen[:8]
    dates = [FIRST + dt.timedelta(days=index) for index in range(len(nights))]
    tables = [pd.DataFrame(night).assign(run_date=pd.Timestamp(day)) for night, day in zip(nights, dates, strict=True)]
    stored, suspects, failed = pd.concat(tables), [], []
    for index, date in enumerate(dates):
        evidence = GateEvidence(date, tables[index], stored, dates[:index], dates[:index][-6:], suspects)
        outcome = judge(gate, evidence, Scale.of("roc_auc"))
        suspects += [Suspect(date, "roc_auc", None, *place) for place in outcome.suspects]
        failed.append({check.slice for check in outcome.checks if check.status == "fail"})
    assert any(failed)
    assert list(map(SimulatedJob(gate).run, nights)) == failed
