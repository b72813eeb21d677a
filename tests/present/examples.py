"""Results of the real engine, made without Spark."""

import numpy as np
import pandas as pd

import evalspark as es
from evalspark._kernels.spec import Sizes
from evalspark._results.split_check import Finding, Shift, SplitCheck
from tests.engine import local
from tests.release.recording import unpickled

AWKWARD = ["<script>alert(1)</script>", "$5 to $10", "北京", "_hidden", 'a"b&c', r"$\frac{$", "x" * 200]


def evaluate(data, **options):
    return local.evaluate(data, sizes=Sizes(), **{"label": "y", **options})


def compare(data, **options):
    return local.compare(data, sizes=Sizes(), **{"label": "y", **options})


def binary_rows(rows=4000, groups=("north", "south", "west")):
    """`p` is calibrated, except in the first group, where the label ignores it. `weak` is a noisy copy."""
    random = np.random.default_rng(0)
    margin, group = random.normal(-1, 2, rows), random.choice(groups, rows)
    p = 1 / (1 + np.exp(-margin))
    y = random.random(rows) < np.where(group == groups[0], random.permutation(p), p)
    weak = 1 / (1 + np.exp(-margin / 2 + random.normal(0, 1, rows)))
    return pd.DataFrame({"y": y.astype(int), "p": p, "weak": weak, "g": group.astype(object)})


def binary(data=None, **options):
    defaults = {"task": "binary", "score": "p", "confidence": 0.95, "baseline": True}
    return evaluate(binary_rows() if data is None else data, **{**defaults, **options})


def multiclass_rows(classes, rows=3000):
    """The second class is often taken for the third."""
    random = np.random.default_rng(0)
    y = random.integers(len(classes), size=rows)
    margins = random.normal(size=(rows, len(classes)))
    margins[np.arange(rows), y] += 3
    margins[y == 1, 2] += 3.5
    scores = {
        name: np.exp(margins * 2 + random.normal(0, noise, margins.shape)) for name, noise in (("p", 0), ("weak", 2))
    }
    columns = {name: list(each / each.sum(axis=1, keepdims=True)) for name, each in scores.items()}
    return pd.DataFrame({"y": [classes[i] for i in y], **columns, "g": random.choice(["a", "b"], rows).astype(object)})


def multiclass(classes=("cat", "dog", "fox", "owl"), rows=3000, **options):
    defaults = {"task": "multiclass", "score": "p", "classes": list(classes), "confidence": 0.95, "baseline": True}
    return evaluate(multiclass_rows(classes, rows), **{**defaults, **options})


def regression_rows(rows=4000):
    random = np.random.default_rng(0)
    p = random.lognormal(3, 0.6, rows)
    y = p * random.lognormal(0, 0.25, rows)
    return pd.DataFrame(
        {"y": y, "p": p, "weak": p + random.normal(3, 6, rows), "g": np.where(p > 30, "large", "small")}
    )


def regression(data=None, **options):
    defaults = {"task": "regression", "prediction": "p", "confidence": 0.95, "baseline": True}
    return evaluate(regression_rows() if data is None else data, **{**defaults, **options})


def comparison(data=None, **options):
    defaults = {"task": "binary", "models": {"old": "weak", "new": "p"}, "champion": "old", "baseline": True}
    return compare(binary_rows() if data is None else data, **{**defaults, **options})


def split_check(columns=("age", "city")):
    shifts = [
        Shift(name, "feature", 0.4 / (i + 1) ** 2, 0.01, i == 0, AWKWARD[:3], [0.5, 0.3, 0.2], [0.2, 0.3, 0.5])
        for i, name in enumerate(columns)
    ]
    findings = [
        Finding("feature_shift", columns[0], "warning", 0.4, f"{columns[0]} differs between train and test."),
        Finding("shared_keys", "user", "error", 12, "12 keys are on both sides."),
    ]
    return SplitCheck(8000, 2000, ["columns", "size", "shared_keys", "feature_shift"], findings, shifts)


def one_of_each_kind(groups=("north", "south", "west")):
    rows, model = binary_rows(groups=groups), {"task": "binary", "label": "y", "score": "p"}
    later = rows.assign(p=rows["weak"])
    return [
        (evaluation := binary(rows, slices=["g"])),
        evaluation.check([{"metric": "roc_auc", "min": 0.78, "slices": "all"}]),
        es.find_slices(rows, columns=["g"], **model),
        es.drift(later, reference=rows, columns=["p", "g"]),
        es.estimate(later, reference=rows, slices=["g"], **model),
        es.explain_change(rows, later, by=["g"], metric="log_loss", **model),
        *(unpickled(name)[0] for name in ("comparison", "cross_validation", "search", "learning_curve", "nightly_run")),
        split_check(),
    ]
