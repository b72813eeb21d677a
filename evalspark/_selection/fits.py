"""One candidate fitted on one fold, and what a trainer of either kind must do with it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pyspark.sql import DataFrame

from evalspark._selection.candidates import Candidate
from evalspark._selection.progress import Progress

TRAIN, TEST = 0, 1
PARTS = ("train", "test")
# In place of a fold's number: train on all the rows, and test on none.
EVERYTHING = -1


@dataclass(eq=False)
class Fit:
    """An order for a trainer, which fills in the rest."""

    candidate: Candidate
    fold: int
    number: int = 0
    predict: bool = True
    keep_model: bool = False

    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    score_kind: str = "none"
    """"probability", "margin" or "none"."""
    fit_seconds: float = math.nan
    predict_seconds: dict[int, float] = field(default_factory=dict)
    model_bytes: float = math.nan
    model: Any = None
    predictions: Any = None
    """In the trainer's own form."""


class Trainer(Protocol):
    """Frames that a trainer returns are ready for the engine, and scanning them never fits a model."""

    capacity: int
    """How many fits to hold and score together."""

    def fit(self, fits: Sequence[Fit], progress: Progress) -> None: ...

    def predictions(self, fits: Sequence[Fit], parts: Sequence[int]) -> DataFrame: ...

    def apply(self, fit: Fit, rows: DataFrame, keep: Sequence[str]) -> DataFrame:
        """A kept model's ESTIMATE and SCORE for new rows, beside the `keep` columns."""

    def final_model(self, fit: Fit) -> Any:
        """A kept model in the form for users, which takes their own columns."""

    def release(self, fit: Fit, parts: Sequence[int]) -> None:
        """The predictions for these parts are needed no more."""


def reason_of(error: BaseException) -> str:
    """An error's own words, without the stack traces that Spark wraps around them."""
    lines = [line.strip() for line in str(error).splitlines()]
    causes = [line.removeprefix("Caused by: ") for line in lines if line.startswith("Caused by: ")]
    java = [line.removeprefix(": ") for line in lines if line.startswith(": ")]
    python = [line for line in lines if re.match(r"[\w.]*(Error|Exception): ", line)]
    if causes or java or python:
        return (causes[-1:] or java or python)[0][:400]
    return f"{type(error).__name__}: {next((line for line in lines if line), '')}"[:400]
