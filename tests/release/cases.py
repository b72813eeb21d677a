"""The calls whose answers are pinned, and their rows. Changing anything here means recording again.

The rows come from RandomState, whose numbers NumPy never changes. Every slice has several hundred rows of each class,
so that no rule for small samples applies.
"""

import datetime as dt
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd

from evalspark import splits

ANIMALS = ["cat", "dog", "eel"]


def _probability(logit):
    return np.round(1 / (1 + np.exp(-logit)), 3)


@cache
def predictions(rows=6000):
    """Two models' output for each task. A user's rows are correlated, and scores tie."""
    random = np.random.RandomState(1)
    user = random.randint(0, rows // 3, rows)
    signal = random.normal(size=rows // 3)[user] + random.normal(size=rows)
    churned = (signal + random.normal(size=rows) > 0.5).astype("int64")
    animal = random.randint(0, 3, rows)
    amount = np.round(np.exp(2 + signal / 3), 2)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "user": user,
            "day": [dt.date(2026, 1, 1) + dt.timedelta(days=int(day)) for day in random.randint(0, 60, rows)],
            "country": random.choice(["DE", "FR"], rows),
            "paying": random.rand(rows) < 0.5,
            "w": np.round(random.uniform(0.5, 2, rows), 2),
            "churned": churned,
            "outcome": np.where(churned == 1, "left", "stayed"),
            "old": _probability(signal + 1.5 * random.normal(size=rows)),
            "new": _probability(signal + 1.3 * random.normal(size=rows)),
            "animal": np.array(ANIMALS)[animal],
            "amount": amount,
            "old_amount": np.round(amount * random.uniform(0.6, 1.5, rows), 2),
            "new_amount": np.round(amount * random.uniform(0.6, 1.45, rows), 2),
        }
    )
    for model, skill in (("old", 1.0), ("new", 1.1)):
        odds = np.exp(random.normal(size=(rows, 3)) + skill * np.eye(3)[animal])
        shares = np.round(odds / odds.sum(axis=1, keepdims=True) * 0.98 + 0.005, 2)
        shares[:, 2] = np.round(np.maximum(1 - shares[:, 0] - shares[:, 1], 0), 2)
        frame[[f"{model}_{name}" for name in ANIMALS]] = shares
    frame["guess"] = np.array(ANIMALS)[shares.argmax(axis=1)]
    frame["gappy"] = frame["new"].where(frame["id"] % 50 != 0)
    return frame


@cache
def recommendations(rows=6000):
    """The predictions, with what ranking, tags and quantiles need."""
    frame = predictions(rows).copy()
    for name in ANIMALS:
        frame[name] = ((frame["animal"] == name) | (frame[f"old_{name}"] > 0.6)).astype("int64")
    return frame.assign(
        query=frame["user"] // 4,
        region=np.where(frame["user"] // 4 % 2 == 0, "north", "south"),
        grade=frame["churned"] * (1 + frame["id"] % 3),
        low=frame["new_amount"] * 0.7,
        high=frame["new_amount"] * 1.3,
    )


BINARY = {"task": "binary", "label": "churned"}
MULTICLASS = {"task": "multiclass", "label": "animal", "classes": ANIMALS}
REGRESSION = {"task": "regression", "label": "amount"}
ANIMAL_SCORES = {model: [f"{model}_{name}" for name in ANIMALS] for model in ("old", "new")}
ONE_MODEL = {
    "binary": BINARY | {"score": "new"},
    "multiclass": MULTICLASS | {"score": ANIMAL_SCORES["new"]},
    "regression": REGRESSION | {"prediction": "new_amount"},
}
TWO_MODELS = {
    "binary": BINARY | {"models": ["old", "new"]},
    "multiclass": MULTICLASS | {"models": ANIMAL_SCORES},
    "regression": REGRESSION | {"models": {"old": "old_amount", "new": "new_amount"}},
}
_INTERVALS = {"confidence": 0.95, "baseline": True}
_EVERYTHING = {"confidence": 0.9, "baseline": True, "weight": "w", "slices": ["country"], "cluster": "user", "seed": 7}

CALLS = {
    **{f"evaluate {task}": options | _INTERVALS for task, options in ONE_MODEL.items()},
    **{f"evaluate {task} with everything": options | _EVERYTHING for task, options in ONE_MODEL.items()},
    **{f"compare {task}": options for task, options in TWO_MODELS.items()},
    **{f"compare {task} with everything": options | _EVERYTHING for task, options in TWO_MODELS.items()},
    "evaluate with defaults": ONE_MODEL["binary"],
    "evaluate with weights": ONE_MODEL["binary"] | _INTERVALS | {"weight": "w"},
    "evaluate hard classes": MULTICLASS | _INTERVALS | {"prediction": "guess", "costs": 1 - np.eye(3)},
    "evaluate chosen metrics": {
        "task": "binary",
        "label": "outcome",
        "positive": "left",
        "score": "gappy",
        "threshold": 0.4,
        "costs": {"fp": 1, "fn": 5},
        "metrics": ["cost", "f3", "recall_at_fpr_0.1", "recall_at_precision_0.8"],
        "slices": [["country", "paying"]],
        "on_invalid": "drop",
        "confidence": 0.95,
    },
    "evaluate custom SQL": ONE_MODEL["regression"]
    | {"metrics": ["mae"], "custom": {"over": "int({prediction} > {label})"}, "confidence": 0.95},
}

RANKING = {"task": "ranking", "query": "query", "label": "grade"}
MULTILABEL = {"task": "multilabel", "label": ANIMALS}
_BINS = [{"bins": "amount", "edges": [6, 9]}, ["country", {"bins": "w", "quantiles": 2}]]
# These take `recommendations()`, and options that the first release lacked.
CALLS_SINCE_0_2 = {
    "binned": ONE_MODEL["binary"] | _INTERVALS | {"slices": _BINS, "metrics": ["roc_auc", "f1"], "cluster": "user"},
    "ranking": RANKING | _INTERVALS | {"score": "new", "slices": ["region"]},
    "multilabel": MULTILABEL | _INTERVALS | {"score": ANIMAL_SCORES["new"], "weight": "w"},
    "quantiles": ONE_MODEL["regression"] | _INTERVALS | {"quantiles": {0.1: "low", 0.9: "high"}, "scale": "w"},
    "ranking_comparison": RANKING | {"models": ["old", "new"], "gain": "exponential", "metrics": ["ndcg_at_3", "mrr"]},
    "multilabel_comparison": MULTILABEL | {"models": ANIMAL_SCORES, "metrics": ["f1_micro"], "charts": False},
}
CUSTOM = {
    "over": "int({prediction} > {label})",
    "excess": {"mean": "greatest({prediction} - {label}, 0)", "better": "lower"},
}


@cache
def clustered():
    """Each user's id in every type. There are enough users that some share a hash, so bounds depend on the hash."""
    frame = predictions()[["amount", "new_amount", "user"]].copy()
    user = frame["user"] - 1000
    moment = pd.Timestamp("1970-01-01") + pd.to_timedelta(user * 3_600_000_001, unit="us")
    return frame.assign(
        int8=(user % 256 - 128).astype("int8"),
        int16=user.astype("int16"),
        int32=(user * 70_001).astype("int32"),
        int64=user * 5_000_000_011,
        uint8=(user % 256).astype("uint8"),
        uint32=(frame["user"] * 2_000_003).astype("uint32"),
        uint64=frame["user"].astype("uint64") * np.uint64(9_000_000_000_000_001),
        float32=(user / 7).astype("float32"),
        float64=(user / 7).where(user % 100 != 0, -0.0).where(user % 200 != 0, 0.0),
        boolean=user % 2 == 0,
        text=[f"{'ü' * (number % 3)}{'x' * (number % 70)}{number}" for number in user],
        category=pd.Categorical(user.astype(str)),
        binary=[number.to_bytes(5, "big", signed=True) for number in user],
        date=[dt.date(1970, 1, 1) + dt.timedelta(days=number) for number in user],
        local_time=moment,
        zoned_time=moment.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        decimal=[Decimal(number).scaleb(-2) for number in user],
        wide_decimal=[Decimal(number * 10**21 + 1).scaleb(-3) for number in user],
        some_ints=user.astype("Int64").where(user % 5 != 0),
        some_text=user.astype(str).where(user % 3 != 0, None),
    )


_ALONE = ["int16", "int32", "int64", "uint32", "uint64", "float32", "float64", "text", "category", "binary", "date"]
_ALONE += ["local_time", "zoned_time", "decimal", "wide_decimal", "some_ints", "int8", "boolean"]
# A type with few values shows its hash only beside a column with many.
_TOGETHER = [["int8", "user"], ["uint8", "user"], ["user", "boolean"], ["some_ints", "some_text"]]
CLUSTERS = {"+".join(columns): columns for columns in [*([name] for name in _ALONE), *_TOGETHER]}
CLUSTER_SEEDS = [0, -(2**40)]
CLUSTERED_CALL = ONE_MODEL["regression"] | {"metrics": ["mae"], "confidence": 0.95, "on_invalid": "drop"}


def events():
    return predictions(300)[["id", "user", "day", "country", "churned", "amount"]]


SPLITTERS = {
    "holdout": splits.Holdout(0.2, validation_fraction=0.1, key="user"),
    "holdout of whole rows": splits.Holdout(repeats=2, seed=3),
    "stratified holdout": splits.Holdout(0.3, key="id", stratify="amount", stratify_bins=4),
    "k-fold": splits.KFold(3, key=["country", "day"], seed=5),
    "stratified k-fold": splits.KFold(2, key="id", stratify="churned"),
    "stratified k-fold of groups": splits.KFold(3, key="user", stratify="churned", seed=1),
    "leave one out": splits.LeaveOneOut(key="country"),
    "bootstrap": splits.Bootstrap(2, key="user", seed=2),
    "time holdout": splits.TimeHoldout("day", "2026-02-10", gap="3d", key="user"),
    "moving window": splits.MovingWindow("day", train="1mo", test="10d", gap="1d", timezone="Europe/Berlin"),
}

SPLIT_CONFIG = {
    "input": "events.parquet",
    "split": {"method": "time_holdout", "time": "day", "cutoff": "2026-02-10"},
    "check": {"label": "churned", "columns": ["country", "amount"]},
    "output": {"path": "folds", "overwrite": True},
}

NIGHTS = ["2026-01-20", "2026-01-30", "2026-02-09"]
NIGHTLY_CONFIG = {
    "name": "churn",
    "tags": {"version": "1.10"},
    "input": "predictions.parquet",
    "window": {"time": "day", "length": "10d", "timezone": "Europe/Berlin"},
    "evaluate": BINARY
    | {"models": {"old": "old", "new": "new"}, "metrics": ["roc_auc", "log_loss"], "slices": ["country"]},
    "gates": [
        {"metric": "roc_auc", "min": 0.5},
        {"metric": "rows", "max": 1014},  # Fails on the last night alone.
        {"metric": "roc_auc", "against": "champion", "max_regression": 0.15},
        {"metric": "log_loss", "against": "history", "max_regression": 0.2, "slices": "all"},
    ],
    "output": {"history": "history"},
}

# On the last night the scores are much worse, so a gate fails against history and the run explains why.
MONITORED_CONFIG = {
    "name": "monitored",
    "input": "monitored.parquet",
    "window": {"time": "day", "length": "10d", "timezone": "Europe/Berlin"},
    "evaluate": ONE_MODEL["binary"]
    | {"metrics": ["roc_auc", "brier"], "slices": ["country", {"bins": "amount", "quantiles": 2}]},
    "drift": {"columns": ["new", "country"], "reference": "10d"},
    "gates": [
        {"metric": "brier", "against": "history", "max_regression": "5%", "slices": "all"},
        {"metric": "roc_auc", "against": NIGHTS[0], "max_regression": 0.02, "min": 0.1},
        {"metric": "recall", "ratio_to": "largest", "min": 0.5, "slices": ["country"]},
        {"metric": "psi", "column": "all", "max": 0.05, "severity": "warn"},
    ],
    "output": {"history": "history"},
}
UNLABELLED_NIGHT = "2026-02-19"


def monitored():
    rows = predictions()[["day", "country", "amount", "churned", "new"]]
    late = rows["day"] > dt.date(2026, 1, 30)
    labels = rows["churned"].astype("Int64").where(rows["day"] <= dt.date(2026, 2, 9))
    return rows.assign(new=rows["new"].where(~late, (1 - rows["new"]) ** 2), churned=labels)


EVALUATOR = {"task": "binary", "metric": "cost", "label": "churned", "score": "new", "costs": {"fp": 1, "fn": 5}}
