"""What the registry records about a metric."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from evalspark._kernels.spec import Needs
from evalspark._metrics.baselines import Baseline
from evalspark._metrics.evidence import Estimate, Evidence

Interval = Literal["wilson", "score", "delong", "normal", "log", "log complement", "calibration", "widest gap"]


@dataclass(frozen=True)
class Metric:
    name: str
    tasks: tuple[str, ...]
    explanation: str
    formula: Callable[[Evidence], Estimate]
    better: Literal["higher", "lower", "zero"] | None
    """None for a custom metric."""
    interval: Interval | None
    baseline: Baseline | None = None
    low: float = 0.0
    high: float = math.inf
    requires: Literal["classes", "ordered classes", "costs", "scores", "probabilities", "amounts"] = "classes"
    needs: Needs = Needs()  # noqa: RUF009 (frozen)
    baseline_needs: Needs = Needs()  # noqa: RUF009 (frozen)
    per_class: bool = False
