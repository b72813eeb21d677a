"""Say in plain words whether a model underfits, overfits or scores erratically."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from evalspark._results.plain_data import to_plain

# Shares of the headroom, which is the distance from the best constant to a perfect score.
NEGLIGIBLE_GAIN = 0.02
SMALL_GAIN = 0.25
LARGE_SPREAD = 0.2
# A share of the gain over the constant on test rows. Forests fit their training rows perfectly and are none the worse
# for it, so a gap alone is not a fault.
LARGE_GAP = 0.75
SMALL_FOLD = 100


@dataclass(frozen=True)
class Symptom:
    """One problem. `kind` is "underfitting", "overfitting" or "unstable"."""

    kind: str
    message: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What the train and test scores say about a model. `"overfitting" in diagnosis` tests for a finding.

    `figures` holds `train`, `test`, `constant`, `gap`, `gain`, `spread` and `standard_error`, in units of `metric`.
    """

    metric: str
    findings: tuple[Symptom, ...]
    figures: dict[str, float]
    message: str

    @property
    def kinds(self) -> list[str]:
        return [finding.kind for finding in self.findings]

    @property
    def ok(self) -> bool:
        """The scores could be judged, and show no problem."""
        return not self.findings and math.isfinite(self.figures["gap"] + self.figures["gain"])

    def __contains__(self, kind: object) -> bool:
        return kind in self.kinds

    def __repr__(self) -> str:
        return self.message

    def to_dict(self) -> dict[str, Any]:
        return dict(to_plain(self))


@dataclass(frozen=True)
class FoldScores:
    """One model's scores on one metric. `test` has one entry where only a pooled score exists."""

    metric: str
    perfect: float
    higher_is_better: bool
    train: NDArray[np.float64]
    test: NDArray[np.float64]
    train_constant: float
    test_constant: float
    standard_error: float
    train_rows: float
    test_rows: float
    luck: float = 0.0
    """For the winner of a search, the part of its test score that comes from having been chosen."""
    gain_by_chance: float = 0.0
    """The gain over the constant that the luckiest of a search's candidates could have by chance."""


def diagnose(scores: FoldScores) -> Diagnosis:
    sign = 1 if scores.higher_is_better else -1
    name, folds, error = scores.metric, len(scores.test), scores.standard_error
    train, test = float(np.mean(scores.train)), float(np.mean(scores.test)) - scores.luck
    spread = float(np.std(scores.test, ddof=1)) if folds > 1 else math.nan
    # All four are positive in the usual case: the constant is imperfect, the model beats it, and does best on train.
    headroom = sign * (scores.perfect - scores.train_constant)
    learned = sign * (train - scores.train_constant)
    gain, gap = sign * (test - scores.test_constant), sign * (train - test)
    figures = {"train": train, "test": test, "constant": scores.train_constant, "gap": gap, "gain": gain}
    figures |= {"spread": spread, "standard_error": error}
    if not math.isfinite(gap + gain + headroom) or headroom <= 0:
        reason = "a constant is already perfect" if headroom <= 0 else "it is undefined on these folds"
        figures["gain"] = math.nan
        return Diagnosis(name, (), figures, f"No diagnosis from {name}: {reason}.")

    findings = []
    # A fitted model beats the constant on its own training rows a little by chance alone. A few folds measure that
    # chance poorly, so the number of rows sets a floor.
    luck = max(3 * float(np.nan_to_num(error)), 3.5 * headroom / math.sqrt(scores.train_rows))
    if learned <= max(NEGLIGIBLE_GAIN * headroom, min(luck, SMALL_GAIN * headroom)):
        message = (
            f"Underfitting: even on its training rows the model has {name} {train:.4g}, little or no better than the "
            f"best constant's {scores.train_constant:.4g}. Try a more flexible model, less regularisation or "
            "features that say more about the label."
        )
        findings.append(Symptom("underfitting", message))
    elif gap > max(_noise(error, folds), LARGE_GAP * gain, NEGLIGIBLE_GAIN * headroom):
        benefit = f"its gain of {gain:.3g} over" if gain > 0 else "no gain at all over"
        noise = f"beyond fold noise (standard error {error:.2g}) and " if math.isfinite(error) else ""
        message = (
            f"Overfitting: {name} is {train:.4g} on training rows but {test:.4g} on test rows. The gap of {gap:.3g} is "
            f"{noise}large beside {benefit} the best constant's {scores.test_constant:.4g}. Try a simpler model, "
            "more regularisation or more data."
        )
        findings.append(Symptom("overfitting", message))
    if folds >= 3 and spread > LARGE_SPREAD * headroom:
        cause = (
            "That is too little data for a steady score: get more, or repeat the split and trust only the mean."
            if scores.test_rows < SMALL_FOLD
            else "The data may be too diverse (outliers, a rare class, or groups or periods that differ): stratify, "
            "or find what sets the worst folds apart."
        )
        message = (
            f"Unstable folds: test {name} runs from {scores.test.min():.4g} to {scores.test.max():.4g} (standard "
            f"deviation {spread:.2g}) on folds of about {scores.test_rows:,.0f} rows. {cause}"
        )
        findings.append(Symptom("unstable", message))
    if not findings and gain <= scores.gain_by_chance:
        message = (
            f"Too noisy to judge: {name} is {train:.4g} on training rows, but {test:.4g} on test rows does not beat "
            f"the best constant's {scores.test_constant:.4g}{' by more than luck could' * (gain > 0)}. The gap could "
            "be chance, so test on more rows."
        )
        findings.append(Symptom("unstable", message))
    healthy = (
        f"No problem found: {name} is {train:.4g} on training rows and {test:.4g} on test rows, against "
        f"{scores.test_constant:.4g} for the best constant."
    )
    return Diagnosis(name, tuple(findings), figures, "\n".join(finding.message for finding in findings) or healthy)


def _noise(standard_error: float, folds: int) -> float:
    """The gap that chance exceeds one time in twenty."""
    if not math.isfinite(standard_error):
        return 0.0
    return standard_error * float(stats.t.ppf(0.95, folds - 1) if folds > 1 else stats.norm.ppf(0.95))
