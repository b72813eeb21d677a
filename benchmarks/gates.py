"""How often does a gate wake someone for nothing, and how often does it catch a real fall?

Seeded nights of predictions go through the engine, for their intervals, and then through the job's own gates, one
night after another. Evaluating is the slow part, so each world's nights are evaluated once, and each simulated job
draws its own sequence from them.
"""

import argparse
import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import special

from evalspark._api import evaluate_groups
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.evidence import SPREAD_RUNS, GateEvidence, Suspect
from evalspark._nightly.gates.judging import judge
from evalspark._nightly.gates.scale import Scale
from evalspark._nightly.gates.verdicts import FAIL

POSITIVE_SHARE = 0.2
# Slice 0 is the large one. The smallest have about six positive rows.
SIZES = (10_000, *(round(size) for size in np.geomspace(3_000, 30, 49)))
FIRST = dt.date(2024, 1, 1)
WATCHED = "segment=0"
COLUMNS = ["model", "slice", "slice_values", "class", "metric", "value", "lower", "upper", "rows", "note"]


@dataclass(frozen=True)
class World:
    sizes: Sequence[int] = SIZES
    auc: float = 0.8
    wobble: float = 0.0
    """The standard deviation of each slice's true AUC from night to night."""
    fall: float = 0.0
    """How far slice 0's true AUC is below the others'."""

    def predictions(self, random: np.random.Generator, night: int) -> pd.DataFrame:
        """Binormal scores: a positive row's is higher by sqrt(2) * Phi^-1(AUC). They are calibrated for `auc`."""
        truth = self.auc + self.wobble * random.standard_normal(len(self.sizes))
        truth[0] -= self.fall
        segment = np.repeat(np.arange(len(self.sizes)), self.sizes)
        label = random.random(len(segment)) < POSITIVE_SHARE
        latent = random.normal(label * math.sqrt(2) * special.ndtri(truth)[segment])
        usual = math.sqrt(2) * special.ndtri(self.auc)
        score = special.expit(usual * latent - usual**2 / 2 + special.logit(POSITIVE_SHARE))
        return pd.DataFrame({"night": night, "segment": segment, "y": label, "p": score})

    def nights(self, random: np.random.Generator, count: int, metrics: Sequence[str] = ("roc_auc",)) -> "list[Night]":
        options = {"task": "binary", "label": "y", "score": "p", "slices": ["segment"], "metrics": list(metrics)}
        at_once, found = max(1_000_000 // sum(self.sizes), 1), []
        for start in range(0, count, at_once):
            batch = range(start, min(start + at_once, count))
            rows = pd.concat([self.predictions(random, night) for night in batch])
            results = evaluate_groups(rows, by=["night"], confidence=0.95, **options)
            tables = (results[(night,)].metrics for night in batch)
            found += [{name: table[name].to_numpy() for name in COLUMNS} for table in tables]
        return found


Night = dict[str, np.ndarray]
"""The columns of one night's metrics."""


@dataclass
class SimulatedJob:
    """A gate, with what history would hold of its runs."""

    gate: Gate
    nights: list[Night] = field(default_factory=list)
    sound: list[dt.date] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)

    def run(self, night: Night) -> set[str]:
        """Judge and store the next night, and give the slices that failed."""
        dates = [FIRST + dt.timedelta(days=offset) for offset in range(len(self.nights) + 1)]
        date, recent = dates[-1], dates[-3:-1]
        self.nights.append(night)
        earlier = self._table(sorted({*self.sound[-SPREAD_RUNS:], *recent}))
        evidence = GateEvidence(date, self._table([date]), earlier, self.sound, recent, self.suspects)
        outcome = judge(self.gate, evidence, Scale.of(self.gate.metric))
        if outcome.status != FAIL:
            self.sound.append(date)
        self.suspects += [Suspect(date, self.gate.metric, None, None, c.slice) for c in outcome.checks if c.suspect]
        return {check.slice for check in outcome.checks if check.status == FAIL}

    def branch(self) -> "SimulatedJob":
        return SimulatedJob(self.gate, list(self.nights), list(self.sound), list(self.suspects))

    def _table(self, dates: Sequence[dt.date]) -> pd.DataFrame:
        like = self.nights[0]
        nights = [self.nights[(date - FIRST).days] for date in dates]
        columns = {name: np.concatenate([like[name][:0], *(night[name] for night in nights)]) for name in COLUMNS}
        run_dates = np.repeat(np.array(dates, "datetime64[ns]"), len(like["slice"]))
        return pd.DataFrame(columns | {"run_date": run_dates, "confidence": 0.95})


def history_gate(metric: str = "roc_auc", **options: object) -> Gate:
    return Gate.model_validate({"metric": metric, "max_regression": 0, "slices": "all", **options})


def drawn(random: np.random.Generator, nights: Sequence[Night], count: int) -> list[Night]:
    return [nights[index] for index in random.choice(len(nights), count, replace=False)]


def shown(name: str, hits: Sequence[bool], *, at_least: float = 0, at_most: float = 1) -> bool:
    """Print a rate, and say whether it meets its target."""
    met = bool(at_least <= np.mean(hits) <= at_most)
    print(f"  {name:<66}{sum(hits):>5,} of {len(hits):<5,} {np.mean(hits):6.1%}{'' if met else '  MISSED'}", flush=True)
    return met


def outages(random: np.random.Generator, jobs: int = 60, lasting: int = 5) -> list[bool]:
    print("Outages: one of five slices falls from an AUC of 0.876 to 0.62, and stays there")
    print("Jobs that catch it by the second night, and then on every night (target: at least 95%)")
    met = []
    for size, cases in {240: [(2, False), (7, True)], 120: [(7, False)]}.items():
        world = World([size] * 5, 0.876)
        healthy, broken = world.nights(random, 200), replace(world, fall=0.876 - 0.62).nights(random, 200)
        for earlier, with_dip in cases:
            dips = replace(world, fall=0.876 - 0.76).nights(random, jobs) if with_dip else []
            caught = []
            for index in range(jobs):
                nights = drawn(random, healthy, earlier) + drawn(random, broken, lasting)
                if with_dip:
                    nights[random.integers(earlier)] = dips[index]
                failed = list(map(SimulatedJob(history_gate()).run, nights))
                caught.append(all(WATCHED in slices for slices in failed[earlier + 1 :]))
            name = f"{size} rows a slice, {earlier} earlier nights" + (", one of which dipped to 0.76" * with_dip)
            met.append(shown(name, caught, at_least=0.95))
    return met


def small_falls(random: np.random.Generator, restless: Sequence[Night], trials: int = 200) -> list[bool]:
    print(f"A fall of 0.05 in the largest of 50 slices, after 1 to {trials} restless nights (target: 90% within three)")
    fallen = World(wobble=0.01, fall=0.05).nights(random, 100)
    job, waits = SimulatedJob(history_gate()), []
    for night in drawn(random, restless, trials):
        job.run(night)
        outcomes = map(job.branch().run, drawn(random, fallen, 3))
        waits.append(next((wait for wait, slices in enumerate(outcomes, 1) if WATCHED in slices), math.inf))
    shown("caught on the first night", [wait == 1 for wait in waits])
    return [shown("caught within three nights", [wait <= 3 for wait in waits], at_least=0.9)]


def alarms(random: np.random.Generator, gate: Gate, nights: Sequence[Night], jobs: int, length: int) -> list[bool]:
    """Whether each night of each job fails."""
    runs = (map(SimulatedJob(gate).run, drawn(random, nights, length)) for _ in range(jobs))
    return [bool(slices) for run in runs for slices in run]


def false_alarms(random: np.random.Generator, steady: Sequence[Night], restless: Sequence[Night]) -> list[bool]:
    print("False alarms on an unchanged model (target: at most 1% of nights, and 2% of a job's first ten)")
    met = []
    for kind, nights in {"steady": steady, "restless": restless}.items():
        for count in (1, 5, 50):
            gate, own = history_gate(), nights
            if count < len(SIZES):
                largest = np.isin(nights[0]["slice"], [f"segment={index}" for index in range(count)])
                gate, own = history_gate(slices="segment"), [{k: v[largest] for k, v in n.items()} for n in nights]
            name = f"{kind}, {count} slice{'s' * (count > 1)}"
            met.append(shown(f"{name}, jobs of 200 nights", alarms(random, gate, own, 2, 200), at_most=0.01))
            met.append(shown(f"{name}, first ten nights", alarms(random, gate, own, 30, 10), at_most=0.02))
    others = {
        "log_loss against history": history_gate("log_loss"),
        "f1 against history": history_gate("f1"),
        "roc_auc with min at its true value": Gate(metric="roc_auc", min=World().auc, slices=["all"]),
    }
    for name, gate in others.items():
        met.append(shown(f"steady, 50 slices, {name}", alarms(random, gate, steady, 1, 100), at_most=0.01))
    shown("for contrast: steady, 50 slices, judge: point", alarms(random, history_gate(judge="point"), steady, 1, 30))
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random = np.random.default_rng(parser.parse_args().seed)
    met = outages(random)
    steady = World().nights(random, 200, ["roc_auc", "log_loss", "f1"])
    restless = World(wobble=0.01).nights(random, 200)
    met += small_falls(random, restless) + false_alarms(random, steady, restless)
    if not all(met):
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
