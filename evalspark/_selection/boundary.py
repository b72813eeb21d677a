"""What a model of two numeric features predicts across their plane."""

import numpy as np
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType, NumericType

from evalspark._selection.fits import Fit
from evalspark._selection.mllib import stages
from evalspark._selection.names import ESTIMATE, PREFIX
from evalspark._selection.problem import Problem
from evalspark._selection.progress import Progress
from evalspark._selection.results import Boundary
from evalspark._selection.trials import Trial
from evalspark._spark.columns import column

CELL = f"{PREFIX}_cell"
CELLS = 100
POINTS = 600
MARGIN = 0.05


def _drawable(problem: Problem, trial: Trial) -> bool:
    """Whether the model reads two numbers and nothing else."""
    kinds, estimator = [problem.schema[name].dataType for name in problem.features], trial.candidate.estimator
    if trial.candidate.distributed and (not problem.vector_input(estimator) or stages.makes_own_label(estimator)):
        return False
    return len(kinds) == 2 and all(isinstance(kind, NumericType) for kind in kinds)


def _with_model(trial: Trial) -> Fit:
    """Workers keep no models, as they may be large, so the one that is drawn is fitted again."""
    if trial.fits[0].model is not None:
        return trial.fits[0]
    again = Fit(trial.candidate, 0, predict=False, keep_model=True)
    trial.trainer.fit([again], Progress(False))
    if again.error:
        raise RuntimeError(again.error)
    return again


def boundary_of(problem: Problem, trial: Trial) -> Boundary | None:
    """The first fold's model over a grid, with some of the rows."""
    if not _drawable(problem, trial):
        return None
    folds = trial.folds
    values = [column(name).cast("double") for name in problem.features]
    order = folds.row_order([*problem.features, problem.label])[-1]
    sample = folds.frame.orderBy(order).select(*values, problem.encoded_label().cast("double")).limit(POINTS)
    points = np.array(sample.collect(), dtype=float)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return None
    cell, axes, grid = F.col("id"), [], []
    for name, along, step in zip(problem.features, points.T, (cell % CELLS, F.floor(cell / CELLS)), strict=False):
        margin = MARGIN * (float(np.ptp(along)) or 1.0)
        axis = np.linspace(along.min() - margin, along.max() + margin, CELLS)
        value = float(axis[0]) + step * float(axis[1] - axis[0])
        # A whole-number feature may be a category's code, and a model need not accept anything between two codes.
        if isinstance(problem.schema[name].dataType, IntegralType):
            value = F.greatest(F.least(F.round(value), F.lit(along.max().item())), F.lit(along.min().item()))
        axes.append(axis)
        grid.append(value.alias(name))
    cells = folds.frame.sparkSession.range(0, CELLS * CELLS, 1, 1).select(*grid, cell.alias(CELL))
    predicted = np.empty(CELLS * CELLS)
    for index, estimate in trial.trainer.apply(_with_model(trial), cells, [CELL]).select(CELL, ESTIMATE).collect():
        predicted[index] = estimate
    first, second = problem.features
    return Boundary((first, second), axes[0], axes[1], predicted.reshape(CELLS, CELLS), points)
