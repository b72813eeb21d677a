"""Whether train and test differ by more than chance. The bins and their counts come from drift's comparison."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, ndtri, pdtrc

from evalspark._core.errors import counted, listing
from evalspark._explain.drift.result import CATEGORY, MISSING, NEW_VALUES, RARE_VALUES, Bin
from evalspark._explain.drift.scans import ColumnComparison
from evalspark._inference.stability import psi
from evalspark._results.split_check import Finding, Shift

_FEW_IN_CLASS = 10
_SHIFTED, _MUCH_SHIFTED = 0.1, 0.25
_CLASS_RATIO = 1.5
_FALSE_ALARMS = 0.001
_BINS_SHOWN = 20


def judge_shifts(columns: Mapping[str, ColumnComparison], label: str | None) -> list[Shift]:
    """The largest PSI comes first. The columns share one chance of a false alarm."""
    shifts = []
    for name, column in columns.items():
        bins, are_classes = column.drift.bins, name == label and column.drift.kind == CATEGORY
        if are_classes and column.categories:
            # Drift pools rare categories, but a rare class may be the one that matters.
            classes = _classes(*column.categories)
            bins = [*classes, *(each for each in bins if each.name == MISSING and each not in classes)]
        role = "label" if name == label else "feature"
        shifts.append(_shift(name, role, bins, _FALSE_ALARMS / len(columns), are_classes))
    return sorted(shifts, key=lambda shift: -shift.psi)


def _classes(trained: Counter[str], tested: Counter[str]) -> list[Bin]:
    """The commonest comes first."""
    classes = [Bin(label, trained[label], tested[label]) for label in trained.keys() | tested.keys()]
    return sorted(classes, key=lambda each: (-each.reference - each.current, each.name))


def _shift(name: str, role: str, bins: Sequence[Bin], false_alarms: float, are_classes: bool) -> Shift:
    train, test = np.array([[each.reference, each.current] for each in bins]).T
    pooled = np.array([each.name in (RARE_VALUES, NEW_VALUES) for each in bins])
    rows = int(train.sum()), int(test.sum())
    # A bin with under five rows expected on the smaller side adds only noise, so such bins are judged together,
    # unless that side has more there than chance explains.
    expected, seen = (train + test) / sum(rows) * min(rows), train if rows[0] < rows[1] else test
    crowded = pdtrc(np.maximum(seen - 1, 0), expected) < false_alarms / len(seen)
    thin = pooled | ((expected < 5) & ~(crowded & (seen > expected)))
    merged = [np.append(counts[~thin], counts[thin].sum()) if thin.any() else counts for counts in (train, test)]
    value = psi(*merged)
    # With no real shift, PSI is close to a chi-square variable times this factor.
    noise = float(chdtri(max(len(merged[0]) - 1, 1), false_alarms)) * (1 / rows[0] + 1 / rows[1])
    shifted = value >= max(_SHIFTED, noise) or (are_classes and _class_rate_moved(*merged))

    shown = ~pooled
    shown[np.argsort(-(train / rows[0] + test / rows[1]) * shown, kind="stable")[_BINS_SHOWN:]] = False
    names = [each.name for each, show in zip(bins, shown, strict=True) if show]
    shares = [[*counts[shown], *([] if shown.all() else [counts[~shown].sum()])] for counts in (train, test)]
    ours, theirs = ([int(count) / total for count in side] for side, total in zip(shares, rows, strict=True))
    return Shift(name, role, value, noise, shifted, names if shown.all() else [*names, "(other)"], ours, theirs)


def _class_rate_moved(train: NDArray[np.int64], test: NDArray[np.int64]) -> bool:
    """PSI hardly notices a rare class going from 1% to 3%, though precision does."""
    ours, theirs = train / train.sum(), test / test.sum()
    pooled = (train + test) / (train.sum() + test.sum())
    error = np.sqrt(pooled * (1 - pooled) * (1 / train.sum() + 1 / test.sum()))
    real = np.abs(ours - theirs) > -ndtri(_FALSE_ALARMS / 2 / len(train)) * error
    return bool(np.any(real & (np.maximum(ours, theirs) >= _CLASS_RATIO * np.minimum(ours, theirs))))


def shift_finding(shift: Shift) -> Finding:
    def moved(at: int) -> float:
        ours, theirs = shift.train[at] + 1e-4, shift.test[at] + 1e-4
        return (theirs - ours) * math.log(theirs / ours)

    at = max(range(len(shift.bins)), key=moved)
    advice = (
        "Stratify by it, or if the change is real, expect thresholds and calibration to move."
        if shift.role == "label"
        else "If the model will not meet this change in use, split another way; if it will, reconsider the feature."
    )
    message = (
        f"The {shift.role} {shift.column!r} differs{' much' if shift.psi >= _MUCH_SHIFTED else ''} between the sides "
        f"(PSI {shift.psi:.3f}): {shift.bins[at]!r} is {shift.train[at]:.1%} of train and {shift.test[at]:.1%} of "
        f"test. {advice}"
    )
    return Finding(f"{shift.role}_shift", shift.column, "warning", shift.psi, message)


def class_sizes(name: str, trained: Counter[str], tested: Counter[str]) -> Iterator[Finding]:
    classes = _classes(trained, tested)
    if unlearnt := [label for label, train, _ in classes if not train]:
        message = (
            f"Train has no row of {listing(unlearnt, 5)} in the label {name!r}, which test has in "
            f"{counted(sum(tested[label] for label in unlearnt), 'row')}: no model can get those right. "
            "Stratify, or merge rare classes."
        )
        yield Finding("class_size", name, "error", 0, message)
    if small := [item for item in classes if item[1] and min(item[1:]) < _FEW_IN_CLASS]:
        label, train, test = min(small, key=lambda item: min(item[1:]))
        message = (
            f"The label {name!r} has {counted(len(small), 'class')} with under {_FEW_IN_CLASS} rows on a side: "
            f"{label!r} has {train:,} in train and {test:,} in test, too few to measure. "
            "Use stratified k-fold, merge rare classes, or get more data."
        )
        yield Finding("class_size", name, "warning", min(train, test), message)
    if len(classes) < 2:
        message = f"The label {name!r} has {counted(len(classes), 'class')}, so there is nothing to learn. Check it."
        yield Finding("class_size", name, "error", len(classes), message)
